package history

import (
	"slices"
	"sort"

	"github.com/roomcast/roomcast/internal/store"
)

// The recent cache does not fold changes into its messages. It lets go of the text
// that they make obsolete, and leaves a replay that crosses one to the room's index.

// following returns a room's records after seq.
func (c *recentCache) following(room string, seq uint64) []*recentMessage {
	records := c.byRoom[room]
	return records[sort.Search(len(records), func(i int) bool { return records[i].seq > seq }):]
}

// changesAfter returns a room's edits, deletes and purges that follow seq.
func (c *recentCache) changesAfter(room string, seq uint64) (changes []store.Followed) {
	for _, m := range c.following(room, seq) {
		if m.change != nil || m.purge {
			changes = append(changes, m.record())
		}
	}
	return changes
}

// editedAfter reports whether a room has an edit or a delete that follows seq.
func (c *recentCache) editedAfter(room string, seq uint64) bool {
	for _, m := range c.following(room, seq) {
		if m.change != nil {
			return true
		}
	}
	return false
}

// dropObsolete takes a change or a purge.
func (c *recentCache) dropObsolete(r store.Followed) {
	var target uint64
	if !r.Purge {
		target = r.Change.Target
	}
	for _, m := range c.following(r.Room, max(target, 1)-1) {
		if m.seq < r.Seq && (r.Purge || m.seq == target || m.change != nil && m.change.Target == target) {
			c.bytes -= m.size()
			m.data, m.event, m.obsolete = nil, nil, true
			c.bytes += m.size()
		}
	}
}

// current returns the record that holds each of a view's entries, if the cache has them all.
func (c *recentCache) current(room string, view roomView, entries []store.IndexEntry) []store.Followed {
	records := make([]store.Followed, len(entries))
	for i, e := range entries {
		seq := view.Version(e.Seq)
		found := c.following(room, seq-1)
		if len(found) == 0 || found[0].seq != seq || found[0].obsolete {
			return nil
		}
		records[i] = found[0].record()
	}
	return records
}

// lastPurge returns the sequence number of a room's latest purge after seq, or zero.
func (c *recentCache) lastPurge(room string, seq uint64) (purged uint64) {
	for _, m := range c.following(room, seq) {
		if m.purge {
			purged = m.seq
		}
	}
	return purged
}

// isGone reports whether a message has been deleted or purged, so that a change to it comes too late.
func (c *recentCache) isGone(room string, seq uint64) bool {
	return slices.ContainsFunc(c.following(room, seq), func(m *recentMessage) bool {
		return m.purge || m.change != nil && m.change.Deletes && m.change.Target == seq
	})
}
