package sse

import (
	"bytes"

	"github.com/roomcast/roomcast/internal/dialect/native"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/session"
)

// An event is one line of data, perhaps a line with an id, and an empty line.
const (
	dataField = "data: "
	idField   = "id: "
)

// All streams of one form share the bytes that these make.
var (
	withoutIDs = &event.Encoder{Encode: func(e *event.Event) []byte { return append(dataLine(e), '\n') }}
	// withCursorIDs makes an event's cursor its id, which is all that a stream of one room needs.
	withCursorIDs = &event.Encoder{Encode: func(e *event.Event) []byte {
		line := dataLine(e)
		if e.Cursor != "" {
			line = append(append(append(line, idField...), e.Cursor...), '\n')
		}
		return append(line, '\n')
	}}
)

var beatEvent = textEvent([]byte(`{"op":"beat"}`))

func dataLine(e *event.Event) []byte {
	return endLine(event.AppendJSON(append(make([]byte, 0, event.Size(e)+64), dataField...), e))
}

// startLine is a mark that says where a listener's room starts, in place of the reply to a join.
func startLine(room string, joined hub.Joined) []byte {
	mark := jsontext.Begin([]byte(dataField)).Text("op", "mark").Text("room", room).Text("cursor", joined.Cursor)
	if joined.Truncated {
		mark = mark.Flag("truncated", true)
	}
	return endLine(mark.End())
}

// textEvent returns an event whose data is some JSON.
func textEvent(text []byte) []byte {
	line := make([]byte, 0, len(dataField)+len(text)+2)
	return append(endLine(append(append(line, dataField...), text...)), '\n')
}

// endLine keeps users' data from ending an event or starting a field. JSON has
// line breaks only as white space, so a space in their place means the same.
func endLine(line []byte) []byte {
	for _, lineBreak := range []byte("\r\n") {
		for rest := line; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return append(line, '\n')
}

// closeEvent stands for a WebSocket's close frame.
func closeEvent(reason session.Reason, message string) []byte {
	return textEvent(jsontext.Begin(nil).Text("op", "close").Number("code", int64(native.CloseCode(reason))).Text("reason", message).End())
}
