package pusherwire

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/names"
)

func TestTheSignaturesOfPushersDocumentation(t *testing.T) {
	app := App{Key: "278d425bdf160c739803", Secret: "7ad3773142a6692b25b8"}
	const signed, signature = "1234.1234:private-foobar", "58df8b0c36d6982b82c3ecf6b4662e34fe8c25bba48f5369f135bf843651c3a4"
	for auth, valid := range map[string]bool{
		app.Key + ":" + signature: true, "other:" + signature: false, signature: false,
		app.Key + ":" + signature[:62]: false, app.Key + ":" + signature + "0": false, app.Key + ":": false,
	} {
		if app.VerifyAuth(signed, auth) != valid {
			t.Errorf("%q should be valid: %v", auth, valid)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"", "1.2", "268435456.1", "presence-a", "#server-to-user-*", "a:b", NewSocket().String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if channel := Channel(text); channel.Check() == nil && (names.CheckRoom(channel.Room()) != nil || channel.IsSigned() && strings.Contains(text, ":")) {
			t.Errorf("%q passed as a channel", text)
		}
		if socket, err := ParseSocket(text); err == nil {
			if again, _ := ParseSocket(socket.String()); again != socket {
				t.Errorf("%q is %d and then %d", text, socket, again)
			}
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add(`App\Events\A`, `{"event":"e","data":"\u0000"}`)
	f.Add("pusher:x", `{"event":"\u0070usher:x","data":""}`)
	f.Add("client-\n", "[1,\n2]")
	f.Fuzz(func(t *testing.T, name, text string) {
		if !utf8.ValidString(name) || !utf8.ValidString(text) {
			return // no transport lets it through
		}
		if e, relayed := ParseMessage([]byte(text)); relayed && (strings.HasPrefix(e.Name, "pusher:") || json.Unmarshal(e.Data, new(string)) != nil) {
			t.Errorf("%q is relayed as %q", text, e)
		}
		e, err := NewEvent(name, Quote([]byte(text)))
		if err != nil {
			return
		}
		var data string
		if back, relayed := ParseMessage(e.Message()); !relayed || back.Name != name || json.Unmarshal(back.Data, &data) != nil || data != text {
			t.Errorf("%q with %q came back as %q", name, text, back)
		}
	})
}
