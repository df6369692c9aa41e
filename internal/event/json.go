package event

import (
	"github.com/roomcast/roomcast/internal/jsontext"
)

var kindNames = [...]string{
	Message: "message", Mark: "mark", Gap: "gap", Online: "online", Offline: "offline",
	Direct: "direct", Joined: "joined", Left: "left",
}

// AppendJSON appends an event as clients and the REST API show it.
func AppendJSON(to []byte, e *Event) []byte {
	return AddFields(jsontext.Begin(to).Text("op", kindNames[e.Kind]), e).End()
}

// AddFields adds all of an event but its kind.
func AddFields(o jsontext.Object, e *Event) jsontext.Object {
	o = o.Text("room", e.Room).Text("user", e.User).Text("cursor", e.Cursor).Text("reason", e.Reason)
	if e.Kind == Message || e.Kind == Direct {
		return AddData(o.Number("ts", e.Time), e.Data, e.Binary)
	}
	return o.Raw("info", e.Data)
}

// AddData adds the field "data". Bytes are given in base64, with "encoding" beside them.
func AddData(o jsontext.Object, data []byte, binary bool) jsontext.Object {
	if binary {
		return o.Text("encoding", "base64").Base64("data", data)
	}
	return o.Raw("data", data)
}
