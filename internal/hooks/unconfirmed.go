package hooks

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
)

const messageUnconfirmed = "message.unconfirmed"

// SendsUnconfirmed says whether messages may ask for a confirmation. w may be nil.
func (w *Webhooks) SendsUnconfirmed() bool { return w != nil && w.wants(messageUnconfirmed) }

// Unconfirmed queues the webhook for a message that nobody confirmed in time. Every node gives it the same id.
func (w *Webhooks) Unconfirmed(m *event.Event, due time.Time, done func(error)) {
	data := event.AddFields(jsontext.Begin(nil), m).End()
	if m.Data == nil && !m.Binary {
		data = withoutText(data)
	}
	id := sha256.Sum256([]byte(messageUnconfirmed + "\x00" + m.Room + "\x00" + m.Cursor))
	w.enqueue(job{ID: fmt.Sprintf("msg_%x", id[:16]), Time: due.UnixMilli(), Type: messageUnconfirmed, Data: data}, done)
}
