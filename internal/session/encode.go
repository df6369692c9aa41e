package session

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/wsconn"
)

// object is a JSON object that lacks its closing brace. It is written by hand
// because encoding/json would rewrite the data that it carries.
type object []byte

// newObject has room for the usual fields and some more bytes.
func newObject(op string, extra int) object { return appendObject(make([]byte, 0, 64+extra), op) }

func appendObject(to []byte, op string) object {
	return append(append(append(to, `{"op":"`...), op...), '"')
}

func (o object) end() []byte { return append(o, '}') }

func (o object) key(name string) object { return append(append(append(o, `,"`...), name...), `":`...) }

// text leaves out an empty value.
func (o object) text(name, value string) object {
	if value == "" {
		return o
	}
	return appendString(o.key(name), value)
}

// raw takes JSON, and leaves out an empty value.
func (o object) raw(name string, value []byte) object {
	if len(value) == 0 {
		return o
	}
	return append(o.key(name), value...)
}

func (o object) number(name string, value int64) object {
	return strconv.AppendInt(o.key(name), value, 10)
}

func (o object) flag(name string, value bool) object { return strconv.AppendBool(o.key(name), value) }

func (o object) id(id requestID) object {
	if id == noID {
		return o
	}
	return o.number("id", int64(id))
}

func list[T any](o object, name string, items []T, appendItem func([]byte, T) []byte) object {
	o = append(o.key(name), '[')
	for i, item := range items {
		if i > 0 {
			o = append(o, ',')
		}
		o = appendItem(o, item)
	}
	return append(o, ']')
}

// appendString takes valid UTF-8.
func appendString(to []byte, value string) []byte {
	for i := range len(value) {
		if b := value[i]; b < ' ' || b == '"' || b == '\\' {
			quoted, _ := json.Marshal(value) // a string cannot fail
			return append(to, quoted...)
		}
	}
	return append(append(append(to, '"'), value...), '"')
}

var pushNames = [...]string{
	rooms.Message: "message", rooms.Mark: "mark", rooms.Gap: "gap", rooms.Online: "online", rooms.Offline: "offline",
	rooms.Direct: "direct", rooms.Joined: "joined", rooms.Left: "left",
}

func appendPush(to []byte, e *rooms.Event) []byte {
	o := appendObject(to, pushNames[e.Kind]).text("room", e.Room).text("user", e.User).text("cursor", e.Cursor).text("reason", e.Reason)
	if e.Kind == rooms.Message || e.Kind == rooms.Direct {
		return o.number("ts", e.Time).raw("data", e.Data).end()
	}
	return o.raw("info", e.Data).end()
}

// All members that negotiated the same share the bytes that these make.
var (
	plainFrames = &rooms.Encoder{Encode: func(e *rooms.Event) []byte {
		return wsconn.AppendFrame(nil, wsconn.Text, appendPush(make([]byte, 0, 512), e))
	}}
	compressedFrames = &rooms.Encoder{Encode: func(e *rooms.Event) []byte {
		return wsconn.AppendCompressedFrame(nil, wsconn.Text, appendPush(make([]byte, 0, 256+len(e.Data)), e))
	}}
)

func appendPresent(to []byte, p rooms.Present) []byte {
	return object(appendString(append(to, `{"user":`...), p.User)).raw("info", []byte(p.Info)).end()
}

func encodeError(id requestID, e *rooms.Error) object {
	o := newObject("error", len(e.Message)).id(id).text("code", string(e.Code)).text("message", e.Message)
	if e.RetryAfter > 0 {
		o = o.number("retry_after_ms", (e.RetryAfter + time.Millisecond - 1).Milliseconds())
	}
	return o
}

func encodeWelcome(opts Options) []byte {
	return object(nil).text("node", opts.Node).number("heartbeat_ms", opts.Heartbeat.Milliseconds()).
		number("max_message", int64(opts.MaxMessage)).number("rate", int64(opts.Rate)).
		number("key_window_ms", opts.KeyWindow.Milliseconds())
}
