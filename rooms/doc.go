// Package rooms owns membership, fan-out, order, resume, presence and
// moderation. It knows neither NATS subjects nor how a member's bytes are
// encoded, and leaves rights to its caller.
//
// A [Client] belongs to its connection's loop: its methods are called there, and
// call back there. A [Hub]'s methods are for any goroutine, but those that take
// a context wait, and so are not for loops.
//
// A message passes through four things. The room puts it in order, under its
// lock, and hands it to a lane for each loop that has members. That loop's
// station takes all that its lanes have gathered once per turn, and gives the
// same bytes to every seat. A seat that lacks stored messages, after a resume
// or a loss on the bus, leaves the live stream and replays them from the room's
// archive until it has caught up with its lane.
package rooms
