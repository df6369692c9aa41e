package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
)

// rig is a room that is fed live copies by hand. Every value is a larger number than the one before.
type rig struct {
	t       *testing.T
	state   *State
	feed    Feed
	seq     uint64
	changes []event.Update
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, state: New(Options{Store: store.New(store.Config{Namespace: "test"})})}
	r.feed = r.state.Open("r", func(u event.Update) { r.changes = append(r.changes, u) })
	return r
}

func (r *rig) write(op store.SlotOp, slot string, value int, volatile bool) {
	record := store.SlotRecord{Op: op, Room: "r", Slot: slot, Data: []byte(strconv.Itoa(value)), Time: int64(value)}
	if !volatile {
		r.seq++
		record.Seq = r.seq
	}
	r.state.receive(record)
}

// member does with a cursor what the hub does.
type member struct {
	*Cursor
	t            *testing.T
	synced       bool
	view, newest map[string]int
}

func (r *rig) join() *member {
	return &member{Cursor: r.feed.Start(), t: r.t, view: map[string]int{}, newest: map[string]int{}}
}

func (m *member) take(e *event.Event) {
	if isNull(e) {
		delete(m.view, e.Slot)
		return
	}
	value, _ := strconv.Atoi(string(e.Data))
	if value <= m.newest[e.Slot] {
		m.t.Fatalf("slot %s went from %d to %d", e.Slot, m.newest[e.Slot], value)
	}
	m.view[e.Slot], m.newest[e.Slot] = value, value
}

// step takes the next change or a chunk of about three values, and reports false if there is nothing to take.
func (m *member) step(changes []event.Update) bool {
	position, live := m.Live()
	if !live {
		chunk, synced := m.Next(3 * (event.Overhead + 10))
		for _, e := range chunk.batch.Events {
			m.take(e)
		}
		m.synced = m.synced || synced
		return true
	}
	for _, u := range changes {
		if u.Position.Seq == position+1 {
			m.take(u.Event)
			m.Advance(u.Position.Seq)
			return true
		}
	}
	return false
}

func TestMembersAtAnyPaceEndWithTheSameValues(t *testing.T) {
	for seed := range uint64(200) {
		r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
		// The model: the stored values, and each member's, which has volatile ones as well.
		stored, wanted := map[string]int{}, map[*member]map[string]int{}
		var members []*member
		for value := 1; value <= 400; value++ {
			slot, roll := strconv.Itoa(random.IntN(12)), random.IntN(100)
			change := func(op store.SlotOp, volatile bool, apply func(map[string]int)) {
				if r.write(op, slot, value, volatile); !volatile {
					apply(stored)
				}
				for _, view := range wanted {
					apply(view)
				}
			}
			switch i := random.IntN(max(len(members), 1)); {
			case roll < 30:
				change(store.SetSlot, roll < 7, func(view map[string]int) { view[slot] = value })
			case roll < 42:
				change(store.ClearSlot, roll < 32, func(view map[string]int) { delete(view, slot) })
			case roll < 43:
				change(store.PurgeSlots, false, func(view map[string]int) { clear(view) })
			case roll < 50:
				r.state.maintain(time.Now())
			case roll < 53 || len(members) == 0:
				m := r.join()
				members, wanted[m] = append(members, m), maps.Clone(stored)
			case roll < 55:
				members[i].Close()
				members = append(members[:i], members[i+1:]...)
			case roll < 62:
				if _, live := members[i].Live(); live {
					members[i].FallBehind()
				}
			default:
				for range 1 + random.IntN(4) {
					members[i].step(r.changes)
				}
			}
		}
		for _, m := range members {
			for m.step(r.changes) {
				continue
			}
			testkit.Equal(t, fmt.Sprint("a member's values with seed ", seed), m.view, wanted[m])
			m.Close()
		}
		r.feed.Close()
		testkit.Equal(t, "entries that are left", r.feed.room.slots.Len(), len(stored))
		testkit.Equal(t, "bytes of volatile values that are left", r.state.volatileBytes, 0)
	}
}

func TestASlowMemberGetsEverySlotWhileAllKeepChanging(t *testing.T) {
	r, value := newRig(t), 0
	changeAll := func() {
		for slot := range 30 {
			value++
			r.write(store.SetSlot, strconv.Itoa(slot), value, false)
		}
	}
	changeAll()
	m := r.join()
	for round := range 3 {
		before := value
		for range 10 {
			changeAll()
			m.step(nil)
		}
		testkit.Equal(t, "synced, with so many slots", fmt.Sprint(m.synced, len(m.view)), "true 30")
		for slot, got := range m.view {
			if got <= before {
				t.Fatalf("slot %s was passed over in round %d", slot, round)
			}
		}
	}
}

func TestAStalledMemberKeepsOnlyTheClearedSlotsThatItHad(t *testing.T) {
	r := newRig(t)
	r.write(store.SetSlot, "had", 1, false)
	m := r.join()
	m.step(nil)
	m.FallBehind()
	r.write(store.ClearSlot, "had", 2, false)
	for i := range 1000 {
		r.write(store.SetSlot, strconv.Itoa(i), 3+i, false)
		r.write(store.ClearSlot, strconv.Itoa(i), 3+i, false)
	}
	r.state.maintain(time.Now())
	testkit.Equal(t, "entries", r.feed.room.slots.Keys(), []string{"had"})
	m.step(nil)
	testkit.Equal(t, "the member's values", len(m.view), 0)
}

func TestJoinersShareTheirChunks(t *testing.T) {
	r := newRig(t)
	r.write(store.SetSlot, "a", 1, false)
	first, second := r.join(), r.join()
	one, _ := first.Next(1 << 10)
	if other, _ := second.Next(1 << 10); one != other || one.Len() != 1 {
		t.Fatalf("got %+v and %+v", one, other)
	}
}
