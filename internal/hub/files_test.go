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
		Namespace: "test", DataDir: dir, MaxData: 1 << 10, Logger: slog.New(slog.DiscardHandler),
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

	inFiles := func(text string) (found bool) {
		testkit.Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path) // it may be a directory, or have gone
			found = found || bytes.Contains(content, []byte(text))
			return nil
		}))
		return found
	}
	testkit.Equal(t, "a trim leaves it there", inFiles("trimmed"), true)
	testkit.Check(t, keeper.CloseShardFile(ctx, shard))
	began := time.Now()
	testkit.Eventually(t, "the text to go", func() bool { return !inFiles("trimmed") && inFiles("lasting") })
	t.Log("gone after", time.Since(began))
}
