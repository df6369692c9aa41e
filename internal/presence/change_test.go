package presence

import (
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/names"
)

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
		want := []change{{user: user, info: `{"a":"\t"}`, present: true, details: details{Status{`"\n"`, 7}, 9}}, {user: user, present: true}, {user: user}}
		if got := slices.Collect(parseChanges(want[2].appendTo(want[1].appendTo(want[0].appendTo(nil))))); !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
