package hooks

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

// Pusher's webhooks share the queue and the announcer with ours. They have another address,
// body and signature. A job's type is the name of its one event, and its data that event.
const (
	channelOccupied = "channel_occupied"
	channelVacated  = "channel_vacated"
	memberAdded     = "member_added"
	memberRemoved   = "member_removed"
	clientEvent     = "client_event"
	cacheMiss       = "cache_miss"
)

var pusherTypes = []string{channelOccupied, channelVacated, memberAdded, memberRemoved, clientEvent, cacheMiss}

func isPushers(webhookType string) bool { return slices.Contains(pusherTypes, webhookType) }

// maxPusherGrace is the longest that Pusher waits before it reports a departure.
const maxPusherGrace = 3 * time.Second

// SendPushers adds Pusher's webhooks, for the application as it is configured at each attempt.
// It must be called before all other methods.
func (w *Webhooks) SendPushers(app func() *pusherwire.App) {
	w.pusher, w.types = app, slices.Concat(w.types, pusherTypes)
}

func beginPusherEvent(name string, channel pusherwire.Channel) jsontext.Object {
	return jsontext.Begin(nil).Text("name", name).Text("channel", string(channel))
}

// presenceEvent takes a name from the set of channels or of members.
func presenceEvent(webhookType, name string) []byte {
	channel, user, _ := strings.Cut(name, " ")
	return beginPusherEvent(webhookType, pusherwire.Channel(channel)).Text("user_id", user).End()
}

// ClientEvent never waits. user is empty outside presence channels.
func (w *Webhooks) ClientEvent(channel pusherwire.Channel, m *event.Event, from pusherwire.Socket, user string) {
	e, relayed := pusherwire.ParseMessage(m.Data)
	if !relayed || m.Binary {
		return // the publish hook has put something else in its place
	}
	var stored *event.Text
	if m.Cursor != "" {
		stored = &event.Text{Room: m.Room, User: m.User, Target: m.Cursor, Cursor: m.Cursor}
	}
	data := beginPusherEvent(clientEvent, channel).Text("event", e.Name).Raw("data", e.Data)
	w.report(clientEvent, data.Text("socket_id", from.String()).Text("user_id", user), stored)
}

// CacheMiss never waits.
func (w *Webhooks) CacheMiss(channel pusherwire.Channel) {
	w.report(cacheMiss, beginPusherEvent(cacheMiss, channel), nil)
}

// report drops a webhook that the store cannot take, since no client would try again.
func (w *Webhooks) report(webhookType string, data jsontext.Object, stored *event.Text) {
	j := job{ID: "msg_" + rand.Text(), Time: time.Now().UnixMilli(), Type: webhookType, Data: data.End(), Stored: stored}
	if w.bus.Full(true) {
		w.drop(j, "the store is behind")
		return
	}
	w.enqueue(j, func(err error) {
		if err != nil {
			w.drop(j, err.Error())
		}
	})
}

func (w *Webhooks) postPushers(ctx context.Context, j job) (status int, err error) {
	if w.pusher == nil {
		return 0, errors.New("this node has no --pusher-webhook-url")
	}
	app := w.pusher()
	body := jsontext.Begin(nil).Number("time_ms", j.Time).Raw("events", slices.Concat([]byte("["), j.Data, []byte("]"))).End()
	status, _, err = w.endpoint.send(ctx, app.WebhookURL, http.Header{"X-Pusher-Key": {app.Key}, "X-Pusher-Signature": {app.Sign(body)}}, body)
	return status, err
}
