package rooms

import (
	"github.com/roomcast/roomcast/internal/bans"
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/presence"
)

type (
	// Policy is how one room is kept.
	Policy = event.Policy
	// Identity is who a client is.
	Identity = event.Identity
	// Arrival is a connection that asks to become a [Client].
	Arrival = hub.Arrival
	// Member is a connection in some dialect.
	Member = hub.Member
	// Sink takes a member's bytes.
	Sink = fanout.Sink
	// Dismissal says why a member has to go, or is not admitted.
	Dismissal = event.Dismissal
	// Cause classifies a Dismissal.
	Cause = event.Cause

	// Event is something that members are told. It never changes.
	Event = event.Event
	// Kind says what an Event tells of.
	Kind = event.Kind
	// Encoder turns events into the bytes that members of one dialect share.
	Encoder = event.Encoder
	// Error is a refusal whose message is fit to show to whoever asked.
	Error = event.Error
	// Code classifies an Error, alike in every protocol.
	Code = event.Code

	// Join is a request to become a member of a room.
	Join = hub.Join
	// Seat answers a Join.
	Seat = hub.Joined
	// Publication is a message to be published.
	Publication = hub.Publication
	// Result is what became of one publication of a batch.
	Result = hub.Result
	// Receipt is given to [Options.Stored].
	Receipt = hub.Receipt
	// HistoryQuery asks for the page of messages nearest to a cursor, or else the newest.
	HistoryQuery = history.Query
	// HistoryPage answers a HistoryQuery.
	HistoryPage = history.Page
	// PresenceQuery asks for a page of a room's users, in the order of their ids.
	PresenceQuery = presence.Query
	// PresencePage answers a PresenceQuery.
	PresencePage = presence.Page
	// Present is a user in a room.
	Present = presence.Present
	// Census is a cluster-wide set of names, for [Hub.Follow].
	Census = presence.Set

	// Page is part of a list.
	Page[T any] = event.Page[T]
	// Outcome is what an action did across the cluster.
	Outcome = control.Outcome
	// Ban keeps a user out of a room, or out of the gateway.
	Ban = bans.Ban
	// RoomQuery selects occupied rooms, in the order of their names.
	RoomQuery = control.RoomQuery
	// Occupancy counts who is in a room.
	Occupancy = control.Occupancy
	// ConnectionQuery selects connections, in the order of their ids.
	ConnectionQuery = control.ConnectionQuery
	// Connection describes a client.
	Connection = hub.Connection
	// Node describes a node.
	Node = control.Node
	// Stats is a reading of one node.
	Stats = hub.Stats
)

// The kinds of event.
const (
	Message, Mark, Gap, Direct = event.Message, event.Mark, event.Gap, event.Direct
	Online, Offline            = event.Online, event.Offline
	Joined, Left               = event.Joined, event.Left
)

// The causes of a dismissal.
const (
	Starting, Draining      = event.Starting, event.Draining
	Banned, Kicked, Revoked = event.Banned, event.Kicked, event.Revoked
)

// The codes of errors. Unavailable leaves the outcome unknown.
const (
	BadRequest, NotFound, TooLarge = event.BadRequest, event.NotFound, event.TooLarge
	Unauthorized, Forbidden        = event.Unauthorized, event.Forbidden
	RateLimited, LimitReached      = event.RateLimited, event.LimitReached
	Unavailable, Internal          = event.Unavailable, event.Internal
)

// The sets of names. ConnectedUsers leaves out the anonymous, and Candidates holds
// whatever is given to [Hub.Stand].
const ConnectedUsers, OccupiedRooms, Candidates = presence.ConnectedUsers, presence.OccupiedRooms, presence.Candidates

// AsError gives any error from this package its code.
func AsError(err error) *Error { return event.AsError(err) }
