// Package rooms is a node's rooms and clients: membership, fan-out, order, resume,
// presence and moderation. It knows neither NATS subjects nor how a member's bytes
// are encoded, and leaves rights to its caller.
//
// A [Client] belongs to its connection's loop: its methods are called there, and
// call back there. A [Hub]'s methods are for any goroutine, but those that take
// a context wait, and so are not for loops.
//
// This is the public face of internal/hub and internal/control, where the code is.
package rooms
