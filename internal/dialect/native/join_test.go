package native

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

// FuzzJoinItems holds the items of a join of many rooms against encoding/json's.
func FuzzJoinItems(f *testing.F) {
	f.Add([]byte(`{"op":"join","rooms":[{"room":"a","unread":"","last":3}, {"room":"\u00e9]","since":"x-1","state":true},7,[]]}`))
	f.Add([]byte(`{"op":"join","room":"a","rooms":{}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if !utf8.Valid(text) {
			return // wsconn lets none through
		}
		var r request
		if r.parse(text); r.cost() < 1 || r.err != nil || !r.has(fieldRooms) {
			return
		}
		items := r.joinItems()
		var want []json.RawMessage
		if err := json.Unmarshal(r.fields[fieldRooms], &want); r.err == nil && (err != nil || len(want) != len(items)) {
			t.Fatalf("got %q; encoding/json has %q, %v", items, want, err)
		}
		for i, text := range items {
			var fields map[string]json.RawMessage
			if text[0] != '{' || json.Unmarshal(want[i], &fields) != nil {
				continue
			}
			var item request
			var room string
			item.scan(text)
			if got := item.join(); item.err == nil && (json.Unmarshal(fields["room"], &room) != nil || got.Room != room) {
				t.Fatalf("got %+v; encoding/json has %q", got, fields)
			}
		}
	})
}
