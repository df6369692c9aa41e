package sse

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
)

func FuzzBatch(f *testing.F) {
	first := key{1, 2, 3}.String() + " 7\n"
	for _, frames := range []string{"", "t2\n{}b3\na\nbc0\n", "t5\nabc", "t-1\n", "t99\nabc", "t1\nat99\n", "t99999999999999999999\n", "\n"} {
		f.Add([]byte(first + frames))
	}
	f.Add([]byte("key 1\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		const maxFrame = 16
		b, err := checkBatch(body, maxFrame)
		if err != nil {
			if e := event.AsError(err); e.Code != event.BadRequest && e.Code != event.TooLarge {
				t.Fatalf("the refusal is %v", e)
			}
			return
		}
		if relayed, err := parseBatch(b.body); err != nil || !reflect.DeepEqual(relayed, b) || len(b.body) > maxBatch(maxFrame) {
			t.Fatalf("another node reads %+v as %+v: %v", b, relayed, err)
		}
		for frames := b.frames; len(frames) > 0; {
			kind, payload, rest, err := nextFrame(frames, maxFrame)
			if err != nil {
				return
			}
			head, _, _ := bytes.Cut(frames, []byte("\n"))
			if kind != head[0] || len(payload) > maxFrame || !bytes.Equal(frames, slices.Concat(head, []byte("\n"), payload, rest)) {
				t.Fatalf("%q was read as %c, %q and %q", frames, kind, payload, rest)
			}
			frames = rest
		}
	})
}

func FuzzSubscription(f *testing.F) {
	f.Add("room=b&room=a&room=b&last=3&state&presence=0", "x-1.y-2")
	f.Add("room=a&room=b&since=x-1.", "")
	f.Add("room=%0A&last=99999999999999999999", "..")
	f.Add("room=a&user=&token=+t", "a.b")
	f.Fuzz(func(t *testing.T, rawQuery, id string) {
		query, _ := url.ParseQuery(rawQuery)
		s, err := parseSubscription(query, func(name string) string { return map[string]string{"Last-Event-ID": id}[name] })
		if err != nil {
			if e := event.AsError(err); e.Code != event.BadRequest {
				t.Fatalf("the refusal is %v", e)
			}
			return
		}
		for i, join := range s.joins {
			// A room without a cursor would start afresh and tell of no gap.
			resumes := id != "" || query.Get("since") != ""
			if names.CheckRoom(join.Room) != nil || i > 0 && join.Room <= s.joins[i-1].Room || join.Last < 0 || (join.Since != "") != resumes {
				t.Fatalf("the joins are %+v", s.joins)
			}
		}
	})
}

// Whatever a message holds, it is one event, and moves only its own room's part of the id.
func FuzzEvent(f *testing.F) {
	f.Add("a", "b", "ada", "[1,\n\n2,\r\n\r3]")
	f.Add(`a","room":"b`, "a", "id: 1", `"\n\nid: x"`)
	f.Add("a,b", "a,", "", "{}")
	f.Fuzz(func(t *testing.T, room, other, user, data string) {
		var sent any
		if names.CheckRoom(room) != nil || names.CheckRoom(other) != nil || room == other || !utf8.ValidString(user) || !utf8.ValidString(data) ||
			len(data) > 1000 || json.Unmarshal([]byte(data), &sent) != nil {
			return
		}
		p := newPosition([]string{other, room}, []string{"", "c-1"})
		line, ending, rest := p.next(withCursorIDs.Encode(&event.Event{Kind: event.Message, Room: room, User: user, Cursor: "c-22", Data: []byte(data)}))
		text, isData := strings.CutPrefix(string(line), dataField)
		if !isData || strings.IndexAny(text, "\r\n") != len(text)-1 || string(ending) != "id: -.c-22\n\n" || len(rest) > 0 {
			t.Fatalf("the event is %q, %q and %q", line, ending, rest)
		}
		var got struct {
			Room, User string
			Data       any
		}
		if err := json.Unmarshal([]byte(text), &got); err != nil || fmt.Sprint(got.Room, got.User, got.Data) != fmt.Sprint(room, user, sent) {
			t.Fatalf("the push is %s: %v", text, err)
		}
	})
}
