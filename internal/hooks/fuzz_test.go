package hooks

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"
)

// FuzzDecision reads the publish hook's answer, which allows nothing unless encoding/json agrees.
func FuzzDecision(f *testing.F) {
	for _, seed := range []string{
		`{"allow":true}`, "\ufeff" + `{"allow":false,"reason":"n\u00f6"}`, `{"allow":true,"data":{ "a": [1] }}`,
		`{"allow":true,"encoding":"base64","data":"AP8K"}`, `{"allow":true,"allow":"true"}`, `{"allow":true`,
	} {
		f.Add([]byte(seed))
	}
	const maxData = 40
	f.Fuzz(func(t *testing.T, answer []byte) {
		d, err := parseDecision(answer, maxData)
		var want map[string]json.RawMessage
		wantErr := json.Unmarshal(bytes.TrimPrefix(answer, []byte("\ufeff")), &want)
		switch r := d.replacement; {
		case d.allow && (err != nil || wantErr != nil || string(want["allow"]) != "true" || (r == nil) != (want["data"] == nil)):
			t.Fatalf("got %+v, %v; encoding/json has %q, %v", d, err, want, wantErr)
		case len(d.reason) > maxReason || !utf8.ValidString(d.reason):
			t.Fatalf("the reason is %q", d.reason)
		case r != nil && (len(r.Data) > maxData || !r.Binary && (!utf8.Valid(r.Data) || !bytes.Equal(r.Data, want["data"]))):
			t.Fatalf("the replacement is %q", r.Data)
		}
	})
}

// FuzzJob reads any bytes as a job in the queue, and requires that any JSON survives the queue.
func FuzzJob(f *testing.F) {
	data := []byte(`{"room":"r","encoding":"base64","data":"AP8K"}`)
	f.Add(data)
	f.Add(job{ID: "1", Type: "message.published", Data: data}.encode())
	f.Add([]byte("{\"packed\":99}\n1"))
	f.Fuzz(func(t *testing.T, p []byte) {
		if j, err := decodeJob(p); err == nil {
			j.body()
			j.text()
		}
		if !json.Valid(p) {
			return
		}
		if j, err := decodeJob(job{Data: p}.encode()); err != nil || !bytes.Equal(j.Data, p) {
			t.Fatalf("came back as %q, %v", j.Data, err)
		}
	})
}
