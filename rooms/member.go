package rooms

import "github.com/roomcast/roomcast/poller"

// Arrival is a connection that asks to become a [Client]. Every field is required.
type Arrival struct {
	Who    Identity
	Conn   *poller.Conn
	Member Member
	// Encoder makes the bytes that Sink is given.
	Encoder *Encoder
	Sink    Sink
}

// Member is a connection in some dialect. Its methods are called on its loop,
// and must not call back into its [Client] before they return.
type Member interface {
	// Dismiss asks it to close.
	Dismiss(Dismissal)
	// Address says where the peer is, for listings.
	Address() string
}

// Sink takes a member's bytes, under the same rules as a [Member]'s methods. It
// is apart from that so that a fan-out can go straight to the socket's queue.
type Sink interface {
	// Deliver queues what the Encoder made of one or more events. Other members
	// share the bytes, which are retained and must not change.
	Deliver(encoded []byte)
	// Stalled reports whether the socket has refused some of what is queued.
	Stalled() bool
}

// Cause is why a member has to go.
type Cause uint8

// The causes.
const (
	// Starting and Draining mean that this node takes no clients just now.
	Starting Cause = iota + 1
	Draining
	Banned
	Kicked
	// Revoked refuses a token. Clients that are connected with it are Kicked.
	Revoked
)

// Dismissal is also the error with which a member is not admitted.
type Dismissal struct {
	Cause  Cause
	Reason string
}

func (d Dismissal) Error() string { return d.Reason }

// Identity is who a client is.
type Identity struct {
	User string
	// Info is compact JSON that is shown in presence, or empty.
	Info string
	// IssuedAt is when its token was made, in Unix seconds; zero if that is unknown.
	IssuedAt int64
}
