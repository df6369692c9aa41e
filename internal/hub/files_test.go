package hub_test

import (
	"bytes"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
)

func TestTrimmedTextLeavesAFileThatIsClosed(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	b, err := bus.Open(bus.Options{
		Namespace: "test", DataDir: dir, MaxData: 1 << 10, Jobs: true, Logger: slog.New(slog.DiscardHandler),
		History: bus.History{Size: 10, TTL: time.Hour, MaxBytes: 128 << 20},
	})
	testkit.Check(t, err)
	t.Cleanup(b.Close)
	b.Start(bus.Handler{})
	testkit.Check(t, b.Prepare(ctx))
	keeper, shard := store.Of(b), store.Shard("r")
	testkit.Check(t, keeper.Upgrade(ctx, shard))
	stored := make(chan uint64, 2)
	for _, text := range []string{`"trimmed"`, `"lasting"`} {
		testkit.Check(t, keeper.Append("r", store.Message{Data: []byte(text)}, "", func(p store.Position, _ error) { stored <- p.Seq }))
	}
	first, _ := testkit.Receive(t, "a write", stored), testkit.Receive(t, "a write", stored)
	_, err = keeper.Trim(ctx, "r", first)
	testkit.Check(t, err)

	testkit.Check(t, keeper.CloseConfirmationFile(ctx)) // there is no such stream yet
	testkit.Check(t, keeper.CreateConfirmations(ctx))
	kept := make(chan error, 2)
	for _, text := range []string{"removed copy", "waiting copy"} {
		keeper.KeepCopy(store.ConfirmationOf("r", text), store.Message{Data: []byte(text)}, func(err error) { kept <- err })
		testkit.Check(t, testkit.Receive(t, "a copy", kept))
	}
	testkit.Check(t, keeper.RemoveCopy(ctx, 1, false))

	inFiles := func(text string) (found bool) {
		testkit.Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path) // it may be a directory, or have gone
			found = found || bytes.Contains(content, []byte(text))
			return nil
		}))
		return found
	}
	testkit.Equal(t, "a trim leaves it there", inFiles("trimmed"), true)
	testkit.Equal(t, "and so does the removal of a copy", inFiles("removed copy"), true)
	testkit.Check(t, keeper.CloseShardFile(ctx, shard))
	testkit.Check(t, keeper.CloseConfirmationFile(ctx))
	began := time.Now()
	testkit.Eventually(t, "the text to go", func() bool { return !inFiles("trimmed") && inFiles("lasting") })
	testkit.Eventually(t, "the copy to go", func() bool { return !inFiles("removed copy") && inFiles("waiting copy") })
	_, err = keeper.ReadConfirmations(ctx, store.Position{}, true, store.ConfirmationReader{
		Restart: func() {}, Copied: func(_ store.ConfirmationID, _ uint64, m store.Message) {
			testkit.Equal(t, "the copy", string(m.Data), "waiting copy")
		},
	})
	testkit.Check(t, err)
	t.Log("gone after", time.Since(began))
}
