package hub

import (
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/history"
)

// maxPreparing is how many joins of one batch may wait for the store or the bus at a time.
const maxPreparing = 64

// JoinItem is one join of a [JoinBatch].
type JoinItem struct {
	Join
	// CountUnread asks how many messages history has after the cursor UnreadAfter.
	CountUnread bool
	UnreadAfter string
}

// JoinResult answers a [JoinItem].
type JoinResult struct {
	Joined
	// Unread counts up to where live delivery starts, so that no message is both
	// counted and sent live, and none is neither.
	Unread int
	Err    error
}

// JoinBatch is joins that share one answer. Each is prepared by itself, and then all are
// admitted in one step of the client's loop, so that no event of theirs precedes the answer.
type JoinBatch struct {
	client  *Client
	done    func([]JoinResult)
	results []JoinResult
	joins   []*batchedJoin // nil where an item has no membership

	undecided int            // items that have been neither refused nor prepared
	waiting   []*batchedJoin // for their turn to be prepared
	preparing int
	advancing bool // advance is on the stack
}

type batchedJoin struct {
	joining
	item   JoinItem
	result *JoinResult
	unread history.Unread
}

// JoinMany calls done once each of count items has been given to Start or Refuse, and has
// finished. That must happen even if the client closes. Any replays follow done.
func (c *Client) JoinMany(count int, done func([]JoinResult)) *JoinBatch {
	b := &JoinBatch{client: c, done: done, results: make([]JoinResult, count), joins: make([]*batchedJoin, count), undecided: count}
	b.advance()
	return b
}

// Refuse makes err the result of an item.
func (b *JoinBatch) Refuse(index int, err error) {
	b.results[index].Err = err
	b.undecided--
	b.advance()
}

// Start makes an item's membership at once, so that a ban or a removal finds it while others are undecided.
func (b *JoinBatch) Start(index int, item JoinItem) {
	m, err := b.client.enterUnlessBanned(item.Room)
	if err != nil {
		b.Refuse(index, err)
		return
	}
	j := &batchedJoin{joining: joining{Join: item.Join, member: m, steps: joinSteps}, item: item, result: &b.results[index]}
	if item.CountUnread {
		j.steps = append(j.steps[:len(j.steps):len(j.steps)], func(*joining) bool { return j.findUnread() })
	}
	j.prepared = func(err error) {
		j.result.Err = err
		b.preparing, b.undecided = b.preparing-1, b.undecided-1
		b.advance()
	}
	b.joins[index], b.waiting = j, append(b.waiting, j)
	b.advance()
}

func (j *batchedJoin) findUnread() bool {
	if !j.hasHistory() {
		return true
	}
	j.member.room.history().FindUnread(j.item.UnreadAfter, func(unread history.Unread, err error) {
		j.unread = unread
		j.resume(err)
	})
	return false
}

// advance prepares the joins whose turn has come, and ends the batch after the last.
func (b *JoinBatch) advance() {
	if b.advancing {
		return
	}
	for b.advancing = true; len(b.waiting) > 0 && b.preparing < maxPreparing; {
		j := b.waiting[0]
		b.waiting, b.preparing = b.waiting[1:], b.preparing+1
		if err := j.checkMember(); err != nil {
			j.prepared(err)
		} else {
			j.run()
		}
	}
	if b.advancing = false; b.undecided == 0 {
		b.admit()
	}
}

func (b *JoinBatch) admit() {
	var admitted []*batchedJoin
	// Every room catches up before any is admitted, since a room may be named twice.
	for _, j := range b.joins {
		if j == nil || j.result.Err != nil {
			continue
		}
		if j.result.Err = j.checkMember(); j.result.Err == nil {
			j.member.CatchUp()
			admitted = append(admitted, j)
		}
	}
	for _, j := range admitted {
		j.result.Joined, j.result.Unread = j.begin(), j.unread.Count(j.member.Position())
	}
	// A room that is named twice replays once, from the earliest place that was asked for.
	for _, j := range admitted {
		if m, from := j.member, j.start.Position.Seq; j.start.Replay && (m.State() == fanout.Live || from < m.replayed) {
			m.SetState(fanout.Replaying)
			m.replayed = from
		}
	}
	for _, j := range b.joins {
		if j != nil {
			j.release()
		}
	}
	b.done(b.results)
	for _, j := range admitted {
		j.follow()
	}
}
