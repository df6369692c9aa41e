package session

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/rooms"
)

// FuzzRequest holds the scanner against encoding/json, and the push that would
// carry a request's data against that data.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`{"op":"publish","id":1,"room":"a","data":{"x":[1,"}\"",{}]},"volatile":true}`,
		" {\r\n\"op\" : \"join\" , \"room\":\"\\u00e9\\\\\",\"last\":5 } ", `{"\u006fp":"ping","op":"hello","OP":1}`,
		`{"room":"\ud83d\ude00\ud800","data":-1e5}`, `{"data":null,"user":"\u2028\n"}`, `{}`, `[]`, `null`, `{"a"`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if !utf8.Valid(text) {
			return // wsconn lets none through
		}
		var want map[string]json.RawMessage
		wantErr := json.Unmarshal(text, &want)
		got := map[string][]byte{}
		err := scanObject(text, func(key, value []byte) { got[string(key)] = value })
		if isObject := wantErr == nil && want != nil; isObject != (err == nil || errors.Is(err, errTooDeep)) || isObject && len(got) != len(want) {
			t.Fatalf("got %q, %v; encoding/json has %q, %v", got, err, want, wantErr)
		}
		for key, value := range got {
			if !bytes.Equal(value, want[key]) {
				t.Fatalf("%q is %q; encoding/json has %q", key, value, want[key])
			}
		}

		var r request
		r.parse(text)
		for f := range fieldCount {
			r.count(f)
			r.flag(f)
		}
		event := &rooms.Event{Kind: rooms.Message, Room: r.text(fieldRoom), User: r.text(fieldUser), Data: r.fields[fieldData]}
		var push struct {
			Room, User string
			Data       json.RawMessage
		}
		if err := json.Unmarshal(appendPush(nil, event), &push); err != nil || push.Room != event.Room || push.User != event.User || !bytes.Equal(push.Data, event.Data) {
			t.Fatalf("the push %s does not match its event: %v", appendPush(nil, event), err)
		}
		if r.err != nil && !utf8.Valid(encodeError(r.id, rooms.AsError(r.err))) {
			t.Fatalf("the refusal %q is not UTF-8", r.err)
		}
	})
}
