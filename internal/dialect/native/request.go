package native

import (
	"math"
	"strconv"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/session"
)

type operation uint8

const (
	opUnknown operation = iota
	opHello
	opJoin
	opLeave
	opPublish
	opHistory
	opPresence
	opPing
	opStatus
	opEdit
	opDelete
	opConfirm
)

var operations = map[string]operation{
	"hello": opHello, "join": opJoin, "leave": opLeave, "publish": opPublish,
	"history": opHistory, "presence": opPresence, "ping": opPing, "status": opStatus, "edit": opEdit, "delete": opDelete, "confirm": opConfirm,
}

// request is a client's message, whose bytes it borrows. Its getters take an
// absent or null field for the zero value, and keep the first fault in err, so
// a field that an operation does not read is never judged.
type request struct {
	op  operation
	id  session.RequestID
	err error

	fields [fieldCount][]byte
	body   []byte // of a binary frame; nil for a text frame
}

type field uint8

const (
	fieldOp field = iota
	fieldID
	fieldRoom
	fieldData
	fieldUser
	fieldToken
	fieldInfo
	fieldKey
	fieldVolatile
	fieldRetry
	fieldSince
	fieldLast
	fieldPresence
	fieldBefore
	fieldAfter
	fieldLimit
	fieldTarget
	fieldEncoding
	fieldBinary
	fieldRooms
	fieldUnread
	fieldStatus
	fieldSlot
	fieldState
	fieldCount
)

var fieldNames = [fieldCount]string{
	"op", "id", "room", "data", "user", "token", "info", "key", "volatile", "retry",
	"since", "last", "presence", "before", "after", "limit", "target",
	"encoding", "binary", "rooms", "unread", "status", "slot", "state",
}

func (r *request) scan(text []byte) {
	r.check(jsontext.ScanObject(text, func(key, value []byte) {
		for f, name := range &fieldNames {
			if string(key) == name {
				r.fields[f] = value
				return
			}
		}
	}))
}

func (r *request) parse(text []byte) {
	r.scan(text)
	if r.id = session.NoID; r.has(fieldID) {
		id, err := strconv.ParseInt(string(r.fields[fieldID]), 10, 64)
		if err != nil || session.RequestID(id) == session.NoID {
			r.refuse(`"id" must be an integer of at most 63 bits`)
			return
		}
		r.id = session.RequestID(id)
	}
	name := r.text(fieldOp)
	switch r.op = operations[name]; {
	case name == "":
		r.refuse(`"op" is missing`)
	case r.op == opUnknown:
		r.refuse(`unknown "op" %.40q`, name)
	}
}

func (r *request) refuse(format string, args ...any) {
	if r.err == nil {
		r.err = event.BadRequest.Errorf(format, args...)
	}
}

func (r *request) check(err error) {
	if err != nil {
		r.refuse("%s", err)
	}
}

func (r *request) has(f field) bool { return r.fields[f] != nil && string(r.fields[f]) != "null" }

func (r *request) text(f field) string {
	quoted := r.fields[f]
	if !r.has(f) {
		return ""
	}
	if quoted[0] != '"' {
		r.refuse("%q must be a string", fieldNames[f])
		return ""
	}
	if !jsontext.DecodesExactly(quoted) {
		r.refuse("%q must be valid Unicode", fieldNames[f])
	}
	return string(jsontext.Unquote(quoted))
}

func (r *request) room() string {
	name := r.text(fieldRoom)
	r.check(names.CheckRoom(name))
	return name
}

// slot refuses an empty name, with which the value would become a message.
func (r *request) slot() string {
	name := r.text(fieldSlot)
	if r.has(fieldSlot) {
		r.check(names.CheckSlot(name))
	}
	return name
}

func (r *request) flag(f field) bool {
	value := string(r.fields[f])
	if r.has(f) && value != "true" && value != "false" {
		r.refuse("%q must be true or false", fieldNames[f])
	}
	return value == "true"
}

func (r *request) count(f field) int {
	if !r.has(f) {
		return 0
	}
	n, err := strconv.Atoi(string(r.fields[f]))
	if err != nil || n < 0 {
		r.refuse("%q must be a whole number, zero or more", fieldNames[f])
	}
	return min(n, math.MaxInt32)
}
