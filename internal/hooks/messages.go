package hooks

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/jsontext"
)

// This file has the webhooks about messages, which lose their text when the message does.

// freshJob is the age up to which a webhook is checked only against the changes that have reached this node.
const freshJob = 250 * time.Millisecond

// Published queues the webhook for a client's stored message, and never waits. The publisher
// is answered only after that, so every acknowledged message has its webhook. A retry with the
// same key gets the same cursor, and so the same webhook id.
func (w *Webhooks) Published(m *event.Event, key string, done func(error)) {
	w.enqueueMessage(messagePublished, m, jsontext.Begin(nil).Text("key", key), done)
}

// Changed is Published for a client's edit or delete.
func (w *Webhooks) Changed(change *event.Event, user string, done func(error)) {
	kind := messageEdited
	if change.Kind == event.Deleted {
		kind = messageDeleted
	}
	w.enqueueMessage(kind, change, jsontext.Begin(nil).Text("user", user), done)
}

// enqueueMessage adds an event to the fields that a webhook has so far.
func (w *Webhooks) enqueueMessage(kind string, e *event.Event, fields jsontext.Object, done func(error)) {
	if !w.wants(kind) {
		done(nil)
		return
	}
	data := event.AddFields(fields.Text("seq", fmt.Sprintf("%020d", history.Seq(e.Cursor))), e).End()
	if e.Kind == event.Message && len(e.Data) == 0 && !e.Binary {
		data = withoutText(data) // it is a retry of a message that has been erased
	}
	id := sha256.Sum256([]byte(e.Room + "\x00" + e.Cursor))
	w.enqueue(job{ID: fmt.Sprintf("msg_%x", id[:16]), Time: e.Time, Type: kind, Data: data}, done)
}

// text says which text of which message a job holds, if any.
func (j job) text() (t event.Text, found bool) {
	if j.Stored != nil {
		return *j.Stored, true
	}
	if !strings.HasPrefix(j.Type, "message.") {
		return t, false
	}
	fields, redacted := map[string]*string{"room": &t.Room, "user": &t.User, "target": &t.Target, "cursor": &t.Cursor}, false
	_ = jsontext.ScanObject(j.Data, func(key, value []byte) { // a gateway wrote it
		if field := fields[string(key)]; field != nil && value[0] == '"' {
			*field = string(jsontext.Unquote(value))
		}
		found, redacted = found || string(key) == "data", redacted || string(key) == "redacted"
	})
	if t.Target == "" {
		t.Target = t.Cursor
	}
	return t, found && !redacted
}

func withoutText(data []byte) []byte {
	o := jsontext.Begin(nil)
	_ = jsontext.ScanObject(data, func(key, value []byte) { // a gateway wrote it
		if name := string(key); name != "data" && name != "encoding" {
			o = o.Raw(name, value)
		}
	})
	return o.Raw("data", []byte("null")).Flag("redacted", true).End()
}

// Redact is a [history.Redactor].
func Redact(encoded []byte, outdated func(event.Text) bool) []byte {
	j, err := decodeJob(encoded)
	if t, found := j.text(); err != nil || !found || !outdated(t) {
		return nil
	}
	j.Data, j.Stored = withoutText(j.Data), nil
	return j.encode()
}

// CheckTextsWith must be called before [Webhooks.Run]. outdated is [history.History.Outdated].
func (w *Webhooks) CheckTextsWith(outdated func(ctx context.Context, t event.Text, exact bool) (bool, error)) {
	w.outdated = outdated
}

// redactIfOutdated covers the time between a change and the rewriting of the queue.
func (w *Webhooks) redactIfOutdated(ctx context.Context, j *job) error {
	t, found := j.text()
	if !found {
		return nil
	}
	outdated, err := w.outdated(ctx, t, time.Since(time.UnixMilli(j.Time)) > freshJob)
	if outdated {
		j.Data = withoutText(j.Data)
	}
	return err
}
