package history

import (
	"testing"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
)

func namesOn(timelines ...store.Timeline) *cursorNames {
	return &cursorNames{epoch: 1, streamEpoch: 7, timelines: timelines}
}

// Clients keep cursors across upgrades. Those before the first timeline are the first release's.
func TestCursorsOfFormat2DoNotChange(t *testing.T) {
	names := namesOn(store.Timeline{From: 1296, ID: 0x0123456789abcdef}, store.Timeline{From: 2000, ID: 1<<64 - 1})
	for seq, want := range map[uint64]string{1295: "mvgxtf5ze-zz", 1296: "2fe6ky9aqu-100", 2000: "3667lxqlf-1jk"} {
		testkit.Equal(t, "the cursor", names.text("lobby", event.Position{Epoch: 1, Seq: seq}), want)
		testkit.Equal(t, "a message's", names.message("lobby", store.Message{Seq: seq}).Cursor, want)
	}
}

func TestOnlyTheSharedPartOfTwoHistoriesHasTheSameCursors(t *testing.T) {
	copied := namesOn(store.Timeline{From: 1, ID: 3})
	for _, lost := range []*cursorNames{copied, copied.with(store.Timeline{From: 10, ID: 5})} {
		restored := copied.with(store.Timeline{From: 10, ID: 7})
		for seq := range uint64(20) {
			testkit.Equal(t, "whether the cursor is the restored store's", restored.gave("r", lost.at("r", seq)), seq < 10)
		}
	}
}

func TestACursorBelongsToItsRoomAndStreamButNotToANode(t *testing.T) {
	names := namesOn(store.Timeline{From: 1, ID: 3})
	c := names.at("r", 5)
	testkit.Equal(t, "in another room", names.gave("s", c), false)
	testkit.Equal(t, "in another stream", (&cursorNames{1, 8, names.timelines}).gave("r", c), false)
	later := &cursorNames{2, 7, names.timelines}
	testkit.Equal(t, "on a node that has started over", later.gave("r", c), true)
	stale, _ := parseCursor(later.text("r", event.Position{Epoch: 1, Seq: 5}))
	testkit.Equal(t, "for a position from before that", later.gave("r", stale), false)
}

// Loops read a list while the receiver makes the next.
func TestAddingATimelineChangesNoOtherList(t *testing.T) {
	names := namesOn(append(make(store.Timelines, 0, 4), store.Timeline{From: 1, ID: 3})...)
	first := names.with(store.Timeline{From: 10, ID: 5})
	names.with(store.Timeline{From: 10, ID: 7})
	testkit.Equal(t, "the timelines at 10", []uint64{names.timelines.At(10), first.timelines.At(10)}, []uint64{3, 5})
}
