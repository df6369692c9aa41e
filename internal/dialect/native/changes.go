package native

import (
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/session"
)

// change handles an edit or a delete.
func (r *request) change(call *session.Call) {
	change := history.Change{Room: r.room(), Target: r.text(fieldTarget), Delete: r.op == opDelete}
	if !change.Delete {
		change.Data, change.Binary = r.data()
	}
	if r.err == nil {
		call.Change(change, encodePublished)
	}
}
