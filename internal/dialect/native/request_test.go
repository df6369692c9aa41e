package native

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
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
		err := jsontext.ScanObject(text, func(key, value []byte) { got[string(key)] = value })
		if isObject := wantErr == nil && want != nil; isObject != (err == nil || errors.Is(err, jsontext.ErrTooDeep)) || isObject && len(got) != len(want) {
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
		sent := &event.Event{Kind: event.Message, Room: r.text(fieldRoom), User: r.text(fieldUser), Data: r.fields[fieldData]}
		var push struct {
			Room, User string
			Data       json.RawMessage
		}
		if err := json.Unmarshal(event.AppendJSON(nil, sent), &push); err != nil || push.Room != sent.Room || push.User != sent.User || !bytes.Equal(push.Data, sent.Data) {
			t.Fatalf("the push %s does not match its event: %v", event.AppendJSON(nil, sent), err)
		}
		if r.err != nil && !utf8.Valid(EncodeError(r.id, event.AsError(r.err))) {
			t.Fatalf("the refusal %q is not UTF-8", r.err)
		}
	})
}
