package poller

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
)

// ErrOverload is given to OnClose when a connection was reset for the sake of
// the others: at Options.MaxBuffered or Options.MaxHandshakes.
var ErrOverload = errors.New("reset to relieve an overloaded server")

// A connection that holds less than freeBytes is not counted, and the others are counted in
// steps of chargeStep. So a connection that keeps up never touches the shared budget, and a
// slow one touches it once for each step and not for each message.
const (
	freeBytes  = 1 << 10
	chargeStep = 4 << 10
)

// account is a loop's record of a connection that counts towards the budget, or whose handler
// retains bytes.
type account struct{ retained, charged int }

// Retain declares that the handler now keeps n bytes of unfinished input for c,
// so that they count towards Options.MaxBuffered. It replaces the previous figure.
func (c *Conn) Retain(n int) {
	if c.state == open && (n > 0 || c.accounted) {
		c.updateAccount(max(n, 0))
	}
}

// recount must follow every change to the input that c holds or to its stalled output.
func (c *Conn) recount() {
	if c.accounted || c.stalled || c.held != nil || c.handshaking() {
		c.updateAccount(c.loop.accounts[c].retained)
	}
}

func (c *Conn) updateAccount(retained int) {
	var now account
	if c.state == open {
		now.retained = retained
	}
	size := now.retained + cap(c.held)
	if c.stalled {
		size += c.Buffered()
	}
	if c.handshaking() {
		size += cap(c.secure.handshake.arrived)
	}
	if size >= freeBytes && c.state < ended {
		now.charged = (size + chargeStep - 1) / chargeStep * chargeStep
	}
	l := c.loop
	if now.charged != l.accounts[c].charged {
		l.server.budget.charge(c, now.charged)
	}
	if c.accounted = now != (account{}); c.accounted {
		l.accounts[c] = now
	} else {
		delete(l.accounts, c)
	}
}

// budget is what the connections of all loops hold. Any loop may use it.
type budget struct {
	limit int64

	mu      sync.Mutex
	total   int64
	charges map[*Conn]int
}

func (b *budget) used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// charge sets how many bytes of the budget c uses.
func (b *budget) charge(c *Conn, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += int64(size - b.charges[c])
	if size == 0 {
		delete(b.charges, c)
	} else {
		b.charges[c] = size
	}
	if b.limit > 0 && b.total > b.limit {
		b.shedLargest()
	}
}

// shedLargest resets the connections that hold the most. It frees an eighth of the limit at a
// time, so that sorting is rare. Their bytes are subtracted at once: waiting for their loops
// to close them would let one stuck loop hold up the rest.
func (b *budget) shedLargest() {
	largestFirst := func(x, y *Conn) int { return cmp.Compare(b.charges[y], b.charges[x]) }
	for _, c := range slices.SortedFunc(maps.Keys(b.charges), largestFirst) {
		if b.total <= b.limit-b.limit/8 {
			return
		}
		b.total -= int64(b.charges[c])
		delete(b.charges, c)
		c.loop.Post(c.shed)
	}
}

func (c *Conn) shed() {
	if c.state < ended {
		c.loop.server.shed.Add(1)
		c.fail(ErrOverload)
	}
}
