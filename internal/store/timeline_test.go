package store

import (
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestASequenceNumberIsOnTheLastTimelineBegunByThen(t *testing.T) {
	list := Timelines{{From: 5, ID: 11}, {From: 6, ID: 13}, {From: 20, ID: 15}}
	for seq, want := range map[uint64]uint64{0: 0, 4: 0, 5: 11, 6: 13, 19: 13, 20: 15, 1 << 62: 15} {
		testkit.Equal(t, "the timeline", list.At(seq), want)
	}
	testkit.Equal(t, "in an empty list", Timelines(nil).At(7), 0)
}

func TestTheNewestLossCounts(t *testing.T) {
	list := Timelines{{From: 5}, {From: 8, AfterLoss: true}, {From: 12, AfterLoss: true}, {From: 20}}
	for count, want := range []uint64{0, 0, 8, 12, 12} {
		testkit.Equal(t, "the loss", list[:count].LossBefore(), want)
	}
}

// everyTen returns timelines that begin at 10, 20 and so on.
func everyTen(count int) (list Timelines) {
	for i := range uint64(count) {
		list = append(list, Timeline{From: 10 * (i + 1), ID: 2*i + 1})
	}
	return list
}

func TestPruningKeepsTheTimelineOfAllThatIsStored(t *testing.T) {
	list := everyTen(2 * minTimelines)
	end := list[len(list)-1].From + 5
	for first := uint64(1); first <= end+1; first++ {
		pruned := list.Pruned(first)
		// The cursor just before the first record still resumes.
		for seq := first - 1; seq <= end; seq++ {
			if pruned.At(seq) != list.At(seq) {
				t.Fatalf("in a stream that starts at %d, %d has changed its timeline", first, seq)
			}
		}
	}
	testkit.Equal(t, "those of an empty stream", list.Pruned(end+1), list[minTimelines:])
}

func TestPruningBoundsTheList(t *testing.T) {
	list := everyTen(maxTimelines + 3)
	testkit.Equal(t, "those that are kept", list.Pruned(1), list[3:])
}

// Stores keep these across upgrades.
func TestTimelinesOfFormat2DoNotChange(t *testing.T) {
	const saved = `[{"from":1,"id":18446744073709551615},{"from":9,"id":3,"loss":true}]`
	list := Timelines{{From: 1, ID: 1<<64 - 1}, {From: 9, ID: 3, AfterLoss: true}}
	testkit.Equal(t, "the metadata", timelinesKey+"="+list.encode(), "roomcast.timelines="+saved)
	var read Timelines
	testkit.Check(t, json.Unmarshal([]byte(saved), &read))
	testkit.Equal(t, "the list", read, list)

	const record = "010503010000"
	testkit.Equal(t, "the subject", Subjects("ns").timelines(3), "ns.h.3.pin.t.")
	testkit.Equal(t, "the record", hex.EncodeToString(Record{Kind: KindTimeline, Numbers: [3]uint64{3, 1}}.Encode()), record)
	data, err := hex.DecodeString(record)
	testkit.Check(t, err)
	testkit.Equal(t, "what is followed", decodeFollowed("pin.t.3", stored{Seq: 9, Data: data}).Timeline, &list[1])
}
