package pusher

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/wsconn"
)

// All subscribers that negotiated the same share the bytes that these make.
var (
	plainFrames      = &event.Encoder{Encode: func(e *event.Event) []byte { return frame(encodeEvent(e), false) }}
	compressedFrames = &event.Encoder{Encode: func(e *event.Event) []byte { return frame(encodeEvent(e), true) }}
)

var emptyObject = []byte("{}")

// frame makes no frame of no text.
func frame(text []byte, compressed bool) []byte {
	switch {
	case text == nil:
		return nil
	case compressed:
		return wsconn.AppendCompressedFrame(nil, wsconn.Text, text)
	}
	return wsconn.AppendFrame(nil, wsconn.Text, text)
}

// encodeEvent returns nil for an event that the protocol has no words for.
func encodeEvent(e *event.Event) []byte {
	channel, isChannel := pusherwire.ChannelOf(e.Room)
	if !isChannel {
		return nil
	}
	switch e.Kind {
	case event.Message:
		if relayed, ok := pusherwire.ParseMessage(e.Data); ok && !e.Binary {
			return channelEvent(channel, relayed, e.User)
		}
	case event.Online:
		member := jsontext.Begin(nil).Text("user_id", e.User).Raw("user_info", userInfo(string(e.Data)))
		return ownEvent("pusher_internal:member_added", channel, member.End())
	case event.Offline:
		return ownEvent("pusher_internal:member_removed", channel, jsontext.Begin(nil).Text("user_id", e.User).End())
	case event.Gap:
		// This is not Pusher's, but its prefix cannot be forged, and gets past a client's decryption.
		// A close would tell every application, but one node's crash would then drop all clients.
		return ownEvent("pusher:gap", channel, emptyObject)
	case event.Left:
		return subscriptionErrorEvent(channel, &event.Error{Code: event.Forbidden, Message: "the subscription has ended: " + e.Reason})
	}
	return nil
}

func channelEvent(channel pusherwire.Channel, e pusherwire.Event, sender string) []byte {
	o := jsontext.Begin(make([]byte, 0, 64+len(e.Name)+len(channel)+len(e.Data)))
	if o = o.Text("event", e.Name).Text("channel", string(channel)).Raw("data", e.Data); channel.IsPresence() && strings.HasPrefix(e.Name, pusherwire.ClientPrefix) {
		o = o.Text("user_id", sender)
	}
	return o.End()
}

// ownEvent puts its data into a string, which several libraries insist on. channel may be empty.
func ownEvent(name string, channel pusherwire.Channel, data []byte) []byte {
	return channelEvent(channel, pusherwire.Event{Name: name, Data: pusherwire.Quote(data)}, "")
}

// userInfo is null for a member without any, whom libraries would otherwise leave out.
func userInfo(info string) []byte { return []byte(cmp.Or(info, "null")) }

func memberList(members []presence.Present) []byte {
	hash := []byte{'{'}
	for i, m := range members {
		if i > 0 {
			hash = append(hash, ',')
		}
		hash = append(append(appendID(hash, m), ':'), userInfo(m.Info)...)
	}
	list := jsontext.List(jsontext.Begin(nil), "ids", members, appendID).Raw("hash", append(hash, '}')).Number("count", int64(len(members)))
	return jsontext.Begin(nil).Raw("presence", list.End()).End()
}

func appendID(to []byte, m presence.Present) []byte {
	return append(to, pusherwire.Quote([]byte(m.User))...)
}

// establishedEvent asks the client to ping after a heartbeat's silence, since a browser cannot see ours.
func establishedEvent(socket pusherwire.Socket, heartbeat time.Duration) []byte {
	data := jsontext.Begin(nil).Text("socket_id", socket.String()).Number("activity_timeout", max(int64(heartbeat/time.Second), 1))
	return ownEvent("pusher:connection_established", "", data.End())
}

func signedInEvent(userData []byte) []byte {
	return objectEvent("pusher:signin_success", jsontext.Begin(nil).Raw("user_data", pusherwire.Quote(userData)))
}

func objectEvent(name string, data jsontext.Object) []byte {
	return jsontext.Begin(nil).Text("event", name).Raw("data", data.End()).End()
}

// errorCodes must agree with closeCodes: pusher-js acts on an error that comes ahead of its
// socket id as it would on a close with that code.
var errorCodes = map[event.Code]int{
	event.Unauthorized: codeUnauthorized,
	event.Forbidden:    codeUnauthorized,
	event.LimitReached: codeOverCapacity,
	event.Unavailable:  codeOverCapacity,
	event.RateLimited:  codeEventRate,
}

// errorEvent gives a code of zero as null.
func errorEvent(code int, message string) []byte {
	data := jsontext.Begin(nil).Text("message", message)
	if code == 0 {
		return objectEvent("pusher:error", data.Raw("code", []byte("null")))
	}
	return objectEvent("pusher:error", data.Number("code", int64(code)))
}

// subscriptionErrorEvent has the fields that pusher-js gives to a failed authorization.
func subscriptionErrorEvent(channel pusherwire.Channel, e *event.Error) []byte {
	kind, status := "SubscriptionError", http.StatusBadRequest
	switch e.Code {
	case event.Unauthorized:
		kind, status = "AuthError", http.StatusUnauthorized
	case event.Forbidden:
		kind, status = "AuthError", http.StatusForbidden
	case event.LimitReached:
		kind, status = "LimitReached", http.StatusTooManyRequests
	case event.Unavailable:
		status = http.StatusServiceUnavailable
	}
	data := jsontext.Begin(nil).Text("type", kind).Text("error", e.Message).Number("status", int64(status))
	return ownEvent("pusher:subscription_error", channel, data.End())
}
