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
	// settleTime is the least grace at the start of a term, when this node may
	// not yet have heard from all the others.
	settleTime    = 5 * time.Second
	maxAnnouncing = 64
	// forgottenKeep is how long the table shows that a key was deleted.
	forgottenKeep = time.Minute
)

// subject is users or rooms. Its field names one in a webhook, and starts its
// key in the table bus.Announced.
type subject struct {
	census      presence.Set
	comes, goes string
}

var subjects = map[string]subject{
	"user": {presence.ConnectedUsers, userOnline, userOffline},
	"room": {presence.OccupiedRooms, roomOccupied, roomVacated},
}

// told is what the backend has been told of a user or room. It is a value of the
// table, and so a stored format. Because it outlives the announcer, the next
// one can tell of users whose node was killed.
type told struct {
	Present bool  `json:"present"`
	Time    int64 `json:"time"`
	// Pending is the webhook's id until it is known to be in the queue.
	Pending string `json:"pending,omitempty"`
}

// sighting is what the census shows of a user or room.
type sighting struct {
	present bool
	// unannounced makes a visit count that is over before it is looked at.
	unannounced bool
	leftAt      time.Time
}

// announcer works off the difference between the census and the table.
type announcer struct {
	*Webhooks
	grace    time.Duration
	settleAt time.Time
	read     bus.Position

	mu        sync.Mutex
	told      map[string]told
	sightings map[string]sighting
	unsettled map[string]struct{}
}

// announce serves one term. Any failure ends it, and the next starts afresh from the table.
func (w *Webhooks) announce(ctx context.Context, tracker *presence.Tracker, grace time.Duration, elected func() bool) error {
	a := &announcer{
		Webhooks: w, grace: grace, settleAt: time.Now().Add(max(grace, settleTime)),
		told: map[string]told{}, sightings: map[string]sighting{}, unsettled: map[string]struct{}{},
	}
	for field, s := range subjects {
		if !w.wants(s.comes, s.goes) {
			continue
		}
		stop, err := tracker.Follow(ctx, s.census, func(name string, present bool) { a.observe(field+" "+name, present) })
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
		if err := a.settleAll(ctx); err != nil || !flow.Sleep(ctx, announceInterval) {
			return err
		}
	}
	return nil
}

func (a *announcer) observe(key string, present bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sightings[key] = sighting{present, present || a.sightings[key].unannounced, time.Now()}
	a.unsettled[key] = struct{}{}
}

func (a *announcer) reread(ctx context.Context) (err error) {
	restart := func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		for key := range a.told {
			a.unsettled[key] = struct{}{}
		}
		clear(a.told)
	}
	a.read, err = a.bus.Changes(ctx, bus.Announced, a.read, restart, func(e bus.Entry) {
		var t told
		_ = json.Unmarshal(e.Value, &t) // a deleted key has no value
		a.note(e.Key, t)
	})
	return err
}

func (a *announcer) note(key string, t told) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.told[key] = t; !t.Present && t.Pending == "" {
		delete(a.told, key)
	}
	a.unsettled[key] = struct{}{}
}

func (a *announcer) settleAll(ctx context.Context) error {
	a.mu.Lock()
	keys := maps.Clone(a.unsettled)
	a.mu.Unlock()
	steps, ctx := errgroup.WithContext(ctx)
	steps.SetLimit(maxAnnouncing)
	for key := range keys {
		if next, fresh, due := a.decide(key); due && ctx.Err() == nil {
			steps.Go(func() error { return a.tell(ctx, key, next, fresh) })
		}
	}
	return steps.Wait()
}

// decide returns what to tell of a key, and whether the table has yet to hear of it.
func (a *announcer) decide(key string) (next told, fresh, due bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, s, now := a.told[key], a.sightings[key], time.Now()
	if t.Pending != "" {
		return t, false, true
	}
	next = told{Present: !t.Present, Time: max(now.UnixMilli(), t.Time+1)}
	switch {
	case !t.Present && (s.present || s.unannounced):
	case t.Present && !s.present:
		if now.Before(a.settleAt) && s.leftAt.IsZero() || now.Before(s.leftAt.Add(a.grace)) {
			return next, false, false
		}
		delete(a.sightings, key)
	case s.present:
		delete(a.unsettled, key)
		return next, false, false
	default:
		delete(a.unsettled, key)
		delete(a.sightings, key)
		return next, false, false
	}
	if s.unannounced = false; next.Present {
		a.sightings[key] = s
	}
	next.Pending = "msg_" + rand.Text()
	return next, true, true
}

// tell notes the webhook's id before it queues it, so that whoever finds it half
// done finishes it under the same id.
func (a *announcer) tell(ctx context.Context, key string, t told, fresh bool) error {
	field, name, _ := strings.Cut(key, " ")
	j := job{ID: t.Pending, Time: t.Time, Type: subjects[field].goes}
	if t.Present {
		j.Type = subjects[field].comes
	}
	if a.wants(j.Type) {
		if fresh {
			if err := a.store(ctx, key, t); err != nil {
				return err
			}
		}
		j.Data, _ = json.Marshal(map[string]string{field: name})
		queued := make(chan error, 1)
		a.enqueue(j, func(err error) { queued <- err })
		if err := <-queued; err != nil {
			return err
		}
	}
	t.Pending = ""
	return a.store(ctx, key, t)
}

func (a *announcer) store(ctx context.Context, key string, t told) error {
	value, keep := []byte(nil), forgottenKeep
	if t.Present || t.Pending != "" {
		value, _ = json.Marshal(t)
		keep = 0
	}
	_, err := a.bus.Put(ctx, bus.Announced, key, value, keep)
	if err == nil {
		a.note(key, t)
	}
	return err
}
