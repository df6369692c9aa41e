package rooms

import (
	"context"
	"log/slog"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/poller"
)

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
type Hub control.Control

// New returns a hub that admits nobody until [Hub.Prepare] has succeeded.
func New(opts Options) *Hub {
	h := hub.New(hub.Options{
		Bus: opts.Bus, Server: opts.Server, Policy: opts.Policy, KeepSets: opts.Census, Stored: opts.Stored,
		MaxData: opts.MaxData, MaxQueue: opts.MaxQueue, MaxRooms: opts.MaxRooms, Logger: opts.Logger,
	})
	c := control.New(h, control.Options{Bus: opts.Bus, Server: opts.Server, Removed: opts.Removed, Version: opts.Version})
	h.Start()
	return (*Hub)(c)
}

func (h *Hub) cluster() *control.Control { return (*control.Control)(h) }

func (h *Hub) local() *hub.Hub { return h.cluster().Hub() }

// Connect admits a member, on its loop. Its error is a [Dismissal]. The client
// uses the connection's WhenDrained, and must be closed when the connection is.
func (h *Hub) Connect(a Arrival) (*Client, error) {
	c, err := h.local().Connect(a)
	return (*Client)(c), err
}

// Prepare waits for the store and reads the bans. Its errors are those of [bus.Bus.Prepare].
func (h *Hub) Prepare(ctx context.Context) error { return h.local().Prepare(ctx) }

// Close stops the hub's goroutines. Its clients should have gone by then.
func (h *Hub) Close() { h.local().Close() }

// Policy returns how a room is really kept.
func (h *Hub) Policy(room string) Policy { return h.local().Policy(room) }

// Admitting returns a [Dismissal] while the hub takes no new clients.
func (h *Hub) Admitting() error { return h.local().Admitting() }

// Check says what is wrong with a publication's form.
func (h *Hub) Check(p Publication) error { return h.local().Check(p) }

// Publish is [Client.Publish] for the backend, and checks p itself. If ctx ends
// first, the outcome is unknown.
func (h *Hub) Publish(ctx context.Context, p Publication) (cursor string, err error) {
	return h.local().Publish(ctx, p)
}

// PublishAll publishes in order. After each quarter of a client's queue it
// waits until the members that are reading have taken what they were sent, on
// every node, so that a batch does not by itself make one too slow.
func (h *Hub) PublishAll(ctx context.Context, batch []Publication) []Result {
	return h.local().PublishAll(ctx, batch)
}

// History is [Client.History] for the backend.
func (h *Hub) History(ctx context.Context, q HistoryQuery) (HistoryPage, error) {
	return h.local().History(ctx, q)
}

// Purge deletes a room's history. Cursors from before it no longer resume.
func (h *Hub) Purge(ctx context.Context, room string) error { return h.local().Purge(ctx, room) }

// Stats involves no loop, so it answers when one is stuck.
func (h *Hub) Stats() Stats { return h.local().Stats() }

// Presence is [Client.Presence] for the backend, from which no policy hides it.
func (h *Hub) Presence(ctx context.Context, q PresenceQuery) (PresencePage, error) {
	return h.local().Present(ctx, q)
}

// Stand puts a name among the [Candidates] for as long as this node lives.
func (h *Hub) Stand(name string) { h.local().Presence.AddCandidate(name) }

// Follow tells observe of every name in a census, returns, and goes on telling
// it of changes until stop is called. observe runs under a lock that loops need,
// and must do no more than take a note. A census has one follower at a time, and
// needs [Options.Census].
func (h *Hub) Follow(ctx context.Context, census Census, observe func(name string, present bool)) (stop func(), err error) {
	return h.local().Presence.Follow(ctx, census, observe)
}
