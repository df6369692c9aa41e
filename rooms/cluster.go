package rooms

import (
	"context"
	"time"
)

// Nodes lists the cluster's nodes in the order of their names.
func (h *Hub) Nodes(ctx context.Context, after string, limit int) Page[Node] {
	return h.cluster().Nodes(ctx, after, limit)
}

// Rooms lists the cluster's rooms that have members.
func (h *Hub) Rooms(ctx context.Context, q RoomQuery) Page[Occupancy] {
	return h.cluster().Rooms(ctx, q)
}

// Connections lists the cluster's clients.
func (h *Hub) Connections(ctx context.Context, q ConnectionQuery) (page Page[Connection], err error) {
	return h.cluster().Connections(ctx, q)
}

// SendDirect gives a [Direct] event to all of a user's connections. It is not stored.
func (h *Hub) SendDirect(ctx context.Context, user string, data []byte) (Outcome, error) {
	return h.cluster().SendDirect(ctx, user, data)
}

// Kick closes one connection, if it is there.
func (h *Hub) Kick(ctx context.Context, id string) Outcome { return h.cluster().Kick(ctx, id) }

// KickUser closes all of a user's connections.
func (h *Hub) KickUser(ctx context.Context, user string) (Outcome, error) {
	return h.cluster().KickUser(ctx, user)
}

// AddMember puts a user's connections into a room, whatever their rights, until
// they end or leave. It does not get past a ban.
func (h *Hub) AddMember(ctx context.Context, room, user string) (Outcome, error) {
	return h.cluster().AddMember(ctx, room, user)
}

// RemoveMember takes a user's connections out of a room. They may join again.
func (h *Hub) RemoveMember(ctx context.Context, room, user string) (Outcome, error) {
	return h.cluster().RemoveMember(ctx, room, user)
}

// Ban stores a ban, which replaces an earlier one, and returns once every node
// has enforced it but those that it names. They do when they next reach the store.
func (h *Hub) Ban(ctx context.Context, ban Ban) (missing []string, err error) {
	return h.cluster().Ban(ctx, ban)
}

// Unban lifts a ban, if there is one.
func (h *Hub) Unban(ctx context.Context, user, room string) (missing []string, err error) {
	return h.cluster().Unban(ctx, user, room)
}

// Bans lists those that hold, in the order of user and room.
func (h *Hub) Bans(after string, limit int) (Page[Ban], error) {
	return h.cluster().Bans(after, limit)
}

// Revoke kicks a user, and refuses the tokens issued until now. They tell their
// time in whole seconds, so it returns once this second is over, and a token
// made afterwards works.
func (h *Hub) Revoke(ctx context.Context, user string) (Outcome, error) {
	return h.cluster().Revoke(ctx, user)
}

// Unrevoke undoes Revoke.
func (h *Hub) Unrevoke(ctx context.Context, user string) (missing []string, err error) {
	return h.cluster().Unrevoke(ctx, user)
}

// Drain refuses new clients for good, and dismisses the present ones evenly
// over at most a given time, so that they do not all arrive elsewhere at once.
func (h *Hub) Drain(ctx context.Context, over time.Duration) { h.cluster().Drain(ctx, over) }

// DrainAsked receives when some node's [Hub.AskToDrain] names this one. The hub
// already refuses new clients by then; calling Drain is up to the receiver.
func (h *Hub) DrainAsked() <-chan struct{} { return h.cluster().DrainAsked() }

// AskToDrain returns once the named node has begun.
func (h *Hub) AskToDrain(ctx context.Context, node string) error {
	return h.cluster().AskToDrain(ctx, node)
}

// RefreshBans has every node read and enforce the stored bans now, as they do
// by themselves every few seconds. It names those that did not.
func (h *Hub) RefreshBans(ctx context.Context) (missing []string) {
	return h.local().Bans.RefreshEverywhere(ctx)
}
