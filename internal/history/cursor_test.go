package history

import (
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/event"
)

// Clients keep cursors across upgrades.
func TestCursorsDoNotChange(t *testing.T) {
	if got, want := cursorAt("lobby", event.Position{Epoch: 7, Seq: 1295}).String(), "mvgxtf5ze-zz"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "-", "0-0", "1-01", "A-1", "1-1-1", "+1-1", "zzzzzzzzzz-1", "1-zzzzzzzzzzzzzz"} {
		f.Add(seed, uint64(1), uint64(2))
	}
	f.Fuzz(func(t *testing.T, text string, epoch, seq uint64) {
		if p, ok := parseCursor(text); ok && (p.tag >= 1<<48 || p.seq >= 1<<63 || strings.Trim(text, "0123456789abcdefghijklmnopqrstuvwxyz") != "-") {
			t.Fatalf("%q was read as %+v", text, p)
		}
		made := cursorAt(text, event.Position{Epoch: epoch, Seq: seq >> 1})
		if again, ok := parseCursor(made.String()); !ok || again != made {
			t.Fatalf("%+v came back as %+v", made, again)
		}
	})
}
