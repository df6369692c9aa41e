package store

import (
	"cmp"
	"slices"
	"sort"
)

// This file has the rules of edits, deletes and purges, as pure functions of a room's
// records. They give the same index whether or not the obsolete records have been erased.

// spareDeletes is how many more deletes than messages a room remembers.
const spareDeletes = 10_000

// ChangeEntry describes the latest change to one message.
type ChangeEntry struct {
	IndexEntry
	Target  uint64
	Deletes bool
}

// Obsolete is a record whose text has been replaced, deleted or purged.
type Obsolete struct {
	IndexEntry
	// By is the sequence number of the change or the purge.
	By uint64
}

// changes is the part of an index that only rooms with a change or a purge have.
type changes struct {
	// These are the same entries. Some may be below the index's floor.
	bySeq, byTarget []ChangeEntry
	obsolete        []Obsolete // in the order of By
	// These are the latest change or purge, the latest purge, and the highest [Change.Outgrown].
	last, purged, outgrown uint64
	// shared says that a copy of the index has these slices and its Entries.
	shared bool
}

// IndexRecord is what an index needs of a record, which leaves out its data.
type IndexRecord struct {
	floor  uint64
	purge  bool
	entry  IndexEntry
	change *Change
}

// ForIndex returns what [Index.AddRecord] takes.
func (f Followed) ForIndex() IndexRecord {
	return IndexRecord{f.NewFloor(), f.Purge, f.Entry(), f.Change}
}

// AddRecord takes the room's next record.
func (x *Index) AddRecord(r IndexRecord) {
	switch {
	case r.change != nil:
		x.addChange(r.entry, *r.change)
	case r.purge:
		x.addPurge(r.entry.Seq)
	default:
		x.AddEntry(r.floor, r.entry)
		if r.floor != 0 && x.changes != nil {
			c, below := x.ownChanges(), func(e ChangeEntry) bool { return e.Seq <= x.Floor }
			c.bySeq, c.byTarget = slices.DeleteFunc(c.bySeq, below), slices.DeleteFunc(c.byTarget, below)
		}
	}
}

// Copy returns an index that stays as it is while x takes more records.
func (x *Index) Copy() Index {
	if x.changes != nil {
		x.changes.shared = true
	}
	return *x
}

// ownChanges lets x's slices be changed in place.
func (x *Index) ownChanges() *changes {
	switch c := x.changes; {
	case c == nil:
		x.changes = new(changes)
	case c.shared:
		x.changes = &changes{slices.Clone(c.bySeq), slices.Clone(c.byTarget), slices.Clone(c.obsolete), c.last, c.purged, c.outgrown, false}
	default:
		return c
	}
	x.Entries = slices.Clone(x.Entries)
	return x.changes
}

func (x *Index) addPurge(seq uint64) {
	records := x.Records()
	x.Entries = nil
	c := x.ownChanges()
	for _, r := range records {
		if !r.Deletes {
			c.obsolete = append(c.obsolete, Obsolete{r.IndexEntry, seq})
		}
	}
	c.bySeq, c.byTarget, c.last, c.purged = nil, nil, seq, seq
	x.DropThrough(seq)
}

func (x *Index) addChange(e IndexEntry, change Change) {
	c, latest := x.ownChanges(), ChangeEntry{e, change.Target, change.Deletes}
	c.last, c.outgrown = e.Seq, max(c.outgrown, change.Outgrown)
	at, changedBefore := c.find(change.Target)
	if change.Target <= c.purged || changedBefore && c.byTarget[at].Deletes || change.Target > e.Seq {
		// It lost a race, or is damaged and names a message that is yet to come. It changes nothing.
		if !change.Deletes {
			c.obsolete = append(c.obsolete, Obsolete{e, e.Seq})
		}
		return
	}
	if changedBefore {
		earlier := c.byTarget[at]
		c.obsolete, c.byTarget[at] = append(c.obsolete, Obsolete{earlier.IndexEntry, e.Seq}), latest
		i := len(c.bySeq) - len(c.after(earlier.Seq-1))
		c.bySeq = slices.Delete(c.bySeq, i, i+1)
	} else {
		c.byTarget = slices.Insert(c.byTarget, at, latest)
	}
	c.bySeq = append(c.bySeq, latest)

	i, listed := x.find(change.Target)
	if listed && !changedBefore {
		c.obsolete = append(c.obsolete, Obsolete{x.Entries[i], e.Seq})
	}
	switch {
	case listed && change.Deletes:
		x.Entries = slices.Delete(x.Entries, i, i+1)
	case listed:
		x.Entries[i].Bytes, x.Entries[i].Keyed = e.Bytes, false
	case !change.Deletes && change.Target > x.Floor: // its first record has been erased
		message := IndexEntry{Seq: change.Target, Time: change.Published, Bytes: e.Bytes}
		if i < len(x.Entries) {
			message.Time = min(message.Time, x.Entries[i].Time)
		}
		if i > 0 {
			message.Time = max(message.Time, x.Entries[i-1].Time)
		}
		x.Entries = slices.Insert(x.Entries, i, message)
	}
}

func (x Index) find(seq uint64) (at int, found bool) {
	return slices.BinarySearchFunc(x.Entries, seq, func(e IndexEntry, seq uint64) int { return cmp.Compare(e.Seq, seq) })
}

func (c *changes) find(target uint64) (at int, found bool) {
	if c == nil {
		return 0, false
	}
	return slices.BinarySearchFunc(c.byTarget, target, func(e ChangeEntry, target uint64) int { return cmp.Compare(e.Target, target) })
}

func (c *changes) after(seq uint64) []ChangeEntry {
	if c == nil {
		return nil
	}
	return c.bySeq[sort.Search(len(c.bySeq), func(i int) bool { return c.bySeq[i].Seq > seq }):]
}

// Message returns the entry of one message, or none.
func (x Index) Message(seq uint64) []IndexEntry {
	if i, found := x.find(seq); found {
		return x.Entries[i : i+1]
	}
	return nil
}

// Changes returns the latest change to each message, in their own order. Their messages may be below the floor.
func (x Index) Changes() []ChangeEntry { return x.changes.after(x.Floor) }

// Version returns the sequence number of the record that says how a message is now.
func (x Index) Version(message uint64) uint64 {
	if at, found := x.changes.find(message); found {
		return x.changes.byTarget[at].Seq
	}
	return message
}

// Outdates reports whether the text that a message had in one of its versions has since been replaced, deleted or purged.
func (x Index) Outdates(message, version uint64) bool {
	return message <= x.Purged() || x.Version(message) > version
}

// LastChange returns the sequence number of the latest change or purge, or zero.
func (x Index) LastChange() uint64 {
	if x.changes == nil {
		return 0
	}
	return x.changes.last
}

// Purged returns the sequence number of the latest purge, or zero.
func (x Index) Purged() uint64 {
	if x.changes == nil {
		return 0
	}
	return x.changes.purged
}

// Obsolete returns the records that wait to be erased. Some may be gone already.
func (x Index) Obsolete() []Obsolete {
	if x.changes == nil {
		return nil
	}
	return x.changes.obsolete
}

// Erased takes records out of [Index.Obsolete].
func (x *Index) Erased(records map[uint64]bool) {
	if len(records) > 0 && len(x.Obsolete()) > 0 {
		c := x.ownChanges()
		c.obsolete = slices.DeleteFunc(c.obsolete, func(o Obsolete) bool { return records[o.Seq] })
	}
}

// ChangeCount is how many entries the index has beside its messages.
func (x Index) ChangeCount() int {
	if x.changes == nil {
		return 0
	}
	return 2*len(x.changes.bySeq) + len(x.changes.obsolete)
}

// Records returns those that the store must hold for the index, in their order. The Target of a message is zero.
func (x Index) Records() []ChangeEntry {
	records := slices.Grow(slices.Clone(x.Changes()), len(x.Entries))
	for _, e := range x.Entries {
		if !x.Changed(e.Seq) {
			records = append(records, ChangeEntry{IndexEntry: e})
		}
	}
	slices.SortFunc(records, func(a, b ChangeEntry) int { return cmp.Compare(a.Seq, b.Seq) })
	return records
}

// Changed reports whether a message has been edited or deleted.
func (x Index) Changed(message uint64) bool {
	_, found := x.changes.find(message)
	return found
}

// Replay is a forward [Index.Select] of both the messages and the changes.
func (x Index) Replay(q Query) (entries []IndexEntry, more bool) {
	later := x.changes.after(max(x.Floor, q.Seq))
	if len(later) == 0 {
		return x.Select(q)
	}
	messages := x.After(q.Seq)
	entries = slices.Clone(messages[:min(len(messages), q.Limit+1)])
	for _, c := range later[:min(len(later), q.Limit+1)] {
		entries = append(entries, c.IndexEntry)
	}
	slices.SortFunc(entries, func(a, b IndexEntry) int { return cmp.Compare(a.Seq, b.Seq) })
	entries = slices.CompactFunc(entries, func(a, b IndexEntry) bool { return a.Seq == b.Seq })
	return Index{Entries: entries}.Select(q)
}

// changesFloor returns the floor that the changes call for, given the oldest time that is retained.
func (x Index) changesFloor(limits Limits, cutoff int64) uint64 {
	list := x.Changes()
	expired := sort.Search(len(list), func(i int) bool { return list[i].Time >= cutoff })
	if surplus := max(expired, len(list)-2*limits.Size-spareDeletes); surplus > 0 {
		return max(x.changes.outgrown, list[surplus-1].Seq)
	}
	return x.changes.outgrown
}

// Front returns the first sequence number that counts for the room, given the stream's.
// When the stream's oldest record expires, its front moves over the hole that an edited
// message has left, though nothing is lost. Those messages are known by being younger than
// cutoff, and not evicted: the stream's front has been evicted up to that sequence number.
func (x Index) Front(first, evicted uint64, cutoff int64) uint64 {
	if x.changes == nil {
		return first
	}
	for _, e := range x.After(evicted) {
		if e.Seq >= first {
			break
		}
		if e.Time >= cutoff && x.Version(e.Seq) >= first {
			return e.Seq
		}
	}
	return first
}

// HasText reports whether the store holds a current text of a message, which an edit may do below the floor.
func (x Index) HasText(message uint64) bool {
	if at, found := x.changes.find(message); found {
		return !x.changes.byTarget[at].Deletes && x.changes.byTarget[at].Seq > x.Floor
	}
	return len(x.Message(message)) > 0
}
