package load

import "time"

// Traffic is what a crowd publishes.
type Traffic struct {
	// Payload is the size of each message, from 32 bytes to 60 KiB.
	Payload int
	// Rate is messages a second, sent whether or not the server keeps up.
	Rate int
	// Window, in place of Rate, floods the first room, keeping this many
	// messages published but not yet read by every member.
	Window int
	// OneSender has only each room's first member publish. Across nodes, a room
	// without history promises no common order among several.
	OneSender bool
}

// Publish sends n messages from the room's first member, in one write.
func (c *Client) Publish(room *Room, n, size int) { c.publish(room.memberships[0], n, size) }

func (c *Client) publish(from *membership, n, size int) {
	start := now()
	c.frames = c.frames[:0]
	for range n {
		m := c.ledger.record(from, size)
		if c.target.Dialect.noEcho {
			c.ledger.leaveOutSender(m)
		}
		c.request = c.target.Dialect.publish(c.request[:0], from.room.name, m.id, m.data)
		c.frames = from.conn.appendRequest(c.frames, c.request)
	}
	from.conn.sendRequests(c.frames)
	c.busy += now() - start
}

// Expect has the first room await one message that someone else publishes. Its
// data must be Payload(n, size), where n counts the client's messages from zero.
func (c *Client) Expect(size int) { c.ledger.record(c.rooms[0].memberships[0], size) }

// AwaitFirst serves until there is a delivery, however long that takes.
func (c *Client) AwaitFirst() error {
	for before := c.Delivered(); c.Delivered() == before && c.err == nil; {
		c.poll(now() + longestPoll)
	}
	return c.err
}

// roomStride is prime, so it visits every room, in an order that no cache can foresee.
const roomStride = 7919

// Pace publishes at t.Rate for d, but at least once, taking rooms and their
// members in turn.
func (c *Client) Pace(t Traffic, d time.Duration) error {
	due, gap := now(), time.Second/time.Duration(t.Rate)
	for range max(1, d/gap) {
		due += gap
		turn := c.paced
		c.paced++
		memberships := c.rooms[turn*roomStride%len(c.rooms)].memberships
		if t.OneSender {
			memberships = memberships[:1]
		}
		c.publish(memberships[(turn/len(c.rooms)+turn%len(c.rooms))%len(memberships)], 1, t.Payload)
		// Even when late, read: a generator that only writes is a slow reader.
		c.poll(due)
		if err := c.Serve(due - now()); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) flood(t Traffic, d time.Duration) error {
	for end := now() + d; now() < end && c.err == nil; {
		if free := t.Window - len(c.ledger.inFlight); free > 0 {
			c.Publish(c.rooms[0], free, t.Payload)
		}
		c.poll(end)
	}
	return c.err
}

// Outstanding returns how many deliveries are due and have not been made.
func (c *Client) Outstanding() int { return c.ledger.outstanding }

// Delivered returns how many deliveries have been made and checked.
func (c *Client) Delivered() int { return c.ledger.delivered }

// Drain waits until every member has every message.
func (c *Client) Drain() error { return c.await("deliveries", c.Outstanding) }

// Linger listens a little longer, so that a last message sent twice shows.
func (c *Client) Linger() error { return c.Serve(duplicateWindow) }
