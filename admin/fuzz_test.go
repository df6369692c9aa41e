package admin

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/ingest"
)

// FuzzBatch reads a batch as it comes over NATS or HTTP. What is accepted must be what encoding/json reads.
func FuzzBatch(f *testing.F) {
	f.Add([]byte(`{"messages":[{"room":"a","data":{ "n": 1 },"key":"k","confirm_ms":1000},{"room":"\u00e9","slot":"s","data":null}]}`))
	f.Add([]byte("\ufeff" + `{"messages":[{"room":"a","encoding":"base64","data":"AP8K","volatile":true,"user":"ada"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		batch, err := ingest.Format.Parse(body)
		if err != nil {
			if problem := ingest.Format.Problem(err); !json.Valid(problem) || !utf8.Valid(problem) {
				t.Fatalf("the refusal is %q", problem)
			}
			return
		}
		var fields map[string]json.RawMessage
		var want []map[string]json.RawMessage
		if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &fields) != nil || json.Unmarshal(fields["messages"], &want) != nil || len(want) != len(batch) {
			t.Fatalf("got %d messages; encoding/json has %d", len(batch), len(want))
		}
		for i, p := range batch {
			var room, encoded string
			_ = json.Unmarshal(want[i]["room"], &room)
			data := []byte(want[i]["data"])
			if p.Binary {
				_ = json.Unmarshal(data, &encoded)
				data, _ = base64.StdEncoding.DecodeString(encoded)
				if len(data) < len(p.Data) { // padding is optional
					data, _ = base64.RawStdEncoding.DecodeString(encoded)
				}
			}
			if p.Room != room || !bytes.Equal(p.Data, data) {
				t.Fatalf("got %+v; encoding/json has %q", p, want[i])
			}
		}
	})
}

// FuzzNameList reads the rooms of a broadcast, or the users of a question about who is online.
func FuzzNameList(f *testing.F) {
	f.Add([]byte(`{"rooms":["a", "\u00e9\"", "a"]}`))
	f.Add([]byte(`{"rooms":["\ud800",1,null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		body := parseBody(text, []string{"rooms"})
		got := body.names("rooms")
		var want []string
		if body.err == nil && (json.Unmarshal(body.value("rooms"), &want) != nil || !json.Valid(text) || !slices.Equal(got, want)) {
			t.Fatalf("got %q; encoding/json has %q", got, want)
		}
	})
}
