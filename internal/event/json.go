package event

import (
	"cmp"

	"github.com/roomcast/roomcast/internal/jsontext"
)

var kindNames = [...]string{
	Message: "message", Mark: "mark", Gap: "gap", Online: "online", Offline: "offline",
	Direct: "direct", Joined: "joined", Left: "left", State: "state", Synced: "synced",
	Edited: "edited", Deleted: "deleted", Purged: "purged", Status: "status",
}

// AppendJSON appends an event as clients and the REST API show it.
func AppendJSON(to []byte, e *Event) []byte {
	return AddFields(jsontext.Begin(to).Text("op", kindNames[e.Kind]), e).End()
}

// AppendHeader is AppendJSON without the fields "data" and "encoding".
func AppendHeader(to []byte, e *Event) []byte {
	return addHeader(jsontext.Begin(to).Text("op", kindNames[e.Kind]), e).End()
}

// AddFields adds all of an event but its kind.
func AddFields(o jsontext.Object, e *Event) jsontext.Object {
	if o = addHeader(o, e); hasData(e.Kind) {
		return AddData(o, e.Data, e.Binary)
	}
	return o
}

// hasData reports whether an event's Data is what somebody published.
func hasData(k Kind) bool { return k == Message || k == State || k == Direct || k == Edited }

func addHeader(o jsontext.Object, e *Event) jsontext.Object {
	o = o.Text("room", e.Room).Text("slot", e.Slot).Text("user", e.User).Text("cursor", e.Cursor).Text("reason", e.Reason)
	if e.Confirm {
		o = o.Flag("confirm", true)
	}
	if o = o.Text("target", e.Target); e.Edited != 0 {
		o = o.Number("edited", e.Edited)
	}
	if hasData(e.Kind) || e.Kind == Deleted {
		return o.Number("ts", e.Time)
	}
	if e.Kind == Status {
		return o.Raw("status", []byte(cmp.Or(e.Status, "null"))).Raw("info", e.Data)
	}
	return o.Raw("info", e.Data).Raw("status", []byte(e.Status))
}

// AddData adds the field "data". Bytes are given in base64, with "encoding" beside them.
func AddData(o jsontext.Object, data []byte, binary bool) jsontext.Object {
	if binary {
		return o.Text("encoding", Base64).Base64("data", data)
	}
	return o.Raw("data", data)
}
