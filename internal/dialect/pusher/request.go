package pusher

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

// maxUserInfo is in bytes of compact JSON.
const maxUserInfo = 1 << 10

// request is a client's message, whose bytes it borrows. Its methods keep the first fault in Err.
type request struct {
	pusherwire.Reader
	event         string
	channel, data []byte
}

func parseRequest(text []byte) (r request) {
	var values [3][]byte
	r.Fields("a message", text, []string{"event", "channel", "data"}, values[:])
	r.event, r.channel, r.data = r.Text("event", values[0]), values[1], values[2]
	return r
}

func (r *request) isClientEvent() bool { return strings.HasPrefix(r.event, pusherwire.ClientPrefix) }

// subscribeData is the data of a subscribe or an unsubscribe.
type subscribeData struct {
	channel pusherwire.Channel
	auth    string
	// channelData is the text that the backend signed, and is empty if there is none.
	channelData []byte
}

func (r *request) subscription() subscribeData {
	var values [3][]byte
	r.Fields(`"data"`, pusherwire.Embedded(r.data), []string{"channel", "auth", "channel_data"}, values[:])
	return subscribeData{r.Channel(values[0]), r.Text("auth", values[1]), pusherwire.Embedded(values[2])}
}

func (r *request) signIn() (auth string, userData []byte) {
	var values [2][]byte
	r.Fields(`"data"`, pusherwire.Embedded(r.data), []string{"auth", "user_data"}, values[:])
	return r.Text("auth", values[0]), pusherwire.Embedded(values[1])
}

// identity reads channel_data or user_data, which differ in the name of the id. An id that is
// a number keeps its digits.
func (r *request) identity(what, idField string, object []byte) (who event.Identity) {
	var values [2][]byte
	r.Fields(`"`+what+`"`, object, []string{idField, "user_info"}, values[:])
	if id := values[0]; len(id) > 0 && (id[0] == '-' || '0' <= id[0] && id[0] <= '9') {
		who.User = string(id)
	} else {
		who.User = r.Text(idField, id)
	}
	r.Check(pusherwire.CheckUser(who.User))
	var info bytes.Buffer
	if values[1] != nil {
		r.Check(event.AsBadRequest(json.Compact(&info, values[1])))
	}
	if who.Info = info.String(); len(who.Info) > maxUserInfo {
		r.Check(event.TooLarge.Errorf(`"user_info" has at most %d bytes, not %d`, maxUserInfo, len(who.Info)))
	}
	return who
}
