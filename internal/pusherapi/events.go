package pusherapi

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

const (
	maxChannels = 100
	maxBatch    = 10
)

// trigger is one event for some channels.
type trigger struct {
	channels []pusherwire.Channel
	message  []byte
	except   pusherwire.Socket
	info     info
}

func parseTrigger(object []byte) (t trigger, err error) {
	var r pusherwire.Reader
	var values [6][]byte
	r.Fields("an event", object, []string{"name", "data", "channel", "channels", "socket_id", "info"}, values[:])
	e, err := pusherwire.NewEvent(r.Text("name", values[0]), values[1])
	r.Check(err)
	channels := values[2:3]
	if values[3] != nil {
		channels = readList(&r, "channels", values[3], maxChannels)
	}
	for _, value := range channels {
		if channel := r.Channel(value); !slices.Contains(t.channels, channel) {
			t.channels = append(t.channels, channel)
		}
	}
	if socket := r.Text("socket_id", values[4]); socket != "" {
		t.except, err = pusherwire.ParseSocket(socket)
		r.Check(err)
	}
	t.info, err = parseInfo(r.Text("info", values[5]))
	t.message = e.Message()
	return t, cmp.Or(r.Err, err)
}

func readList(r *pusherwire.Reader, name string, value []byte, most int) (items [][]byte) {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) != nil || len(list) == 0 || len(list) > most {
		r.Check(event.BadRequest.Errorf("%q must be a list of 1 to %d items", name, most))
		return nil
	}
	for _, item := range list {
		items = append(items, item)
	}
	return items
}

func parseBatch(body []byte) (batch []trigger, err error) {
	var r pusherwire.Reader
	var values [1][]byte
	r.Fields("the body", body, []string{"batch"}, values[:])
	for _, object := range readList(&r, "batch", values[0], maxBatch) {
		t, err := parseTrigger(object)
		if r.Check(err); len(t.channels) > 1 {
			r.Check(event.BadRequest.Errorf(`an event in a batch has one "channel"`))
		}
		batch = append(batch, t)
	}
	return batch, r.Err
}

func (a *API) trigger(ctx context.Context, c call) (any, error) {
	t, err := parseTrigger(c.body)
	if err == nil {
		err = a.publish(ctx, t)
	}
	if err != nil || t.info == (info{}) {
		return nil, err
	}
	counts, _ := a.count(ctx, t.channels...) // an error would have the event sent again
	channels := map[pusherwire.Channel]attributes{}
	for _, channel := range t.channels {
		channels[channel] = t.info.of(channel, counts[channel])
	}
	return map[string]any{"channels": channels}, nil
}

func (a *API) triggerBatch(ctx context.Context, c call) (any, error) {
	batch, err := parseBatch(c.body)
	if err == nil {
		err = a.publish(ctx, batch...)
	}
	if err != nil || !slices.ContainsFunc(batch, func(t trigger) bool { return t.info != info{} }) {
		return nil, err
	}
	var channels []pusherwire.Channel
	for _, t := range batch {
		channels = append(channels, t.channels[0])
	}
	counts, _ := a.count(ctx, channels...) // as for a single trigger
	results := make([]attributes, len(batch))
	for i, channel := range channels {
		results[i] = batch[i].info.of(channel, counts[channel])
	}
	return map[string]any{"batch": results}, nil
}

// publish sends nothing unless all events are well formed. It caches them first, so that a
// client who subscribes in between gets one twice at worst, and misses none.
func (a *API) publish(ctx context.Context, triggers ...trigger) error {
	var cached, live []hub.Publication
	for _, t := range triggers {
		if err := a.hub.CheckData(t.message, false); err != nil {
			return err
		}
		for _, channel := range t.channels {
			live = append(live, hub.Publication{Room: channel.Room(), Data: t.message, Except: uint64(t.except)})
			if channel.IsCache() {
				cached = append(cached, hub.Publication{Room: channel.Room(), Data: t.message, Slot: pusherwire.CacheSlot})
			}
		}
	}
	if err := a.publishAll(ctx, cached); err != nil {
		return err
	}
	return a.publishAll(ctx, live)
}

func (a *API) publishAll(ctx context.Context, batch []hub.Publication) (err error) {
	switch len(batch) {
	case 0:
	case 1:
		_, err = a.hub.Publish(ctx, batch[0])
	default:
		for _, result := range a.hub.PublishAll(ctx, batch) {
			err = cmp.Or(err, result.Err)
		}
	}
	return err
}
