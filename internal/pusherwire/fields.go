package pusherwire

import (
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
)

// Reader takes JSON objects apart, and keeps the first fault in Err. Its zero value is ready.
type Reader struct{ Err error }

// Check notes a fault, if err is one.
func (r *Reader) Check(err error) {
	if r.Err == nil {
		r.Err = err
	}
}

// Fields fills values with those of an object's fields that have the same index in names. They
// borrow from object. A field that is absent or null stays nil.
func (r *Reader) Fields(what string, object []byte, names []string, values [][]byte) {
	err := jsontext.ScanObject(object, func(key, value []byte) {
		for i, name := range names {
			if string(key) == name && string(value) != "null" {
				values[i] = value
			}
		}
	})
	if err != nil {
		r.Check(event.BadRequest.Errorf("%s must be a JSON object that nests at most %d deep", what, jsontext.MaxDepth))
	}
}

// Text reads a value that must be a string. It is empty for nil.
func (r *Reader) Text(name string, value []byte) string {
	switch {
	case value == nil:
	case !isString(value) || !jsontext.DecodesExactly(value):
		r.Check(event.BadRequest.Errorf("%q must be a string of valid Unicode", name))
	default:
		return string(jsontext.Unquote(value))
	}
	return ""
}

// Channel reads a value that must name a channel.
func (r *Reader) Channel(value []byte) Channel {
	channel := Channel(r.Text("channel", value))
	r.Check(channel.Check())
	return channel
}

// Embedded returns the JSON in a value that may hold it as a string, or as it is.
func Embedded(value []byte) []byte {
	if isString(value) {
		return jsontext.Unquote(value)
	}
	return value
}
