package access

import (
	"net/netip"
	"sync"
	"time"
)

// Quota limits how many connections have the same key. With a Limit of zero it
// allows all and keeps nothing.
type Quota[K comparable] struct {
	Limit int

	mu   sync.Mutex
	held map[K]int
}

// Take reports whether there was a place, which must then be released.
func (q *Quota[K]) Take(key K) bool {
	if q.Limit == 0 {
		return true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[key] >= q.Limit {
		return false
	}
	if q.held == nil {
		q.held = map[K]int{}
	}
	q.held[key]++
	return true
}

// Release gives a place back.
func (q *Quota[K]) Release(key K) {
	if q.Limit == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[key]--; q.held[key] == 0 {
		delete(q.held, key)
	}
}

// Site returns the key under which an address is counted. One IPv6 subscriber
// has a whole /64 to choose from.
func Site(address netip.Addr) netip.Prefix {
	site, _ := address.Prefix(min(address.BitLen(), 64))
	return site
}

// Allowance is a token bucket in one word: the time at which it will be full
// again. Its zero value is full, and it has one owner.
type Allowance time.Duration

// Spend takes one request from a bucket that gains perSecond and holds twice
// that. If it is empty, it returns how long to wait. A rate of zero has no limit.
func (a *Allowance) Spend(now time.Duration, perSecond int) (wait time.Duration) {
	if perSecond == 0 {
		return 0
	}
	cost := time.Second / time.Duration(perSecond)
	fullAt := max(time.Duration(*a), now) + cost
	if wait = fullAt - now - 2*time.Duration(perSecond)*cost; wait > 0 {
		return wait
	}
	*a = Allowance(fullAt)
	return 0
}
