package history

import (
	"cmp"
	"slices"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// maxLoadedBytes bounds the loadedMessages of all shards together.
const maxLoadedBytes = 64 << 20

// loadedMessages keeps the messages that were read to make small rooms' indexes, for the
// replay or page that usually follows. They go when they are taken, when their room
// has another record, or after a few seconds. The shard's lock guards it.
type loadedMessages struct {
	byRoom map[string][]store.Followed
	bytes  int
}

func sizeOfLoaded(messages []store.Followed) (bytes int) {
	for _, m := range messages {
		bytes += len(m.Data) + 4*event.Overhead // the record and its headers
	}
	return bytes
}

// keep leaves out a room with changes, whose records may hold replaced text.
func (l *loadedMessages) keep(room string, x store.Index, records []store.Followed) {
	records = slices.DeleteFunc(records, func(r store.Followed) bool { return r.Seq <= x.Floor || r.NewFloor() != 0 })
	size := sizeOfLoaded(records)
	if size == 0 || x.ChangeCount() > 0 || len(records) != len(x.Entries) || l.bytes+size > maxLoadedBytes/store.Shards {
		return
	}
	if l.byRoom == nil {
		l.byRoom = map[string][]store.Followed{}
	}
	l.byRoom[room], l.bytes = records, l.bytes+size
}

// take returns the messages of a run of entries, or nil.
func (l *loadedMessages) take(room string, entries []store.IndexEntry) []store.Followed {
	messages := l.byRoom[room]
	l.forget(room)
	first, found := slices.BinarySearchFunc(messages, entries[0].Seq, func(m store.Followed, seq uint64) int { return cmp.Compare(m.Seq, seq) })
	if end := first + len(entries); found && end <= len(messages) && messages[end-1].Seq == entries[len(entries)-1].Seq {
		return messages[first:end]
	}
	return nil
}

func (l *loadedMessages) forget(room string) {
	l.bytes -= sizeOfLoaded(l.byRoom[room])
	delete(l.byRoom, room)
}
