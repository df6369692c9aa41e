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

// Take counts one more connection for key, and reports false if the limit does not allow it.
// After true, the caller must call Release.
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

// Release undoes one Take.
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

// AddressKey returns the key under which an address is counted. For IPv6 that is its /64,
// because one subscriber has a whole /64 to choose from.
func AddressKey(address netip.Addr) netip.Prefix {
	site, _ := address.Prefix(min(address.BitLen(), 64))
	return site
}

// TokenBucket is a rate limiter that fits in one word: the time at which it will be full
// again. Its zero value is full. Only one goroutine may use it.
type TokenBucket time.Duration

// Spend takes one request from a bucket that gains perSecond and holds twice
// that. If it is empty, it returns how long to wait. A rate of zero has no limit.
func (a *TokenBucket) Spend(now time.Duration, perSecond int) (wait time.Duration) {
	return a.SpendMany(now, perSecond, 1)
}

// SpendMany takes all of some requests or none. More than the bucket can
// hold are taken when it is full, and the rest is owed.
func (a *TokenBucket) SpendMany(now time.Duration, perSecond, requests int) (wait time.Duration) {
	if perSecond == 0 {
		return 0
	}
	cost := time.Second / time.Duration(perSecond)
	spare := time.Duration(max(2*perSecond-requests, 0)) * cost
	if wait = time.Duration(*a) - now - spare; wait > 0 {
		return wait
	}
	a.Charge(now, perSecond, requests)
	return 0
}

// Charge takes requests whether or not the bucket has them.
func (a *TokenBucket) Charge(now time.Duration, perSecond, requests int) {
	if perSecond > 0 {
		*a = TokenBucket(max(time.Duration(*a), now) + time.Duration(requests)*(time.Second/time.Duration(perSecond)))
	}
}
