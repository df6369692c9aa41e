package store

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func seqsOf(entries []IndexEntry) (seqs []uint64) {
	for _, e := range entries {
		seqs = append(seqs, e.Seq)
	}
	return seqs
}

// The model is one room in a stream: its records, and every message that it ever had.
// An index that is loaded from the records must never pass over a deleted message,
// and must agree with one that has followed the room all along.
func TestAnIndexKnowsWhatItsRoomHasLost(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		var records []Followed
		var published []uint64
		var followed Index
		state := ShardState{First: 1, RoomLimit: 5, LimitedUpTo: math.MaxUint64}
		deleteThrough := func(seq uint64) { records = slices.DeleteFunc(records, func(r Followed) bool { return r.Seq <= seq }) }
		for seq := uint64(1); seq < 120; seq++ {
			r, upgraded := Followed{Message: Message{Seq: seq, Data: []byte("1")}}, state.LimitedUpTo != math.MaxUint64
			switch action := random.IntN(40); {
			case action == 0:
				r.Purge = true
				deleteThrough(seq)
			case action == 1: // the front of the stream expires
				state.First += random.Uint64N(seq - state.First + 1)
				deleteThrough(state.First - 1)
				followed.DropBefore(state.First)
				continue
			case action == 2 && !upgraded:
				state.LimitedUpTo = seq
				followed.DropOldest(len(followed.Entries) - state.RoomLimit)
				continue
			case action < 7 && upgraded && len(followed.Entries) > 0:
				if r.Floor = followed.Entries[random.IntN(len(followed.Entries))].Seq; random.IntN(4) > 0 { // or its node dies first
					deleteThrough(r.Floor)
				}
			case action < 20: // another room's
				continue
			default:
				published = append(published, seq)
			}
			followed.Add(r)
			if records = append(records, r); !upgraded && len(records) > state.RoomLimit+1 {
				records = records[1:]
			}
			if !upgraded {
				followed.DropOldest(len(followed.Entries) - state.RoomLimit)
			}

			var loaded Index
			for _, r := range records {
				loaded.Add(r)
			}
			loaded.Finish(state)
			want := slices.DeleteFunc(slices.Clone(published), func(seq uint64) bool { return seq <= loaded.Floor })
			if got := seqsOf(loaded.Entries); !slices.Equal(got, want) || !slices.Equal(got, seqsOf(followed.Entries)) {
				t.Fatalf("seed %d, at %d: loaded %v above %d, followed %v, published %v", seed, seq, got, loaded.Floor, seqsOf(followed.Entries), want)
			}
		}
	}
}

// exampleIndex has the messages 10, 20 … 50, stored at as many seconds, of 100 bytes each. 30 has a key.
func exampleIndex() (x Index) {
	for seq := uint64(10); seq <= 50; seq += 10 {
		x.AddEntry(0, IndexEntry{Seq: seq, Time: int64(seq) * 1000, Bytes: 100, Keyed: seq == 30})
	}
	return x
}

func TestLimitsAndKeysDecideWhatIsKept(t *testing.T) {
	now := time.Unix(50, 0)
	for _, c := range []struct {
		name              string
		limits            Limits
		keyWindow         time.Duration
		retained, trimmed uint64 // the floors
	}{
		{"all fit", Limits{5, time.Hour}, 0, 0, 0},
		{"by count", Limits{1, time.Hour}, 0, 40, 40},
		{"by age", Limits{5, 25 * time.Second}, 0, 20, 20},
		{"a young key stays in the store", Limits{1, time.Hour}, time.Minute, 40, 20},
		{"an old one does not", Limits{1, time.Hour}, 15 * time.Second, 40, 40},
	} {
		x := exampleIndex()
		if retained, trimmed := x.Retained(c.limits, now).Floor, x.Trimmed(c.limits, now, now.Add(-c.keyWindow)).Floor; retained != c.retained || trimmed != c.trimmed {
			t.Errorf("%s: the floors are %d and %d", c.name, retained, trimmed)
		}
	}
}

func TestSelect(t *testing.T) {
	for _, c := range []struct {
		query Query
		want  []uint64
		more  bool
	}{
		{Query{Limit: 2, MaxBytes: 1000}, []uint64{40, 50}, true},
		{Query{Seq: 30, Limit: 2, MaxBytes: 1000}, []uint64{10, 20}, false},
		{Query{Seq: 1, Limit: 2, MaxBytes: 1000}, nil, false},
		{Query{Seq: 20, Forward: true, Limit: 9, MaxBytes: 1000}, []uint64{30, 40, 50}, false},
		{Query{Forward: true, Limit: 9, MaxBytes: 300, Overhead: 1}, []uint64{10, 20}, true},
		{Query{Limit: 9, MaxBytes: 1}, []uint64{50}, true},
	} {
		if entries, more := exampleIndex().Select(c.query); !slices.Equal(seqsOf(entries), c.want) || more != c.more {
			t.Errorf("%+v: got %v, more %v", c.query, seqsOf(entries), more)
		}
	}
}
