package sse

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/roomcast/roomcast/internal/jsontext"
)

// An id is the cursors of a stream's rooms, in the order of their names, with dots between them.
// Clients keep it, so that is a stored format. It needs no state on any node, and the id of a
// stream of one room is just a cursor, which all such streams can share with the message.
const (
	separator = "."
	// noCursor stands for a room without history. It resumes nothing.
	noCursor = "-"
)

// splitID returns a cursor for each room, or empty ones if there is no id. A cursor is bound to
// its room, so an id from a stream of other rooms can fail to resume but never misleads.
func splitID(id string, rooms int) []string {
	if id == "" {
		return make([]string, rooms)
	}
	cursors := strings.SplitN(id, separator, rooms+1)
	if len(cursors) != rooms || slices.Contains(cursors, "") {
		return slices.Repeat([]string{noCursor}, rooms)
	}
	return cursors
}

// position is how far a listening stream has got in its rooms.
type position struct {
	rooms []string // as [roomField] gives them
	// ending is the id's line and the empty one. It is replaced and never changed, since the socket's queue retains it.
	ending []byte
}

func newPosition(rooms, cursors []string) position {
	p := position{rooms: make([]string, len(rooms))}
	given := make([]string, len(rooms))
	for i, room := range rooms {
		p.rooms[i], given[i] = roomField(room), cmp.Or(cursors[i], noCursor)
	}
	p.ending = []byte(idField + strings.Join(given, separator) + "\n\n")
	return p
}

// roomField returns the field that follows "op" in a room's pushes.
func roomField(room string) string { return string(jsontext.Begin(nil).Text("room", room)[1:]) }

var emptyLine = []byte("\n")

// next takes the first event of what [withCursorIDs] made. It returns its line of data,
// which stays shared, and the lines with which this stream ends that event.
func (p *position) next(encoded []byte) (data, ending, rest []byte) {
	end := bytes.IndexByte(encoded, '\n') + 1
	data, rest = encoded[:end], encoded[end:]
	if rest[0] == '\n' {
		return data, emptyLine, rest[1:]
	}
	cursor, rest, _ := bytes.Cut(rest[len(idField):], []byte("\n\n"))
	_, fields, _ := bytes.Cut(data, []byte(","))
	index := slices.IndexFunc(p.rooms, func(field string) bool { return len(fields) > len(field) && string(fields[:len(field)]) == field })
	if index < 0 { // the backend added the connection to this room, which lasts only as long as the connection
		return data, emptyLine, rest
	}
	start := len(idField)
	for range index {
		start += bytes.IndexByte(p.ending[start:], separator[0]) + 1
	}
	end = start + bytes.IndexAny(p.ending[start:], separator+"\n")
	p.ending = slices.Concat(p.ending[:start], cursor, p.ending[end:])
	return data, p.ending, rest
}
