package store

import (
	"reflect"
	"regexp"
	"testing"
)

// These bytes are on users' disks and pass between releases.
func TestFormatsDoNotChange(t *testing.T) {
	s := Subjects("roomcast")
	for got, want := range map[string]string{
		string(EncodeMessage(Message{User: "ada", Data: []byte("[1]"), Time: 300})): "\x01\x01\xac\x02\x00\x00\x03ada[1]",
		string(EncodeMessage(Message{Purge: true})):                                 "\x01\x03\x00\x00\x00\x00",
		s.stored("drivers/65"): "roomcast.h.1.ZHJpdmVycy82NQ",
		s.Room("a.>"):          "roomcast.r.YS4-",
		s.shardStream(3):       "roomcast_history_03",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(EncodeMessage(Message{User: "ada", Data: []byte("1"), Time: 1 << 41, Volatile: true}))
	f.Add(Record{Kind: KindAnswer, Numbers: [3]uint64{1<<64 - 1, 2, 3}, Body: []byte("x")}.Encode())
	f.Add([]byte("\x01\x01\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add([]byte("\x02\x01\x00\x00\x00\x00"))
	oneToken := regexp.MustCompile(`\An\.r\.[A-Za-z0-9_-]*\z`)
	f.Fuzz(func(t *testing.T, p []byte) {
		subject := Subjects("n").Room(string(p))
		if name, err := untoken(subject); err != nil || name != string(p) || !oneToken.MatchString(subject) {
			t.Fatalf("the name %q has the subject %q", p, subject)
		}
		r, err := DecodeRecord(p)
		if err != nil {
			return
		}
		if again, err := DecodeRecord(r.Encode()); err != nil || p[0] != recordFormat || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
		if m, err := decodeMessage(p); err == nil {
			if again, err := decodeMessage(EncodeMessage(m)); err != nil || !reflect.DeepEqual(again, m) {
				t.Fatalf("%+v came back as %+v, %v", m, again, err)
			}
		}
	})
}
