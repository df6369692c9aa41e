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
		return o.Number("ts", e.Time).Raw("data", e.Data)
	}
	return o.Raw("info", e.Data)
}
