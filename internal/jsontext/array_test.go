package jsontext

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

// FuzzItems holds Items against encoding/json.
func FuzzItems(f *testing.F) {
	for _, seed := range []string{`[]`, `[ ]`, `[1]`, `[{"a":[1]}]`, `["]",null , [[]],{"b":"\"}"} ]`, "[\r\n-1e5,\ttrue\n]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want []json.RawMessage
		if !bytes.HasPrefix(text, []byte("[")) || json.Unmarshal(text, &want) != nil {
			return
		}
		if got := slices.Collect(Items(text)); !slices.EqualFunc(got, want, func(a []byte, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("got %q; encoding/json has %q", got, want)
		}
	})
}
