package names

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzNames holds the checks against the grammar as a regular expression.
func FuzzNames(f *testing.F) {
	for _, seed := range []string{"", "a", ".", "..", "...", "a*", "*", "a\x00", "\u0085", "\x7f", "\xff", "聊天室", "a b", strings.Repeat("x", 200), strings.Repeat("é", 101)} {
		f.Add(seed, "a")
	}
	grammar := regexp.MustCompile(`\A[^\x00-\x1f\x7f-\x{9f}]+\z`)
	f.Fuzz(func(t *testing.T, name, rest string) {
		user := utf8.ValidString(name) && grammar.MatchString(name) && len(name) <= 200 && name != "." && name != ".."
		room := user && !strings.Contains(name, "*")
		if (CheckUser(name) == nil) != user || (CheckRoom(name) == nil) != room {
			t.Fatalf("%q: as a user %v, as a room %v", name, CheckUser(name), CheckRoom(name))
		}
		if !room {
			return
		}
		exact, prefix := Pattern(name), Pattern(name+"*")
		_, matchesLonger := exact.Match(name + rest)
		if got, matches := prefix.Match(name + rest); exact.Check() != nil || prefix.Check() != nil || !matches || got != rest || matchesLonger != (rest == "") {
			t.Fatalf("the patterns of %q go wrong on %q", name, name+rest)
		}
	})
}
