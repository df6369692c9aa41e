package store

import (
	"sort"
	"time"
)

// This file has the rules of retention, as pure functions of a room's records.

// Limits is how much of a room's history is kept.
type Limits struct {
	Size int
	TTL  time.Duration
}

// IndexEntry describes one stored message.
type IndexEntry struct {
	Seq uint64
	// Time is in Unix milliseconds, and never below an earlier entry's.
	Time int64
	// Bytes counts its data, and twice its user, which may need escapes.
	Bytes uint32
	// Keyed says that it was published under a key.
	Keyed bool
}

// Index lists what the store holds of one room: each message as it is now. Only
// the original takes records. Its copies, made by [Index.Copy], may be cut at the front.
type Index struct {
	// Floor is the lowest cursor after which the room has lost nothing.
	Floor   uint64
	Entries []IndexEntry

	changes *changes // nil if the room has had none
}

// Entry describes a record that is a message.
func (f Followed) Entry() IndexEntry {
	return IndexEntry{Seq: f.Seq, Time: f.Time, Bytes: uint32(len(f.Data) + 2*len(f.User)), Keyed: f.Keyed}
}

// Add takes the room's next record.
func (x *Index) Add(r Followed) { x.AddRecord(r.ForIndex()) }

// AddEntry is Add for a message's [Followed.Entry], or else a floor.
func (x *Index) AddEntry(floor uint64, e IndexEntry) {
	if floor != 0 {
		x.DropThrough(floor)
		return
	}
	if n := len(x.Entries); n > 0 {
		e.Time = max(e.Time, x.Entries[n-1].Time)
	}
	x.Entries = append(x.Entries, e)
}

// After returns the entries that follow seq.
func (x Index) After(seq uint64) []IndexEntry {
	return x.Entries[sort.Search(len(x.Entries), func(i int) bool { return x.Entries[i].Seq > seq }):]
}

// DropThrough raises the floor.
func (x *Index) DropThrough(seq uint64) { x.Floor, x.Entries = max(x.Floor, seq), x.After(seq) }

// DropOldest raises the floor to the last of so many entries, if count is positive.
func (x *Index) DropOldest(count int) {
	if count > 0 {
		x.DropThrough(x.Entries[count-1].Seq)
	}
}

// DropBefore drops the entries that a stream with this first sequence number no longer has.
func (x *Index) DropBefore(first uint64) {
	x.DropOldest(len(x.Entries) - len(x.After(max(first, 1)-1)))
	if gone := len(x.Changes()) - len(x.changes.after(max(first, 1)-1)); gone > 0 {
		x.DropThrough(x.Changes()[gone-1].Seq)
	}
}

// Retained returns the part that is within limits. The store may hold more, until it is trimmed.
func (x Index) Retained(limits Limits, now time.Time) Index {
	cutoff := now.Add(-limits.TTL).UnixMilli()
	expired := sort.Search(len(x.Entries), func(i int) bool { return x.Entries[i].Time >= cutoff })
	x.DropOldest(max(expired, len(x.Entries)-limits.Size))
	if x.changes != nil {
		x.DropThrough(x.changesFloor(limits, cutoff))
	}
	return x
}

// Trimmed returns what the store must keep: what is retained, and the keyed
// messages from keysSince on, from which a restarted store learns their keys again.
func (x Index) Trimmed(limits Limits, now, keysSince time.Time) Index {
	retained := x.Retained(limits, now)
	for i, e := range x.Entries[:len(x.Entries)-len(retained.Entries)] {
		if e.Keyed && e.Time >= keysSince.UnixMilli() {
			x.DropOldest(i)
			return x
		}
	}
	return retained
}

// Query selects part of a room's history.
type Query struct {
	// Seq is where to start, exclusive. Going backwards, zero is the present.
	Seq     uint64
	Forward bool
	Limit   int
	// MaxBytes bounds the sum of each message's data, twice its user and
	// Overhead. The first message is taken whatever its size.
	MaxBytes, Overhead int
}

// Select returns a query's entries, oldest first, and whether there are more in its direction.
func (x Index) Select(q Query) (entries []IndexEntry, more bool) {
	switch entries = x.Entries; {
	case q.Forward:
		entries = x.After(q.Seq)
	case q.Seq != 0:
		entries = entries[:len(entries)-len(x.After(q.Seq-1))]
	}
	count := 0
	for size := 0; count < min(q.Limit, len(entries)); count++ {
		next := count
		if !q.Forward {
			next = len(entries) - 1 - count
		}
		if size += int(entries[next].Bytes) + q.Overhead; count > 0 && size > q.MaxBytes {
			break
		}
	}
	if q.Forward {
		return entries[:count], count < len(entries)
	}
	return entries[len(entries)-count:], count < len(entries)
}

// BeforeLast returns the position just before the newest count messages, or end if there are none.
func (x Index) BeforeLast(count int, end uint64) uint64 {
	if count = min(count, len(x.Entries)); count <= 0 {
		return end
	}
	return x.Entries[len(x.Entries)-count].Seq - 1
}
