package rooms

import (
	"github.com/roomcast/roomcast/internal/hub"
)

// Client is a signed-in connection. Any goroutine may call ID and User.
type Client hub.Client

func (c *Client) inner() *hub.Client { return (*hub.Client)(c) }

// ID is unique in the cluster. Those of one node sort in the order of arrival.
func (c *Client) ID() string { return c.inner().ID() }

// User returns the client's user id.
func (c *Client) User() string { return c.inner().User() }

// Renew takes a new token of the same user. Its error is a [Dismissal]. Presence
// keeps the info that it first showed.
func (c *Client) Renew(who Identity) error { return c.inner().Renew(who) }

// Rooms returns those that the client joined by its own right, in order.
func (c *Client) Rooms() (rooms []string) { return c.inner().Rooms() }

// Join calls done, perhaps before it returns, once all that is published in the
// room from then on will be delivered. Any replay follows done. For a client that
// is in the room already, Presence is set anew, and Since or Last replay again.
func (c *Client) Join(request Join, done func(Seat, error)) { c.inner().Join(request, done) }

// Leave does nothing if the client is not in the room.
func (c *Client) Leave(room string) { c.inner().Leave(room) }

// Remove is Leave by the server's will, of which the member is told. It reports
// whether the client was in the room.
func (c *Client) Remove(room, reason string) bool { return c.inner().Remove(room, reason) }

// Publish calls done, perhaps before it returns, once the message is stored, or
// else once the bus has it. p must have passed [Hub.Check]. If the bus or a loop
// is then behind, the client's connection is paused until it has caught up.
func (c *Client) Publish(p Publication, done func(cursor string, err error)) {
	c.inner().Publish(p, done)
}

// History calls done, perhaps before it returns. q must have passed its Check. A
// room without history has an empty one.
func (c *Client) History(q HistoryQuery, done func(HistoryPage, error)) { c.inner().History(q, done) }

// Presence calls done, perhaps before it returns, with an answer that reflects
// every join and leave that any node had answered before the call.
func (c *Client) Presence(q PresenceQuery, done func(PresencePage, error)) {
	c.inner().Present(q, done)
}

// Flush delivers at once what is waiting for the client's loop, so that a reply
// sent next follows the messages that were published before it. A loop that is
// more than a turn behind delivers only this turn's share.
func (c *Client) Flush() { c.inner().Flush() }

// Close leaves all rooms.
func (c *Client) Close() { c.inner().Close() }
