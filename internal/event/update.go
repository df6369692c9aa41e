package event

// Position is how far a room's stored messages go: a sequence number in the
// room's stream. Sequence numbers compare only within one epoch, which changes
// whenever they might be reused.
type Position struct {
	Epoch, Seq uint64
}

// Update is one step in a room's order, on its way to the members.
type Update struct {
	Route Route
	// Event is nil for [Advance] and [Skip].
	Event *Event
	// Position is where the room's history stands afterwards. Only the routes for
	// which [Route.Stored] is true have one.
	Position Position
}

// Route says who is told of an [Update].
type Route uint8

// The routes.
const (
	// ToAll is for a message that is not stored.
	ToAll Route = iota
	// Volatile leaves out the members that are not keeping up.
	Volatile
	// ToWatchers is for the members that asked for presence.
	ToWatchers
	// ToLive is for a stored event. Members that are replaying get it from their replay.
	ToLive
	// Advance tells nobody: the room has nothing new up to the position.
	Advance
	// Skip passes over stored events, which every member then replays.
	Skip
	// Restart ends all replays, since the history has been replaced, and tells every member.
	Restart
	// Conflated is for a change of a slot, which a member that is behind may leave for a newer one.
	// Its position counts the room's changes.
	Conflated
)

// Stored reports whether updates on this route move the room's position.
func (r Route) Stored() bool { return r >= ToLive }
