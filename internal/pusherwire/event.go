package pusherwire

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
)

const (
	maxEventName = 200
	maxData      = 10 << 10
	// ClientPrefix starts the name of every event that a client sends to others.
	ClientPrefix = "client-"
	// CacheSlot is the slot of its room in which a cache channel keeps its last event, for CacheTTL.
	CacheSlot = "cache"
	CacheTTL  = 30 * time.Minute
)

// Event is what a channel's subscribers are sent.
type Event struct {
	Name string
	// Data is a JSON string with its quotes, so that it is passed on as it was written.
	Data []byte
}

// isReserved reports whether clients would take an event for the gateway's own.
func isReserved(name string) bool {
	return strings.HasPrefix(name, "pusher:") || strings.HasPrefix(name, "pusher_internal:")
}

// NewEvent checks an event against Pusher's limits. data is any JSON, and is borrowed. Unless
// it is a string already, its text becomes one.
func NewEvent(name string, data []byte) (Event, error) {
	size := len(data)
	switch {
	case name == "" || utf8.RuneCountInString(name) > maxEventName:
		return Event{}, event.BadRequest.Errorf("an event's name has 1 to %d characters", maxEventName)
	case isReserved(name):
		return Event{}, event.BadRequest.Errorf("an event's name cannot start with pusher: or pusher_internal:")
	case size == 0:
		return Event{}, event.BadRequest.Errorf(`"data" is missing`)
	case data[0] != '"':
		data = Quote(data)
	case size > maxData:
		size = len(jsontext.Unquote(data))
	}
	if size > maxData {
		return Event{}, event.TooLarge.Errorf("an event's data has at most %d bytes, not %d", maxData, size)
	}
	return Event{name, data}, nil
}

// Message returns the data of the message that the event is in its room.
func (e Event) Message() []byte {
	return jsontext.Begin(make([]byte, 0, 32+len(e.Name)+len(e.Data))).Text("event", e.Name).Raw("data", e.Data).End()
}

// ParseMessage reads a message's data, which it borrows, from any publisher. It reports false
// unless that is an event which may be relayed.
func ParseMessage(data []byte) (e Event, relayed bool) {
	var name []byte
	err := jsontext.ScanObject(data, func(key, value []byte) {
		switch string(key) {
		case "event":
			name = value
		case "data":
			e.Data = value
		}
	})
	if err != nil || !isString(name) || !isString(e.Data) {
		return Event{}, false
	}
	e.Name = string(jsontext.Unquote(name))
	return e, e.Name != "" && !isReserved(e.Name)
}

func isString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// Quote returns valid UTF-8 as a JSON string.
func Quote(text []byte) []byte {
	const hexDigits = "0123456789abcdef"
	quoted := append(make([]byte, 0, len(text)+len(text)/4+8), '"')
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			quoted = append(quoted, '\\', b)
		case b < ' ':
			quoted = append(quoted, '\\', 'u', '0', '0', hexDigits[b>>4], hexDigits[b&15])
		default:
			quoted = append(quoted, b)
		}
	}
	return append(quoted, '"')
}

// Cached reads a value of [CacheSlot], which may be nil, and says how much longer it lasts.
func Cached(value *event.Event) (e Event, left time.Duration, found bool) {
	if value == nil || value.Binary {
		return Event{}, 0, false
	}
	e, found = ParseMessage(value.Data)
	left = min(CacheTTL-time.Since(time.UnixMilli(value.Time)), CacheTTL)
	return e, left, found && left > 0
}
