package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/jsontext"
)

// frame is anything that the gateway sends: a push, a reply, or an item of a reply.
type frame struct {
	Op Kind
	ID int64

	Code         Code
	Message      string
	RetryAfterMS int64 `json:"retry_after_ms"`

	Room, User, Cursor, Target, Slot, Reason, Encoding string
	Data, Info, Status                                 json.RawMessage
	TS, Edited                                         int64
	Confirm                                            bool

	Recovered, Truncated, More, Gap bool
	Unread                          int
	Next                            string
	Results, Messages, Users        []frame

	terms

	// hasBytes says that Data holds bytes, and not JSON.
	hasBytes bool
}

// terms are in the reply to hello.
type terms struct {
	HeartbeatMS int64 `json:"heartbeat_ms"`
	KeyWindowMS int64 `json:"key_window_ms"`
	MaxMessage  int   `json:"max_message"`
	Rate        int
	// Time and Expires are by the gateway's clock.
	Time, Expires int64
	Binary        bool
}

// firstRelease reports a node that would ignore or refuse all that came later, such as slots.
func (t *terms) firstRelease() bool { return !t.Binary }

func milliseconds(count int64) time.Duration { return time.Duration(count) * time.Millisecond }

func parseFrame(kind websocket.MessageType, payload []byte) (*frame, error) {
	var body []byte
	if kind == websocket.MessageBinary {
		payload, body, _ = bytes.Cut(payload, []byte("\n"))
	}
	f := new(frame)
	err := json.Unmarshal(payload, f)
	// A push of a later release may use a known name for another type. The other fields are still read.
	if _, otherType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !otherType {
		return nil, err
	}
	if kind == websocket.MessageBinary {
		f.Data, f.hasBytes = body, true
	}
	return f, nil
}

func (f *frame) err() error {
	if f.Code == "" {
		return nil
	}
	return f.Code.errorf("%s", f.Message)
}

func (f *frame) event() Event {
	e := Event{
		Kind: f.Op, Room: f.Room, User: f.User, Cursor: f.Cursor, Target: f.Target, Slot: f.Slot, Reason: f.Reason,
		Data: f.Data, Binary: f.hasBytes, Time: timeOf(f.TS), Edited: timeOf(f.Edited), Confirm: f.Confirm,
		Info: withoutNull(f.Info), Status: withoutNull(f.Status),
	}
	var decoded []byte
	if f.Encoding == "base64" && json.Unmarshal(f.Data, &decoded) == nil {
		e.Data, e.Binary = decoded, true
	}
	return e
}

func timeOf(unixMilli int64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMilli)
}

const null = "null"

func withoutNull(value []byte) []byte {
	if string(value) == null {
		return nil
	}
	return value
}

// payload is a message's data, ready to be sent.
type payload struct {
	data   []byte
	binary bool
}

func payloadOf(data any) (payload, error) {
	if raw, binary := data.([]byte); binary {
		return payload{raw, true}, nil
	}
	text, err := jsonOf(data)
	return payload{data: text}, err
}

// jsonOf keeps the bytes of a RawMessage, which encoding/json would compact.
func jsonOf(value any) ([]byte, error) {
	text, isRaw := value.(json.RawMessage)
	if !isRaw || text == nil {
		var buffer bytes.Buffer
		encoder := json.NewEncoder(&buffer)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return nil, ErrBadRequest.errorf("%w", err)
		}
		text = bytes.TrimSpace(buffer.Bytes())
	} else if !json.Valid(text) {
		return nil, ErrBadRequest.errorf("the value is not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	// The gateway cannot read the id of a request that is far too deep, so no reply would come.
	if jsontext.Depth(text) >= jsontext.MaxDepth {
		return nil, ErrBadRequest.errorf("%w", jsontext.ErrTooDeep)
	}
	return text, nil
}

// request is what the client sends.
type request struct {
	// fields is an object that has not been ended.
	fields jsontext.Object
	payload
	// cost is what it takes of the connection's rate.
	cost int
	// needsUpgrade keeps it from a node of the first release.
	needsUpgrade bool
	// onReply, if set, runs on the connection's reader before the next frame is read,
	// even if the caller has stopped waiting.
	onReply func(*frame)
}

func newRequest(op, room string) request {
	return request{fields: jsontext.Begin(nil).Text("op", op).Text("room", room), cost: 1}
}

var errNotUTF8 = ErrBadRequest.errorf("names, keys, cursors and JSON must be valid UTF-8")

func (r *request) encode(id int64) (websocket.MessageType, []byte, error) {
	kind, fields := websocket.MessageBinary, slices.Clone(r.fields).Number("id", id)
	if !r.binary {
		kind, fields = websocket.MessageText, fields.Raw("data", r.data)
	}
	text := fields.End()
	if !utf8.Valid(text) { // the gateway would close the connection
		return 0, nil, errNotUTF8
	}
	if r.binary {
		text = append(append(text, '\n'), r.data...)
	}
	return kind, text, nil
}

// addFlag leaves out false, which is every flag's default.
func addFlag(o jsontext.Object, name string, value bool) jsontext.Object {
	if !value {
		return o
	}
	return o.Flag(name, true)
}

// addCount leaves out zero.
func addCount(o jsontext.Object, name string, value int) jsontext.Object {
	if value == 0 {
		return o
	}
	return o.Number(name, int64(value))
}

// checkText is for texts that go into JSON, where invalid bytes could be replaced unnoticed.
func checkText(texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return errNotUTF8
	}
	return nil
}
