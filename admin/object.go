package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/rooms"
)

// maxDataDepth equals the limit for clients, whose request object takes up one level.
const maxDataDepth = jsontext.MaxDepth - 1

// object is a JSON object in a request. Its getters return the zero value for an absent or
// null field, and keep the first error in err. It is used instead of a struct, because
// encoding/json would match a struct's fields in any letter case.
type object struct {
	fields []field
	// pathPrefix goes before the names of its fields in errors, such as "messages[3].".
	pathPrefix string
	err        error
}

type field struct {
	name  string
	value []byte
}

func parseBody(text []byte, takes []string) *object {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return &object{}
	case !utf8.Valid(text):
		// In a text frame, these bytes would make every browser in the room hang up.
		return &object{err: rooms.BadRequest.Errorf("the body is not valid UTF-8")}
	}
	return parseObject(text, "", takes)
}

func parseObject(text []byte, within string, takes []string) *object {
	o := &object{pathPrefix: within}
	err := jsontext.ScanObject(text, func(name, value []byte) {
		if i := slices.Index(takes, string(name)); i >= 0 {
			// A copy, so that one message does not keep a whole batch in memory.
			o.set(takes[i], bytes.Clone(value))
		} else if o.err == nil {
			o.err = rooms.BadRequest.Errorf("unknown field %.60q; %s", within+string(name), known(takes))
		}
	})
	switch syntax, broken := errors.AsType[*json.SyntaxError](err); {
	case err == nil, errors.Is(err, jsontext.ErrTooDeep): // data has its own limit on depth
	case broken:
		o.err = rooms.BadRequest.Errorf("the body is not JSON: %s, at byte %d", syntax, syntax.Offset)
	case within == "":
		o.err = rooms.BadRequest.Errorf("the body must be a JSON object")
	default:
		o.err = rooms.BadRequest.Errorf("%q must be a JSON object", strings.TrimSuffix(within, "."))
	}
	return o
}

// set keeps the last value of a field that is repeated.
func (o *object) set(name string, value []byte) {
	o.fields = append(slices.DeleteFunc(o.fields, func(f field) bool { return f.name == name }), field{name, value})
}

// value returns nil for a field that is absent.
func (o *object) value(name string) []byte {
	for _, f := range o.fields {
		if f.name == name {
			return f.value
		}
	}
	return nil
}

func (o *object) refuse(name, fault string) {
	if o.err == nil {
		o.err = rooms.BadRequest.Errorf("%q %s", o.pathPrefix+name, fault)
	}
}

func (o *object) decode(name string, into any, kind string) {
	if value := o.value(name); value != nil && json.Unmarshal(value, into) != nil {
		o.refuse(name, "must be "+kind)
	}
}

func (o *object) flag(name string) (value bool) {
	o.decode(name, &value, "true or false")
	return value
}

// list stops one item past maxBatch, so that millions of tiny ones cost no memory.
func (o *object) list(name string) []json.RawMessage {
	var items *[maxBatch + 1]json.RawMessage
	if o.decode(name, &items, "an array"); items == nil {
		o.refuse(name, "is missing")
		return nil
	}
	return slices.DeleteFunc(items[:], func(item json.RawMessage) bool { return item == nil })
}

func (o *object) text(name string) (value string) {
	o.decode(name, &value, "a string")
	if !jsontext.DecodesExactly(o.value(name)) {
		o.refuse(name, "must be valid Unicode")
	}
	return value
}

func (o *object) time(name string) (value time.Time) {
	text := o.text(name)
	if text == "" {
		return value
	}
	// RFC 3339 allows a small t and z, which package time does not.
	value, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if value = value.UTC(); err != nil || value.Year() > 9999 {
		o.refuse(name, "must be an RFC 3339 time, such as 2030-01-31T12:00:00Z")
	} else if value.IsZero() {
		o.refuse(name, "is in the past")
	}
	return value
}

// data returns any value as the bytes that were sent, null included.
func (o *object) data(name string) []byte {
	value := o.value(name)
	if len(value) > 2*maxDataDepth && jsontext.Depth(value) > maxDataDepth {
		o.refuse(name, "may nest at most "+strconv.Itoa(maxDataDepth)+" deep")
	}
	return value
}
