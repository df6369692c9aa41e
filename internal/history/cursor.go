package history

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// cursor says "I have all of this room up to seq". Clients keep its text, so that
// is a stored format.
type cursor struct {
	// tag stands for the room, its stream, and the timeline that seq is on. So a
	// cursor from another room, another store or a lost part of history is never
	// taken for a valid one.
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

// cursorNames gives the positions of one shard their cursors. It never changes.
type cursorNames struct {
	// epoch is that of this node's positions, and changes whenever the stream does
	// not continue what the node had seen. streamEpoch is the same on all nodes.
	epoch, streamEpoch uint64
	timelines          store.Timelines
}

func (n *cursorNames) at(room string, seq uint64) cursor {
	return cursorAt(room, event.Position{Epoch: n.streamEpoch ^ n.timelines.At(seq), Seq: seq})
}

// text gives a position of an earlier epoch a cursor that does not resume.
func (n *cursorNames) text(room string, p event.Position) string {
	if p.Epoch != n.epoch {
		return cursorAt(room, p).String()
	}
	return n.at(room, p.Seq).String()
}

// gave reports whether a cursor, which must not be beyond the shard's position, is one of a room's.
func (n *cursorNames) gave(room string, c cursor) bool { return n.at(room, c.seq) == c }

func (n *cursorNames) message(room string, m store.Message) *event.Event {
	return &event.Event{Kind: event.Message, Room: room, User: m.User, Data: m.Data, Binary: m.Binary, Confirm: m.ConfirmMS != 0, Except: m.Except, Time: m.Time, Cursor: n.at(room, m.Seq).String()}
}

func (n *cursorNames) with(t store.Timeline) *cursorNames {
	return &cursorNames{n.epoch, n.streamEpoch, append(slices.Clip(n.timelines), t)}
}

func (n *cursorNames) pruned(first uint64) *cursorNames {
	return &cursorNames{n.epoch, n.streamEpoch, n.timelines.Pruned(first)}
}
