package client

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"
)

// maxStall is how long the connection waits for a room's reader to free half of a full queue.
const maxStall = 100 * time.Millisecond

// Room is a client's membership of a room, from [Client.Join]. It lasts across reconnects.
type Room struct {
	client *Client
	name   string
	opts   JoinOptions

	// The client's mutex guards the rest.

	events  queue
	readers int
	// cursor is that of the last event that was read, and resumeFrom of the last that was queued.
	cursor, resumeFrom string
	// behind says that events are left out. Once the reader has emptied the queue, a join fetches them again.
	behind bool

	// member says that pushes on this connection belong to this Room, and not to an earlier join.
	member     bool
	joinedOnce bool
	// unclaimed marks a room that the backend added, and that Join has not been called for.
	unclaimed bool
	// needsJoin stays set until the join is answered. It is not sent before joinAfter.
	needsJoin    bool
	joinAfter    time.Time
	joinFailures int
	// progress is notified of all that Join waits for.
	progress signal

	truncated    bool
	unread       int
	users, slots mirror
}

// Events gives the room's events in order: every stored message and change once, or else a
// [KindGap]. A loop that stops early loses nothing, and the next one goes on from there.
//
// It ends without an error after [Room.Leave] or [Client.Close]. Otherwise its last
// value is an error: that of ctx, or why the gateway ended the membership or the client.
//
// Up to 1,024 events or 8 MiB wait for the reader. Past that, the room takes no more until they
// have been read, and then resumes as it does after a reconnect. So a slow reader misses only
// volatile messages and a slot's or user's intermediate values, unless it gets a KindGap.
func (r *Room) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r.addReader(1)
		defer r.addReader(-1)
		r.events.read(ctx, &r.client.mu, yield, r.take)
	}
}

func (r *Room) addReader(count int) {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	r.readers += count
}

func (r *Room) take() Event {
	e := r.events.pop()
	if e.Cursor != "" {
		r.cursor = e.Cursor
	}
	if r.behind && r.events.empty() {
		r.needsJoin = true
		r.client.wakeJoins()
	}
	return e
}

// Cursor returns the position up to which [Room.Events] has given events, for
// [JoinOptions.Since]. It is empty in a room without history.
func (r *Room) Cursor() string {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	return r.cursor
}

// Truncated reports that [JoinOptions.Last] gave fewer messages because older ones were dropped, or may have been.
func (r *Room) Truncated() bool {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	return r.truncated
}

// Unread returns how many messages came after [JoinOptions.Unread] at the join, counted up to 1,000.
func (r *Room) Unread() int {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	return r.unread
}

// Members returns who is in the room, sorted by user id. It needs [JoinOptions.Presence],
// and is up to date whether or not the events have been read.
func (r *Room) Members() (members []Member) {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	for _, user := range slices.Sorted(maps.Keys(r.users.current)) {
		members = append(members, memberOf(*r.users.current[user]))
	}
	return members
}

// State returns the event that gave each slot its value. It needs [JoinOptions.State],
// and is up to date whether or not the events have been read.
func (r *Room) State() map[string]Event {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	state := make(map[string]Event, len(r.slots.current))
	for slot, e := range r.slots.current {
		state[slot] = *e
	}
	return state
}

// Leave ends the membership, and drops the events that have not been read. It does not wait for the gateway.
func (r *Room) Leave() {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	r.leave(nil)
}

// leave also covers a join that is under way, since the two are sent in order.
func (r *Room) leave(err error) {
	if c := r.client; !r.events.closed {
		r.finish(err)
		if c.online {
			c.leaving[r.name] = true
			c.wakeJoins()
		}
	}
}

func (r *Room) finish(err error) {
	delete(r.client.rooms, r.name)
	r.member, r.users, r.slots = false, mirror{}, mirror{}
	r.events.close(err)
	r.progress.notify()
}

// makeSpace runs on the connection's reader, and lets go of the mutex while it waits. The wait
// gets a quick reader through a burst. It is short, since replies and other rooms wait too.
func (r *Room) makeSpace() {
	if r.behind || !r.events.full() {
		return
	}
	if r.readers > 0 {
		drained := r.events.drained.wait()
		r.client.mu.Unlock()
		select {
		case <-drained:
		case <-time.After(maxStall):
		}
		r.client.mu.Lock()
	}
	r.behind = !r.events.halfFree()
}

// receive takes a push. It ignores those of unknown kinds.
func (r *Room) receive(e Event) {
	if !r.member {
		return
	}
	switch e.Kind {
	case KindMessage, KindEdited, KindDeleted, KindPurged, KindMark, KindGap:
		r.emit(e)
	case KindOnline, KindOffline, KindStatus:
		r.receivePresence(e)
	case KindState, KindSynced:
		r.receiveState(e)
	case KindLeft:
		r.events.push(e)
		r.finish(ErrForbidden.errorf("the gateway has removed the client from room %q: %s", r.name, e.Reason))
	}
}

func (r *Room) emit(e Event) {
	if r.behind {
		return
	}
	if r.events.push(e); e.Cursor != "" {
		r.resumeFrom = e.Cursor
	}
}
