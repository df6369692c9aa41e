package store

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// The model is a list of messages, each with the record that has its text. An index must
// give that list whether it has followed the room, or is loaded after any obsolete records were erased.
func TestAnIndexFoldsChangesWhateverHasBeenErased(t *testing.T) {
	limits, now := Limits{Size: 6, TTL: time.Hour}, time.Now()
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		var records []Followed
		var followed Index
		var kept, ever []uint64
		versions, obsolete := map[uint64]uint64{}, map[uint64]bool{}
		for seq := uint64(1); seq < 80; seq++ {
			r := Followed{Message: Message{Seq: seq, Time: now.UnixMilli(), Data: []byte("1")}}
			switch action := random.IntN(30); {
			case action == 0:
				for _, version := range versions {
					obsolete[version] = true
				}
				r.Purge, kept, versions = true, nil, map[uint64]uint64{}
			case action < 15 && len(ever) > 0:
				target := ever[len(ever)-1-random.IntN(min(len(ever), 8))] // some have lost a race
				r.Change = &Change{Target: target, Published: r.Time}
				version, exists := versions[target]
				if exists {
					obsolete[version] = true
				}
				if action < 6 {
					r.Change.Deletes, r.Change.Outgrown = true, followed.Retained(limits, now).Floor
					kept = slices.DeleteFunc(kept, func(seq uint64) bool { return seq == target })
					delete(versions, target)
				} else if exists {
					versions[target] = seq
				} else {
					obsolete[seq] = true
				}
			default:
				kept, ever, versions[seq] = append(kept, seq), append(ever, seq), seq
				kept = kept[max(0, len(kept)-limits.Size):]
			}
			before := followed.Copy()
			unchanged := slices.Clone(before.Entries)
			if followed.Add(r); !slices.Equal(before.Entries, unchanged) {
				t.Fatalf("seed %d, at %d: a copy has changed", seed, seq)
			}
			records = slices.DeleteFunc(append(records, r), func(r Followed) bool { return obsolete[r.Seq] && random.IntN(4) == 0 })
			var loaded Index
			for _, r := range records {
				loaded.Add(r)
			}
			for name, x := range map[string]Index{"followed": followed, "loaded": loaded} {
				listed := map[uint64]bool{}
				for _, o := range x.Obsolete() {
					listed[o.Seq] = true
				}
				if name == "followed" && !maps.Equal(listed, obsolete) || slices.ContainsFunc(records, func(r Followed) bool { return listed[r.Seq] != obsolete[r.Seq] }) {
					t.Fatalf("seed %d, at %d: the %s index has %v to erase, want %v", seed, seq, name, listed, obsolete)
				}
				got := seqsOf(x.Retained(limits, now).Entries)
				if !slices.Equal(got, kept) || slices.ContainsFunc(kept, func(seq uint64) bool { return x.Version(seq) != versions[seq] }) {
					t.Fatalf("seed %d, at %d: the %s index has %v, want %v in the versions %v", seed, seq, name, got, kept, versions)
				}
			}
		}
	}
}

func TestARoomRemembersABoundedNumberOfDeletes(t *testing.T) {
	limits, now := Limits{Size: 5, TTL: time.Hour}, time.Now()
	var x Index
	for seq := uint64(1); seq < 3*spareDeletes; seq += 2 {
		x.Add(Followed{Message: Message{Seq: seq, Time: now.UnixMilli()}})
		x.Add(Followed{Message: Message{Seq: seq + 1, Time: now.UnixMilli()}, Change: &Change{Target: seq, Deletes: true}})
	}
	if got := len(x.Trimmed(limits, now, now).Changes()); got != 2*limits.Size+spareDeletes {
		t.Errorf("%d changes are kept", got)
	}
}

func TestAnEditedMessageOutlivesTheHoleThatItLeft(t *testing.T) {
	var x Index
	x.Add(Followed{Message: Message{Seq: 30, Time: 2000}, Change: &Change{Target: 10, Published: 1000}})
	for _, c := range []struct {
		name          string
		evicted, want uint64
		cutoff        int64
	}{{"the front has moved over it", 0, 10, 500}, {"it has expired", 0, 20, 1500}, {"it was evicted", 15, 20, 500}} {
		if got := x.Front(20, c.evicted, c.cutoff); got != c.want {
			t.Errorf("%s: the front is %d", c.name, got)
		}
	}
}
