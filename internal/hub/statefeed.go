package hub

import (
	"slices"
	"sync"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/state"
)

// The members that asked for a room's state are a fanout.Room of their own, so that other
// rooms, members and connections keep nothing for it.

// maxChunkBytes is what a client that is behind is sent of state before it has to have read it.
const maxChunkBytes = 32 << 10

// stateFeeds has the rooms whose state a member here has asked for.
type stateFeeds struct {
	mu     sync.Mutex
	byRoom map[string]*stateFeed
	// byClient has a map for each loop, which that loop owns.
	byClient []map[*Client]*clientState
}

func (f *stateFeeds) init(loops int) {
	f.byRoom = map[string]*stateFeed{}
	for range loops {
		f.byClient = append(f.byClient, map[*Client]*clientState{})
	}
}

type stateFeed struct {
	state.Feed
	members fanout.Room
	users   int // guarded by stateFeeds.mu
}

// clientState is a client's share in the state of all its rooms.
type clientState struct {
	byRoom map[string]*stateMember
	behind []*stateMember // take turns, so that a busy room keeps no other waiting
}

// stateMember is one client that gets one room's state. It belongs to the client's loop.
type stateMember struct {
	fanout.Member
	client *Client
	feed   *stateFeed
	cursor *state.Cursor
}

func (h *Hub) openFeed(room string) *stateFeed {
	h.feeds.mu.Lock()
	defer h.feeds.mu.Unlock()
	feed := h.feeds.byRoom[room]
	if feed == nil {
		feed = &stateFeed{members: fanout.Room{Name: room}}
		feed.Feed, h.feeds.byRoom[room] = h.state.Open(room, feed.members.Emit), feed
	}
	feed.users++
	return feed
}

func (h *Hub) closeFeed(feed *stateFeed) {
	h.feeds.mu.Lock()
	defer h.feeds.mu.Unlock()
	if feed.users--; feed.users == 0 {
		delete(h.feeds.byRoom, feed.members.Name)
		feed.Close()
	}
}

// loadState waits until the node has the room's values. The join keeps them here until it finishes.
func (j *joining) loadState() bool {
	if !j.State {
		return true
	}
	h := j.member.client.hub
	j.feed = h.openFeed(j.Room)
	h.state.WhenCurrent(j.Room, j.resume)
	return false
}

func (c *Client) states() map[*Client]*clientState {
	return c.hub.feeds.byClient[c.conn.Loop().Index()]
}

// startState has a room's values sent from the first on, by the next sendState.
// The client must not be getting them already.
func (c *Client) startState(room string) {
	if !c.getsState {
		c.getsState, c.states()[c] = true, &clientState{byRoom: map[string]*stateMember{}}
	}
	m, all := &stateMember{client: c, feed: c.hub.openFeed(room)}, c.states()[c]
	m.Add(&m.feed.members, c.queue(), c.output, m)
	m.SetState(fanout.Live)
	m.cursor = m.feed.Start()
	all.byRoom[room], all.behind = m, append(all.behind, m)
}

// stopState does nothing if the client does not get the room's state.
func (c *Client) stopState(room string) {
	if !c.getsState {
		return
	}
	all := c.states()[c]
	m := all.byRoom[room]
	if m == nil {
		return
	}
	m.cursor.Close()
	m.Remove()
	c.hub.closeFeed(m.feed)
	all.behind = slices.DeleteFunc(all.behind, func(other *stateMember) bool { return other == m })
	if delete(all.byRoom, room); len(all.byRoom) == 0 {
		delete(c.states(), c)
		c.getsState = false
	}
}

// sendState gives the client some of the values that it lacks, and goes on when it has read them.
func (c *Client) sendState() {
	if !c.getsState {
		return
	}
	all, chunkBytes := c.states()[c], min(maxChunkBytes, c.hub.opts.MaxQueue/16)
	// An empty chunk counts too, so that a room which keeps changing cannot hold the loop.
	for turns := 2 * len(all.behind); len(all.behind) > 0; turns-- {
		if turns == 0 || c.conn.Stalled() || c.conn.Buffered() >= chunkBytes {
			c.replaysWait = true
			c.awaitSpace()
			return
		}
		m := all.behind[0]
		all.behind[0], all.behind = nil, all.behind[1:]
		chunk, synced := m.cursor.Next(chunkBytes)
		if chunk.Len() > 0 {
			c.queue().SendValues(c.output, chunk.Encode(c.output.Encoder), chunk.Len())
		}
		if synced {
			c.Tell(&event.Event{Kind: event.Synced, Room: m.feed.members.Name})
		}
		if _, live := m.cursor.Live(); !live {
			all.behind = append(all.behind, m)
		}
	}
}

// Offer, Buffered, FellBehind, Overrun and Abort make a stateMember a fanout.Conflater.

// Offer keeps state to an eighth of the client's queue, well below where a batch would wait for it.
func (m *stateMember) Offer(after uint64, run *event.Batch) {
	c, last := m.client, after+uint64(len(run.Events))
	position, live := m.cursor.Live()
	if !live || position >= last {
		return
	}
	if position > after { // it caught up from the room's values, which were ahead of its loop
		run = &event.Batch{Events: run.Events[position-after:]}
	}
	encoded, queued := run.Encode(c.output.Encoder), c.conn.Buffered()
	if position < after || c.conn.Stalled() || queued > 0 && queued+len(encoded) > c.hub.opts.MaxQueue/8 {
		m.fallBehind()
		return
	}
	c.queue().SendValues(c.output, encoded, len(run.Events))
	m.cursor.Advance(last)
}

func (m *stateMember) fallBehind() {
	m.cursor.FallBehind()
	all := m.client.states()[m.client]
	all.behind = append(all.behind, m)
	m.client.sendState()
}

func (m *stateMember) Buffered() int { return m.client.conn.Buffered() }

// FellBehind is called when the loop has dropped changes.
func (m *stateMember) FellBehind(uint64) {
	m.SetState(fanout.Live)
	if _, live := m.cursor.Live(); live {
		m.fallBehind()
	}
}

func (m *stateMember) Overrun() {}

func (m *stateMember) Abort() { m.client.conn.Close(0) }
