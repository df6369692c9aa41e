package rooms

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/roomcast/roomcast/bus"
)

// place is a cursor: "I have all of this room up to seq". Clients keep its text,
// so that is a stored format.
type place struct {
	// tag stands for the room and its shard's epoch, so that a cursor from
	// another room or an earlier store is never taken for a valid one.
	tag uint64
	seq uint64
}

func placeOf(room string, p bus.Position) place {
	hash := fnv.New64a()
	_, _ = hash.Write(append(binary.BigEndian.AppendUint64(make([]byte, 0, 256), p.Epoch), room...))
	sum := hash.Sum64()
	return place{tag: (sum ^ sum>>24) & (1<<48 - 1), seq: p.Seq}
}

func (p place) at(seq uint64) place { return place{p.tag, seq} }

func (p place) String() string {
	text := strconv.AppendUint(make([]byte, 0, 32), p.tag, 36)
	return string(strconv.AppendUint(append(text, '-'), p.seq, 36))
}

func parsePlace(cursor string) (p place, ok bool) {
	tag, seq, found := strings.Cut(cursor, "-")
	if !found {
		return p, false
	}
	p.tag, _ = strconv.ParseUint(tag, 36, 48)
	p.seq, _ = strconv.ParseUint(seq, 36, 63)
	return p, p.String() == cursor
}

func storedEvent(room string, p place, m bus.Message) *Event {
	p = p.at(m.Seq)
	return &Event{Kind: Message, Room: room, User: m.User, Data: m.Data, Time: m.Time, Cursor: p.String(), route: toLive, place: p}
}
