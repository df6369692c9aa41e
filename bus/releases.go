package bus

import (
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// release is sent with every heartbeat. The first release sends zero.
	release = 2
	// firstReleasePatience is how long a node of the first release that fell silent
	// holds back the store's upgrade, in case it is only cut off.
	firstReleasePatience = time.Minute
	// allRoomsLinger is how long a node goes on hearing all rooms' subjects after the
	// need has passed, for the other nodes to notice that too.
	allRoomsLinger = 10 * time.Second
)

// allNodesCurrent reports whether no node of the first release is on the bus or
// expected back. In an embedded cluster, each of servers must be a node that is.
func (b *Bus) allNodesCurrent(servers []string) bool {
	if b.alone {
		return true
	}
	t := &b.peers
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.heardAllAt.IsZero() || time.Now().Before(t.heardAllAt) || !b.connected.Load() {
		return false
	}
	current, firstRelease := b.sortReleases()
	if firstRelease {
		return false
	}
	return b.embedded == nil || !slices.ContainsFunc(servers, func(name string) bool { return !slices.Contains(current, name) })
}

// heardFirstRelease reports whether a node of the first release is on the bus or expected back.
func (b *Bus) heardFirstRelease() bool {
	b.peers.mu.Lock()
	defer b.peers.mu.Unlock()
	_, firstRelease := b.sortReleases()
	return firstRelease
}

// sortReleases names the live nodes of today's release, and tells whether there is
// one of the first. It must be called under the peer table's lock.
func (b *Bus) sortReleases() (current []string, firstRelease bool) {
	current = []string{b.opts.NodeName}
	for _, p := range b.peers.nodes {
		if p.release < release {
			firstRelease = true
		} else {
			current = append(current, p.name)
		}
	}
	for name, since := range b.peers.silentFirstRelease {
		if time.Since(since) < firstReleasePatience && !slices.Contains(current, name) {
			firstRelease = true
		}
	}
	return current, firstRelease
}

// recordUpgrade has the first release refuse the data directory before it changes anything there.
func (b *Bus) recordUpgrade() error {
	if b.embedded == nil {
		return nil
	}
	return b.dir.raiseFormat()
}

func init() {
	bushooks.AnnounceRules = func(bus any, done func()) {
		b := bus.(*Bus)
		b.sendBeat(store.KindBeat)
		b.tasks.Put(func() {
			b.reviewWildcard()
			b.Sync(func([]string, error) { done() })
		})
	}
}

func (b *Bus) rules() string {
	if f := b.store.Following(); f != nil {
		return f.Rules()
	}
	return ""
}

// reviewWildcard runs on the receiver. Rooms with history have no subscription of
// their own. So a node hears all rooms' subjects while messages for such rooms may
// be sent there: by a store in the first release's format, or by a node whose rules
// give the room no history.
func (b *Bus) reviewWildcard() {
	if b.alone || b.store.Following() == nil {
		return
	}
	needed := !b.store.Current()
	b.peers.mu.Lock()
	for _, p := range b.peers.nodes {
		needed = needed || p.rules != b.rules()
	}
	others := len(b.peers.nodes) > 0
	b.peers.mu.Unlock()
	if needed && others {
		b.allRoomsUntil = time.Now().Add(allRoomsLinger)
	}
	if wanted := needed || time.Now().Before(b.allRoomsUntil); wanted != b.allRooms {
		b.allRooms = wanted
		b.outbound.Put(func() { b.hearAllRooms(wanted) })
	}
}
