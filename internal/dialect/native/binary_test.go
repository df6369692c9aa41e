package native

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/wsconn"
)

// FuzzBinaryFrame checks that a frame is refused in UTF-8, or else that its bytes
// come out of both kinds of push as they went in.
func FuzzBinaryFrame(f *testing.F) {
	const publish = `{"op":"publish","id":1,"room":"a"}`
	for _, seed := range []string{
		publish + "\n\x00\xff\n\n", publish + "\n", publish + "\r\n ", publish, "", "\n", "\xff" + publish + "\n", "{\n}\n",
		`{"op":"publish","room":"` + "\xc3" + `"}` + "\nx", `{"op":"publish","data":1}` + "\nx", `{"op":"ping"}` + "\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		var r, kept request
		r.parseBinary(frame)
		if kept.parseKept(keepable(wsconn.Binary, frame)); kept.id != r.id || (kept.err == nil) != (r.err == nil) || !bytes.Equal(kept.body, r.body) {
			t.Fatalf("a frame that waited is %+v, not %+v", kept, r)
		}
		if r.err != nil {
			if refusal := EncodeError(r.id, event.AsError(r.err)); !utf8.Valid(refusal) || !json.Valid(refusal) {
				t.Fatalf("the refusal is %q", refusal)
			}
			return
		}
		want := frame[bytes.IndexByte(frame, '\n')+1:]
		sent := &event.Event{Kind: event.Message, Room: r.text(fieldRoom)}
		if sent.Data, sent.Binary = r.data(); !sent.Binary {
			t.Fatal("its data is not binary")
		}
		if header, got, _ := bytes.Cut(binaryPush(sent), []byte("\n")); !utf8.Valid(header) || !json.Valid(header) || !bytes.Equal(got, want) {
			t.Fatalf("the binary push is %q", binaryPush(sent))
		}
		var push struct{ Data []byte }
		if err := json.Unmarshal(event.AppendJSON(nil, sent), &push); err != nil || !bytes.Equal(push.Data, want) {
			t.Fatalf("the push is %s: %v", event.AppendJSON(nil, sent), err)
		}
	})
}

// FuzzBase64 holds a request's base64 against encoding/json's.
func FuzzBase64(f *testing.F) {
	for _, seed := range []string{`""`, `"AP8="`, `"AP8"`, `"A"`, `"AP8K\r\nAP8K"`, `"AP8=\n"`, `"\/+8="`, `"_-8="`, `"="`, `1`, `null`, `[1]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) || !json.Valid([]byte(value)) {
			return
		}
		var r request
		r.parse([]byte(`{"op":"publish","encoding":"base64","data":` + value + `}`))
		got, binary := r.data()
		var text *string
		var want []byte
		switch isString := json.Unmarshal([]byte(value), &text) == nil && text != nil; {
		case !isString && r.err == nil:
			t.Fatalf("%s was taken for %q", value, got)
		case isString && json.Unmarshal([]byte(value), &want) == nil && (r.err != nil || !binary || !bytes.Equal(got, want)):
			t.Fatalf("%s gave %q, %v; want %q", value, got, r.err, want)
		}
	})
}
