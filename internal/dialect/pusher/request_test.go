package pusher

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

// FuzzRequest checks that whatever a client sends, what is made of it is well formed.
func FuzzRequest(f *testing.F) {
	f.Add(`{"event":"pusher:subscribe","data":{"channel":"presence-a","auth":"k:1","channel_data":"{\"user_id\":-1.5e3,\"user_info\":[1,\n2]}"}}`)
	f.Add(`{"event":"pusher:subscribe","data":"{\"channel\":\"a\",\"channel_data\":{\"user_id\":\"\\\"\"}}"}`)
	f.Add(`{"event":"pusher:signin","data":{"auth":"k:1","user_data":"{\"id\":\"\\ud800\"}"}}`)
	f.Add(`{"event":"client-x","channel":"private-a","data":{"a":"\\"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return // wsconn lets none through
		}
		valid := func(encoded []byte) {
			t.Helper()
			if !json.Valid(encoded) || !utf8.Valid(encoded) {
				t.Fatalf("%q led to %q", text, encoded)
			}
		}
		parsed := parseRequest([]byte(text))
		subscribe, signIn := parsed, parsed
		s := subscribe.subscription()
		member := subscribe.identity("channel_data", "user_id", s.channelData)
		_, userData := signIn.signIn()
		user := signIn.identity("user_data", "id", userData)
		for r, who := range map[*request]event.Identity{&subscribe: member, &signIn: user} {
			if r.Err != nil {
				valid(errorEvent(0, r.Err.Error()))
				valid(subscriptionErrorEvent(s.channel, event.AsError(r.Err)))
				continue
			}
			if names.CheckNamedUser(who.User) != nil || strings.ContainsAny(who.Info, "\t\n") {
				t.Fatalf("%q gave the identity %+v", text, who)
			}
			valid(memberList([]presence.Present{{User: who.User, Info: who.Info}}))
		}
		if e, err := pusherwire.NewEvent(parsed.event, parsed.data); err == nil && parsed.Err == nil {
			valid(encodeEvent(&event.Event{Kind: event.Message, Room: "pusher:presence-a", User: "u", Data: e.Message()}))
		}
	})
}

func TestEventsOfOtherRoomsAndKindsMakeNoFrame(t *testing.T) {
	data := []byte(`{"event":"e","data":"1"}`)
	for _, e := range []*event.Event{
		{Kind: event.Message, Room: "lobby", Data: data}, {Kind: event.Direct, Data: data},
		{Kind: event.Message, Room: "pusher:a", Data: data, Binary: true}, {Kind: event.Edited, Room: "pusher:a", Data: data},
		{Kind: event.Gap, Room: "lobby"}, {Kind: event.Mark, Room: "pusher:a"},
	} {
		if frames := event.Encode(e, plainFrames); frames != nil {
			t.Errorf("kind %d in %q made %q", e.Kind, e.Room, frames)
		}
	}
}

func TestAGapMakesAnEventOnItsChannel(t *testing.T) {
	const want = `{"event":"pusher:gap","channel":"a","data":"{}"}`
	if frames := event.Encode(&event.Event{Kind: event.Gap, Room: "pusher:a"}, plainFrames); !bytes.HasSuffix(frames, []byte(want)) {
		t.Errorf("got %q, want a frame with %s", frames, want)
	}
}
