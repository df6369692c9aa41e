package hooks

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/presence"
)

const (
	announceInterval = 100 * time.Millisecond
	// rereadInterval is how often the table is read for what another announcer wrote.
	rereadInterval = 2 * time.Second
	// takeoverGrace is the shortest grace period after this node becomes the announcer, when it
	// may not yet have heard from all the other nodes.
	takeoverGrace = 5 * time.Second
	maxAnnouncing = 64
	// tombstoneTTL is how long the table shows that a key was deleted.
	tombstoneTTL = time.Minute
)

// subject describes the events about users, rooms, or Pusher's channels or members. Its key in
// subjects is the prefix of their keys in the table bus.Announced, and in our own webhooks also
// the field that names the user or room.
type subject struct {
	set                       presence.Set
	presentEvent, absentEvent string
}

var subjects = map[string]subject{
	"user": {presence.ConnectedUsers, userOnline, userOffline},
	"room": {presence.OccupiedRooms, roomOccupied, roomVacated},

	"channel": {presence.PusherChannels, channelOccupied, channelVacated},
	"member":  {presence.PusherMembers, memberAdded, memberRemoved},
}

// announcedState is what the backend was last told about a user or room. It is a value of the
// table, and so a stored format. Because it outlives the announcer, the next announcer can
// report that the users of a killed node are offline.
type announcedState struct {
	Present bool  `json:"present"`
	Time    int64 `json:"time"`
	// Pending is the webhook's id until it is known to be in the queue.
	Pending string `json:"pending,omitempty"`
}

// observedState is what presence shows of a user or room.
type observedState struct {
	present bool
	// unannounced is set on arrival, so that a visit is reported even if it ends before the next
	// pass.
	unannounced bool
	leftAt      time.Time
}

// announcer sends the webhooks about users and rooms. It compares presence with the table of
// what the backend was told, and queues a webhook for each difference.
type announcer struct {
	*Webhooks
	grace       time.Duration
	graceEndsAt time.Time
	read        bus.Position

	mu        sync.Mutex
	announced map[string]announcedState
	observed  map[string]observedState
	dirty     map[string]struct{}
}

// announce runs for as long as this node is the announcer. Any failure ends it, and the next
// call starts again from the table.
func (w *Webhooks) announce(ctx context.Context, tracker *presence.Tracker, grace time.Duration, elected func() bool) error {
	a := &announcer{
		Webhooks: w, grace: grace, graceEndsAt: time.Now().Add(max(grace, takeoverGrace)),
		announced: map[string]announcedState{}, observed: map[string]observedState{}, dirty: map[string]struct{}{},
	}
	for field, s := range subjects {
		if !w.wants(s.presentEvent, s.absentEvent) {
			continue
		}
		stop, err := tracker.Follow(ctx, s.set, func(name string, present bool) { a.observe(field+" "+name, present) })
		if err != nil {
			return err
		}
		defer stop()
	}
	for readAt := (time.Time{}); elected(); {
		if time.Since(readAt) > rereadInterval {
			if err := a.reread(ctx); err != nil {
				return err
			}
			readAt = time.Now()
		}
		if err := a.announceChanges(ctx); err != nil || !flow.Sleep(ctx, announceInterval) {
			return err
		}
	}
	return nil
}

func (a *announcer) observe(key string, present bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.observed[key] = observedState{present, present || a.observed[key].unannounced, time.Now()}
	a.dirty[key] = struct{}{}
}

func (a *announcer) reread(ctx context.Context) (err error) {
	restart := func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		for key := range a.announced {
			a.dirty[key] = struct{}{}
		}
		clear(a.announced)
	}
	a.read, err = a.bus.Changes(ctx, bus.Announced, a.read, restart, func(e bus.Entry) {
		var t announcedState
		_ = json.Unmarshal(e.Value, &t) // a deleted key has no value
		a.setAnnounced(e.Key, t)
	})
	return err
}

func (a *announcer) setAnnounced(key string, t announcedState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.announced[key] = t; !t.Present && t.Pending == "" {
		delete(a.announced, key)
	}
	a.dirty[key] = struct{}{}
}

func (a *announcer) announceChanges(ctx context.Context) error {
	a.mu.Lock()
	keys := maps.Clone(a.dirty)
	a.mu.Unlock()
	steps, ctx := errgroup.WithContext(ctx)
	steps.SetLimit(maxAnnouncing)
	for key := range keys {
		if next, fresh, due := a.decide(key); due && ctx.Err() == nil {
			steps.Go(func() error { return a.queueWebhook(ctx, key, next, fresh) })
		}
	}
	return steps.Wait()
}

// decide returns the state to announce for a key, whether that has yet to be written to the
// table (fresh), and whether anything is to be announced now (due).
func (a *announcer) decide(key string) (next announcedState, fresh, due bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, s, now := a.announced[key], a.observed[key], time.Now()
	if t.Pending != "" {
		return t, false, true
	}
	next = announcedState{Present: !t.Present, Time: max(now.UnixMilli(), t.Time+1)}
	switch {
	case !t.Present && (s.present || s.unannounced):
	case t.Present && !s.present:
		if now.Before(a.graceEndsAt) && s.leftAt.IsZero() || now.Before(s.leftAt.Add(a.graceOf(key))) {
			return next, false, false
		}
		delete(a.observed, key)
	case s.present:
		delete(a.dirty, key)
		return next, false, false
	default:
		delete(a.dirty, key)
		delete(a.observed, key)
		return next, false, false
	}
	if s.unannounced = false; next.Present {
		a.observed[key] = s
	}
	next.Pending = "msg_" + rand.Text()
	return next, true, true
}

func (a *announcer) graceOf(key string) time.Duration {
	if field, _, _ := strings.Cut(key, " "); isPushers(subjects[field].absentEvent) {
		return min(a.grace, maxPusherGrace)
	}
	return a.grace
}

// queueWebhook stores the webhook's id in the table before it queues the webhook. If this node
// dies in between, the next announcer queues it under the same id.
func (a *announcer) queueWebhook(ctx context.Context, key string, t announcedState, fresh bool) error {
	field, name, _ := strings.Cut(key, " ")
	j := job{ID: t.Pending, Time: t.Time, Type: subjects[field].absentEvent}
	if t.Present {
		j.Type = subjects[field].presentEvent
	}
	if a.wants(j.Type) {
		if fresh {
			if err := a.store(ctx, key, t); err != nil {
				return err
			}
		}
		if isPushers(j.Type) {
			j.Data = presenceEvent(j.Type, name)
		} else {
			j.Data, _ = json.Marshal(map[string]string{field: name})
		}
		queued := make(chan error, 1)
		a.enqueue(j, func(err error) { queued <- err })
		if err := <-queued; err != nil {
			return err
		}
	}
	t.Pending = ""
	return a.store(ctx, key, t)
}

func (a *announcer) store(ctx context.Context, key string, t announcedState) error {
	value, keep := []byte(nil), tombstoneTTL
	if t.Present || t.Pending != "" {
		value, _ = json.Marshal(t)
		keep = 0
	}
	_, err := a.bus.Put(ctx, bus.Announced, key, value, keep)
	if err == nil {
		a.setAnnounced(key, t)
	}
	return err
}
