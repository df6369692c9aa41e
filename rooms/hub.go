package rooms

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/poller"
)

// Policy is how one room is kept.
type Policy struct {
	// History stores its messages, if the bus stores any.
	History bool
	// Presence lets members see who is there.
	Presence bool
}

// Options configures [New].
type Options struct {
	// Bus must be open and not started. The hub starts it; the caller closes it.
	Bus *bus.Bus
	// Server runs the clients' connections.
	Server *poller.Server
	// Policy must always give the same answer for a room, and not wait.
	Policy func(room string) Policy
	// MaxData bounds a message's data, MaxQueue what may wait for one client,
	// and MaxRooms the rooms that one client is in.
	MaxData, MaxQueue, MaxRooms int
	// Census keeps the counts that [Hub.Follow] needs.
	Census bool
	// Stored, if set, is told of each message that the store has acknowledged.
	// It must not wait. The publisher gets its answer when it calls done, and an
	// error given to that in place of the cursor.
	Stored func(stored Receipt, done func(error))
	// Removed, if set, is called on every node before [Hub.RemoveMember] acts there.
	Removed func(user, room string)
	// Version is shown in [Node].
	Version string
	Logger  *slog.Logger
}

// Hub is one node's rooms and clients.
//
// Locks are taken in this order, and none is held across I/O: a room's, a
// census room's, then the hub's, a surveyor's or a station's.
type Hub struct {
	opts      Options
	bus       *bus.Bus
	stations  []*station
	surveyors []*surveyor // by shard; none without history
	reads     storeReads
	clients   directory
	bans      banTable
	census    [censuses]*room
	topics    map[string]func(question []byte, reply func([]byte))
	heldBack  map[bool]*flow.Line // the backend's publishes that have to wait, by whether they are stored
	counts    counters
	archived  atomic.Int64 // bytes in all rooms' archives

	occupiedRooms atomic.Int64

	mu     sync.RWMutex
	rooms  map[string]*room
	sorted btree.Map[string, *room] // the same, for paging
	tended map[*room]struct{}       // have a roster or an archive, which expire

	ready, draining atomic.Bool
	drainAsked      chan struct{}
	started         time.Time
	ctx             context.Context // ends with Close
	cancel          context.CancelFunc
	running         sync.WaitGroup
}

// New returns a hub that admits nobody until [Hub.Prepare] has succeeded.
func New(opts Options) *Hub {
	h := &Hub{opts: opts, bus: opts.Bus, rooms: map[string]*room{}, tended: map[*room]struct{}{}, drainAsked: make(chan struct{}, 1), started: time.Now()}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.clients, h.reads, h.bans.stale = newDirectory(), newStoreReads(), make(chan struct{}, 1)
	h.heldBack = map[bool]*flow.Line{false: flow.NewLine(1, maxPublishWait), true: flow.NewLine(1, maxPublishWait)}
	for _, loop := range opts.Server.Loops() {
		h.stations = append(h.stations, newStation(h, loop))
	}
	if h.bus.History().Size > 0 {
		for shard := range bus.Shards {
			s := &surveyor{hub: h, shard: shard, feeds: map[*feed]struct{}{}, requests: flow.NewQueue[surveyRequest]()}
			h.surveyors = append(h.surveyors, s)
			h.running.Go(s.run)
		}
	}
	if opts.Census {
		h.openCensus()
	}
	h.registerTopics()
	h.running.Go(func() { h.reads.serve(h.ctx) })
	h.running.Go(h.tend)
	h.bus.Start(bus.Handler{Missed: h.missed, NodeLeft: h.nodeLeft, Answer: h.answer})
	return h
}

// Prepare waits for the store and reads the bans. Its errors are those of [bus.Bus.Prepare].
func (h *Hub) Prepare(ctx context.Context) error {
	if err := h.bus.Prepare(ctx); err != nil {
		return err
	}
	for err := h.refreshBans(ctx); err != nil; err = h.refreshBans(ctx) {
		if AsError(err).Code != Unavailable || !flow.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
	h.running.Go(h.followBans)
	h.ready.Store(true)
	return nil
}

// Close stops the hub's goroutines. Its clients should have gone by then.
func (h *Hub) Close() {
	h.cancel()
	h.running.Wait()
}

// Policy returns how a room is really kept.
func (h *Hub) Policy(room string) Policy {
	policy := h.opts.Policy(room)
	policy.History = policy.History && h.surveyors != nil
	return policy
}

// acquire returns the named room, which stays in the hub until it is released.
func (h *Hub) acquire(name string) *room {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, found := h.rooms[name]
	if !found {
		r = &room{hub: h, name: name, policy: h.Policy(name), lanes: make([]*lane, len(h.stations))}
		h.rooms[name] = r
		h.sorted.Set(name, r)
	}
	r.references++
	return r
}

func (h *Hub) release(r *room) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.references--; r.references == 0 {
		delete(h.rooms, r.name)
		h.sorted.Delete(r.name)
		delete(h.tended, r)
	}
}

// find returns nil for a room that nobody here has an interest in.
func (h *Hub) find(name string) *room {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.rooms[name]
}

// eachRoom visits rooms in order, from a name on, until visit returns false. It
// holds the hub's lock only in short stretches, and never during a visit.
func (h *Hub) eachRoom(from string, visit func(*room) bool) {
	for stretch := make([]*room, 0, 256); ; stretch = stretch[:0] {
		h.mu.RLock()
		h.sorted.Ascend(from, func(_ string, r *room) bool {
			stretch = append(stretch, r)
			return len(stretch) < cap(stretch)
		})
		h.mu.RUnlock()
		for _, r := range stretch {
			if !visit(r) {
				return
			}
		}
		if len(stretch) < cap(stretch) {
			return
		}
		from = stretch[len(stretch)-1].name + "\x00"
	}
}

// missed repairs what can be repaired, and owns up to the rest.
func (h *Hub) missed() {
	h.eachRoom("", func(r *room) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.feed != nil {
			r.feed.missed()
		}
		if r.roster != nil {
			r.roster.stale = true
		}
		return true
	})
	flow.Signal(h.bans.stale)
}

func (h *Hub) nodeLeft(node bus.NodeID) {
	for _, r := range h.tendedRooms() {
		r.mu.Lock()
		if r.roster != nil {
			r.roster.replace(node, nil)
		}
		r.mu.Unlock()
	}
}

// startTending may be called under r's lock.
func (h *Hub) startTending(r *room) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tended[r] = struct{}{}
}

func (h *Hub) tendedRooms() []*room {
	h.mu.RLock()
	defer h.mu.RUnlock()
	rooms := make([]*room, 0, len(h.tended))
	for r := range h.tended {
		rooms = append(rooms, r)
	}
	return rooms
}

func (h *Hub) tend() {
	for flow.Sleep(h.ctx, time.Second) {
		h.sampleRates()
		for _, r := range h.tendedRooms() {
			r.tend()
		}
	}
}

// clock is monotonic time since the start.
func (h *Hub) clock() time.Duration { return time.Since(h.started) }
