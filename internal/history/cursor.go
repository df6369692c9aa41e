package history

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// cursor says "I have all of this room up to seq". Clients keep its text, so that
// is a stored format.
type cursor struct {
	// tag stands for the room and its shard's epoch, so that a cursor from
	// another room or an earlier store is never taken for a valid one.
	tag uint64
	seq uint64
}

func cursorAt(room string, p event.Position) cursor {
	hash := fnv.New64a()
	_, _ = hash.Write(append(binary.BigEndian.AppendUint64(make([]byte, 0, 256), p.Epoch), room...))
	sum := hash.Sum64()
	return cursor{tag: (sum ^ sum>>24) & (1<<48 - 1), seq: p.Seq}
}

func (c cursor) String() string {
	text := strconv.AppendUint(make([]byte, 0, 32), c.tag, 36)
	return string(strconv.AppendUint(append(text, '-'), c.seq, 36))
}

func parseCursor(text string) (c cursor, ok bool) {
	tag, seq, found := strings.Cut(text, "-")
	if !found {
		return c, false
	}
	c.tag, _ = strconv.ParseUint(tag, 36, 48)
	c.seq, _ = strconv.ParseUint(seq, 36, 63)
	return c, c.String() == text
}

// in returns the cursor's position, and whether it was made for a room in an epoch.
func (c cursor) in(room string, epoch uint64) (p event.Position, ok bool) {
	p = event.Position{Epoch: epoch, Seq: c.seq}
	return p, cursorAt(room, p) == c
}

// Cursor returns the text that clients are given for a position.
func (r *Room) Cursor(p event.Position) string { return cursorAt(r.name, p).String() }

func messageEvent(room string, epoch uint64, m store.Message) *event.Event {
	at := cursorAt(room, event.Position{Epoch: epoch, Seq: m.Seq})
	return &event.Event{Kind: event.Message, Room: room, User: m.User, Data: m.Data, Time: m.Time, Cursor: at.String()}
}
