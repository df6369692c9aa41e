// Package hub owns one node's rooms, clients and memberships. It joins the parts
// that do the work (fanout, history, state, presence and bans), which do not know each
// other. It leaves rights and encodings to its caller.
//
// A [Client] belongs to its connection's loop: its methods are called there, and
// call back there. A [Hub]'s methods are for any goroutine, but those that take
// a context wait, and so are not for loops.
package hub

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/bans"
	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/confirm"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/state"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/poller"
)

// Options has the meanings of rooms.Options.
type Options struct {
	Bus                         *bus.Bus
	Server                      *poller.Server
	Policy                      func(room string) event.Policy
	MaxData, MaxQueue, MaxRooms int
	// Rules is equal on nodes whose Policy gives history to the same rooms.
	Rules string
	// Retention and LongestTTL are those of a [store.Follower].
	Retention  func(room string) store.Limits
	LongestTTL func() time.Duration
	// StateTTL, if set, returns how long a room's slots keep a value, or zero for no limit.
	StateTTL      func(room string) time.Duration
	StateMaxBytes int64
	// ShowsStatus says whether a room shows its users' statuses. If it is nil, none does.
	ShowsStatus func(room string) bool
	// KeepSets keeps what [presence.Tracker.Follow] needs.
	KeepSets bool
	Stored   func(stored Receipt, done func(error))
	// Changed, if set, is Stored for a client's edit or delete.
	Changed func(change *event.Event, user string, done func(error))
	// Redact must be set if the job queue holds the text of messages.
	Redact history.Redactor
	// Unconfirmed, if set, lets the backend ask for confirmations.
	Unconfirmed confirm.Report
	Logger      *slog.Logger
}

// Hub is one node's rooms and clients.
type Hub struct {
	Cluster  *cluster.Cluster
	Presence *presence.Tracker
	Bans     *bans.Table

	opts    Options
	bus     *bus.Bus
	history *history.History // nil if the bus stores nothing
	state   *state.State
	feeds   stateFeeds
	queues  []*fanout.LoopQueue // by loop
	rooms   roomTable
	clients directory
	pace    cluster.Call[[]string, bool]
	counts  counters

	eraseVolatile cluster.Call[string, bool] // takes a user

	statuses statusTable

	confirmations *confirm.Tracker // nil if the node takes none

	// The backend's publishes that have to wait: for the bus, by whether they are stored, or for a loop.
	heldBack    map[bool]*flow.Line
	heldForLoop map[*flow.Gate]*flow.Line
	// pausedForStore has, for each loop, the clients that wait for the store to catch up.
	pausedForStore []*flow.RoundRobin

	// See [Hub.ChangePolicy].
	rules      atomic.Pointer[string]
	nextPolicy atomic.Pointer[func(room string) event.Policy] // nil unless a change is under way

	ready, draining atomic.Bool
	ctx             context.Context // ends with Close
	cancel          context.CancelFunc
	running         sync.WaitGroup
	following       sync.Once
}

// New returns a hub that needs [Hub.Start], once all topics are registered with
// its Cluster, and admits nobody until [Hub.Prepare] has succeeded.
func New(opts Options) *Hub {
	h := &Hub{opts: opts, bus: opts.Bus, clients: newDirectory()}
	h.rules.Store(&opts.Rules)
	h.counts.sampledAt = time.Now()
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.heldBack = map[bool]*flow.Line{false: flow.NewLine(1, maxPublishWait), true: flow.NewLine(1, maxPublishWait)}
	h.heldForLoop = map[*flow.Gate]*flow.Line{}
	for _, loop := range opts.Server.Loops() {
		q := fanout.NewLoopQueue(loop.Post, opts.MaxQueue, opts.Logger)
		h.queues, h.heldForLoop[q.Gate()] = append(h.queues, q), flow.NewLine(1, maxPublishWait)
		h.pausedForStore = append(h.pausedForStore, &flow.RoundRobin{Gate: store.Of(h.bus).Writes(), Post: loop.Post, Quantum: publishQuantum})
	}
	h.state = h.newState()
	h.feeds.init(len(h.queues))
	h.statuses = make(statusTable, len(h.queues))
	h.Cluster = cluster.New(h.ctx, h.bus)
	h.Presence = presence.New(h.bus, h.Cluster, opts.KeepSets)
	h.Bans = bans.New(store.Of(h.bus), h.Cluster, h.enforceBan)
	h.pace = cluster.Register(h.Cluster, "pace", cluster.Wait+pacePatience, h.awaitMembers)
	h.eraseVolatile = cluster.Register(h.Cluster, "erase-volatile", cluster.Wait, h.eraseVolatileHere)
	if h.bus.History().Size > 0 {
		h.history = history.New(store.Of(h.bus), opts.Logger)
		h.history.RedactJobsWith(opts.Redact)
		store.Of(h.bus).Follow(store.Follower{
			Stored: h.history.Receive, Unstored: h.receiveUnstored,
			KeepsHistory: func(room string) bool { return h.Policy(room).History }, Rules: func() string { return *h.rules.Load() },
			Retention: opts.Retention, LongestTTL: opts.LongestTTL,
		})
	}
	h.trackConfirmations()
	return h
}

// Start starts the bus and the hub's goroutines.
func (h *Hub) Start() {
	h.running.Go(func() {
		for flow.Sleep(h.ctx, time.Second) {
			h.sampleRates()
			h.Presence.Maintain()
		}
	})
	h.bus.Start(bus.Handler{Missed: h.missed, NodeLeft: h.Presence.NodeLeft, Answer: h.Cluster.Answer})
}

// Prepare waits for the store and reads the bans. Its errors are those of [bus.Bus.Prepare].
func (h *Hub) Prepare(ctx context.Context) error {
	if err := h.bus.Prepare(ctx); err != nil {
		return err
	}
	if h.history != nil {
		h.following.Do(func() { h.running.Go(func() { h.history.Run(h.ctx) }) })
		if err := h.history.AwaitReady(ctx); err != nil {
			return err
		}
	}
	for err := h.Bans.Refresh(ctx); err != nil; err = h.Bans.Refresh(ctx) {
		if event.AsError(err).Code != event.Unavailable || !flow.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
	h.running.Go(func() { h.Bans.Follow(h.ctx) })
	if h.confirmations != nil {
		h.running.Go(func() { h.confirmations.Run(h.ctx) })
	}
	h.running.Go(func() { h.state.Run(h.ctx) })
	h.ready.Store(true)
	return nil
}

// Close stops the hub's goroutines. Its clients should have gone by then.
func (h *Hub) Close() {
	h.cancel()
	h.running.Wait()
}

// Policy returns how a room is really kept.
func (h *Hub) Policy(room string) event.Policy {
	policy := h.opts.Policy(room)
	policy.History = policy.History && h.history != nil
	return policy
}

// CheckReady refuses work that needs the store before the hub is prepared.
func (h *Hub) CheckReady() error {
	if !h.ready.Load() {
		return event.Unavailable.Errorf("%s", starting.Reason)
	}
	return nil
}

// missed is called when the bus may have lost something. Stored messages are
// repaired, and the members of other rooms are told of a gap.
func (h *Hub) missed() {
	h.rooms.each(func(r *room) {
		if r.subscribed && !h.Policy(r.name()).History {
			r.members.Emit(event.Update{Route: event.ToAll, Event: &event.Event{Kind: event.Gap, Room: r.name()}})
		}
	})
	if h.history != nil {
		h.history.Missed()
	}
	h.Presence.Missed()
	h.Bans.Missed()
}
