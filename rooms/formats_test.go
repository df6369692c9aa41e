package rooms

import (
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/names"
)

// Clients keep cursors across upgrades.
func TestCursorsDoNotChange(t *testing.T) {
	if got, want := placeOf("lobby", bus.Position{Epoch: 7, Seq: 1295}).String(), "mvgxtf5ze-zz"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "-", "0-0", "1-01", "A-1", "1-1-1", "+1-1", "zzzzzzzzzz-1", "1-zzzzzzzzzzzzzz"} {
		f.Add(seed, uint64(1), uint64(2))
	}
	f.Fuzz(func(t *testing.T, text string, epoch, seq uint64) {
		if p, ok := parsePlace(text); ok && (p.tag >= 1<<48 || p.seq >= 1<<63 || strings.Trim(text, "0123456789abcdefghijklmnopqrstuvwxyz") != "-") {
			t.Fatalf("%q was read as %+v", text, p)
		}
		made := placeOf(text, bus.Position{Epoch: epoch, Seq: seq >> 1})
		if again, ok := parsePlace(made.String()); !ok || again != made {
			t.Fatalf("%+v came back as %+v", made, again)
		}
	})
}

func FuzzPresenceChanges(f *testing.F) {
	f.Add("+ada\t{\"a\":1}\n-bob\n\n+", "ada")
	f.Add("", "+ -")
	f.Fuzz(func(t *testing.T, lines, user string) {
		if got := slices.Collect(parseChanges([]byte(lines))); len(got) > strings.Count(lines, "\n")+1 {
			t.Fatalf("%q holds %d changes", lines, len(got))
		}
		if names.CheckUser(user) != nil {
			return
		}
		want := []change{{user, `{"a":"\t"}`, true}, {user: user}}
		if got := slices.Collect(parseChanges(want[1].appendTo(want[0].appendTo(nil)))); !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
