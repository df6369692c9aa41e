package state

import (
	"bytes"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// room is this node's copy of one room's slots.
type room struct {
	state  *State
	name   string
	usedAt time.Time

	slots btree.Map[string, *entry]
	// version counts the changes that members are told of.
	version    uint64
	stored     int   // entries that have a stored value
	bytes      int64 // of the stored values, in memory
	nextExpiry int64 // no value expires before this; zero if none does

	// loaded says that it has been read once, and current that no live copy has been lost since the last read.
	loaded, current bool
	inLoadQueue     bool
	loading         *load
	readers         []*reader
	asking          bool // for the stream's end, on behalf of readers

	writes
	delivery
}

// entry is a slot that has a stored value, or that members have yet to be told of.
type entry struct {
	// stored is the store's value, or nil. seq and size are its record's.
	stored  *event.Event
	seq     uint64
	size    int64
	expires int64
	// latest is what the members that were there got last. It is stored, or a volatile value, or null.
	latest *event.Event
	// The room's versions at which the entry was made, and at which stored and latest were set.
	created, storedAt, latestAt uint64
}

func (e *entry) slot() string { return e.latest.Slot }

var null = []byte("null")

func isNull(e *event.Event) bool { return !e.Binary && bytes.Equal(e.Data, null) }

func (r *room) eventOf(record store.SlotRecord) *event.Event {
	e := &event.Event{Kind: event.State, Room: r.name, Slot: record.Slot, User: record.User, Data: record.Data, Binary: record.Binary, Time: record.Time}
	if record.Op != store.SetSlot {
		e.Data = null
	}
	return e
}

// apply takes a live copy or a volatile value, and retains its data.
func (r *room) apply(record store.SlotRecord) {
	e, _ := r.slots.Get(record.Slot)
	switch {
	case record.Op == 0, record.Op == store.ClearSlot && record.Moved:
	case record.Op == store.PurgeSlots:
		if r.loading != nil && record.Seq != 0 {
			r.loading.purged = true
		}
		r.removeIf(record.Time, func(e *entry) bool { return e.stored == nil || record.Seq != 0 })
	case record.Seq == 0:
		r.setVolatile(e, record)
	case record.Moved:
		// One that a current copy lacks has expired, or has slipped past a purge, which will delete it.
		if (!r.current || e != nil && e.stored != nil) && !record.Expired(time.Now()) {
			r.restore(e, record)
		}
	case record.Op == store.SetSlot && !record.Expired(time.Now()):
		r.set(e, record)
	default:
		if l := r.loading; l != nil {
			if l.cleared == nil {
				l.cleared = map[string]struct{}{}
			}
			l.cleared[record.Slot] = struct{}{}
		}
		record.Op = store.ClearSlot
		r.remove(e, r.eventOf(record))
	}
}

// set takes nil for a slot that has no entry.
func (r *room) set(e *entry, record store.SlotRecord) {
	value := r.eventOf(record)
	r.announce(value)
	e = r.setLatest(e, value)
	r.dropStored(e)
	e.stored, e.storedAt, e.seq, e.size = value, r.version, record.Seq, r.state.store.SlotSize(record, false)
	r.stored, r.bytes = r.stored+1, r.bytes+memoryOf(value)
	r.expireAt(e, record.Expires)
}

// restore is set for a value that was read or moved, which members may have had already.
func (r *room) restore(e *entry, record store.SlotRecord) {
	if e != nil && e.stored != nil && e.stored.Time == record.Time && e.stored.User == record.User &&
		e.stored.Binary == record.Binary && bytes.Equal(e.stored.Data, record.Data) {
		e.seq = record.Seq
		return
	}
	if e == nil || e.latest == e.stored || e.latest.Time <= record.Time || isNull(e.latest) {
		r.set(e, record)
		return
	}
	// Members have a volatile value that is newer, and keep it.
	r.dropStored(e)
	e.stored, e.storedAt, e.seq, e.size = r.eventOf(record), e.latestAt, record.Seq, r.state.store.SlotSize(record, false)
	r.stored, r.bytes = r.stored+1, r.bytes+memoryOf(e.stored)
	r.expireAt(e, record.Expires)
}

// remove tells the members with an event whose data is null. e may be nil.
func (r *room) remove(e *entry, cleared *event.Event) {
	if r.announce(cleared); e == nil {
		return
	}
	r.dropStored(r.setLatest(e, cleared))
	if e.expires = 0; len(r.cursors) == 0 {
		r.forget(e)
	}
}

// removeIf passes over the slots that have been cleared already.
func (r *room) removeIf(now int64, chosen func(*entry) bool) {
	var gone []*entry
	r.slots.Scan(func(_ string, e *entry) bool {
		if (e.stored != nil || !isNull(e.latest)) && chosen(e) {
			gone = append(gone, e)
		}
		return true
	})
	for _, e := range gone {
		r.remove(e, r.eventOf(store.SlotRecord{Op: store.ClearSlot, Slot: e.slot(), Time: now}))
	}
}

// setLatest makes the entry if e is nil. value must just have been announced.
func (r *room) setLatest(e *entry, value *event.Event) *entry {
	if e == nil {
		e = &entry{created: r.version}
		r.slots.Set(value.Slot, e)
	}
	r.releaseVolatile(e)
	e.latest, e.latestAt = value, r.version
	return e
}

func (r *room) dropStored(e *entry) {
	if e.stored != nil {
		r.stored, r.bytes = r.stored-1, r.bytes-memoryOf(e.stored)
	}
	e.stored, e.seq, e.size = nil, 0, 0
}

func (r *room) forget(e *entry) {
	r.releaseVolatile(e)
	r.slots.Delete(e.slot())
}

func (r *room) expireAt(e *entry, expires int64) {
	if e.expires = expires; expires != 0 && (r.nextExpiry == 0 || expires < r.nextExpiry) {
		r.nextExpiry = expires
	}
}

// expire goes by this node's clock. The store deletes the records by itself, and tells nobody.
func (r *room) expire(now time.Time) {
	if r.nextExpiry == 0 || now.UnixMilli() < r.nextExpiry {
		return
	}
	r.nextExpiry = 0
	r.removeIf(now.UnixMilli(), func(e *entry) bool {
		if e.expires != 0 && e.expires <= now.UnixMilli() {
			return true
		}
		r.expireAt(e, e.expires)
		return false
	})
}

func (r *room) forgetSequences() {
	r.slots.Scan(func(_ string, e *entry) bool {
		e.seq = 0
		return true
	})
}

func (r *room) page(after string, limit, maxBytes int) (page event.Page[*event.Event]) {
	r.slots.Ascend(after, func(slot string, e *entry) bool {
		if e.stored == nil || slot == after {
			return true
		}
		if maxBytes -= event.Size(e.stored); len(page.Items) == limit || maxBytes < 0 && len(page.Items) > 0 {
			page.Next = page.Items[len(page.Items)-1].Slot
			return false
		}
		page.Items = append(page.Items, e.stored)
		return true
	})
	return page
}

// memoryOf is about what a value takes with its entry, before it is encoded.
func memoryOf(value *event.Event) int64 {
	const overhead = 256
	return int64(event.Size(value) + overhead)
}

func (r *room) memory() int64 {
	const overhead = 1 << 10
	return overhead + r.bytes + r.volatileBytes
}

func (r *room) idle() bool {
	return r.emit == nil && len(r.readers) == 0 && len(r.queue) == 0 && len(r.pending) == 0
}
