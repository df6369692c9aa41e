package store

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// modelShard loses messages in each way that a stream does, and remembers which.
type modelShard struct {
	keep     int // for each room, the spare one included
	last     uint64
	held     []modelMessage
	lostUpTo [3]uint64 // by room
}

type modelMessage struct {
	seq    uint64
	room   int // -1 for a checkpoint
	marker bool
}

func (s *modelShard) lose(i int) {
	if m := s.held[i]; m.room >= 0 && !m.marker {
		s.lostUpTo[m.room] = m.seq
	}
	s.held = slices.Delete(s.held, i, i+1)
}

func (s *modelShard) in(room int) []modelMessage {
	return slices.DeleteFunc(slices.Clone(s.held), func(m modelMessage) bool { return m.room != room })
}

func (s *modelShard) store(room int, purge bool) {
	keep := s.keep - 1
	if purge {
		keep = 0
	}
	for room >= 0 && len(s.in(room)) > keep {
		s.lose(slices.Index(s.held, s.in(room)[0]))
	}
	s.last++
	s.held = append(s.held, modelMessage{s.last, room, purge})
}

func (s *modelShard) evidence(room int) evidence {
	e := evidence{first: s.last + 1}
	if len(s.held) > 0 {
		e.first = s.held[0].seq
	}
	if own := s.in(room); len(own) > 0 {
		e.oldest, e.purged, e.full = own[0].seq, own[0].marker, len(own) >= s.keep
	}
	return e
}

func TestRecoveredIsNeverALie(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	recoverable, recovered := 0, 0
	for range 300 {
		s := &modelShard{keep: 2 + random.IntN(5)}
		for range 200 {
			switch room, action := random.IntN(3), random.IntN(20); {
			case action == 0:
				s.store(room, true)
			case action < 3:
				s.store(-1, false)
			case action < 6 && len(s.held) > 0:
				s.lose(0) // to age or bytes
			default:
				s.store(room, false)
			}
			for room, lost := range s.lostUpTo {
				floor := s.evidence(room).floor()
				if floor < lost || floor > s.last {
					t.Fatalf("room %d recovers from %d on, but has lost %d, in %+v", room, floor, lost, s)
				}
				// A cursor at a message that is still there always recovers.
				for _, m := range s.in(room) {
					if recoverable++; m.seq >= floor {
						recovered++
					}
				}
			}
		}
	}
	if recovered != recoverable || recovered == 0 {
		t.Fatalf("%d of %d cursors at held messages recover", recovered, recoverable)
	}
}
