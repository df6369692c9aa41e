package event

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestAnEventIsEncodedOnceForEachEncoder(t *testing.T) {
	var calls atomic.Int64
	events := []*Event{{Room: "a"}, {Room: "b"}}
	var loops sync.WaitGroup
	for _, mark := range []string{"1", "2", "3"} {
		by := &Encoder{Encode: func(e *Event) []byte {
			calls.Add(1)
			return append(make([]byte, 0, 64), e.Room+mark...)
		}}
		for range 4 {
			loops.Go(func() {
				batch := Batch{Events: events}
				if got := string(batch.Encode(by)) + string(Encode(events[0], by)); got != "a"+mark+"b"+mark+"a"+mark {
					t.Errorf("got %s", got)
				}
			})
		}
	}
	loops.Wait()
	testkit.Equal(t, "calls", calls.Load(), 6)
}

func TestAnEncoderThatPanicsLeavesTheEventUsable(t *testing.T) {
	e := &Event{Room: "r"}
	func() {
		defer func() { _ = recover() }()
		Encode(e, &Encoder{Encode: func(*Event) []byte { panic("a fault") }})
	}()
	testkit.Equal(t, "bytes", string(Encode(e, &Encoder{Encode: func(e *Event) []byte { return []byte(e.Room) }})), "r")
}

func TestEachKindHasItsJSON(t *testing.T) {
	for want, e := range map[string]*Event{
		`{"op":"message","room":"r","user":"u","cursor":"c","ts":5,"data":{"a": "<"}}`: {Kind: Message, Room: "r", User: "u", Cursor: "c", Time: 5, Data: []byte(`{"a": "<"}`)},

		`{"op":"direct","ts":0,"data":null}`:               {Kind: Direct, Data: []byte("null")},
		`{"op":"mark","room":"r","cursor":"c"}`:            {Kind: Mark, Room: "r", Cursor: "c"},
		`{"op":"gap","room":"\"r\""}`:                      {Kind: Gap, Room: `"r"`},
		`{"op":"online","room":"r","user":"u","info":[1]}`: {Kind: Online, Room: "r", User: "u", Data: []byte("[1]")},
		`{"op":"offline","room":"r","user":"u"}`:           {Kind: Offline, Room: "r", User: "u"},
		`{"op":"joined","room":"r","reason":"added"}`:      {Kind: Joined, Room: "r", Reason: "added"},
		`{"op":"left","room":"r","reason":"banned"}`:       {Kind: Left, Room: "r", Reason: "banned"},
	} {
		testkit.Equal(t, "JSON", string(AppendJSON(nil, e)), want)
	}
}

func TestEveryErrorGetsACode(t *testing.T) {
	for err, want := range map[error]Code{
		Forbidden.Errorf("no"): Forbidden, AsBadRequest(errors.New("no")): BadRequest, ErrBadBackup: BadRequest, ErrNotEmpty: BadRequest,
		ErrFull: LimitReached, ErrUnavailable: Unavailable, context.Canceled: Unavailable, context.DeadlineExceeded: Unavailable,
		errors.New("other"): Internal,
	} {
		testkit.Equal(t, err.Error(), AsError(fmt.Errorf("wrapped: %w", err)).Code, want)
	}
	testkit.Check(t, AsBadRequest(nil))
}

func TestAPageHasANextOnlyIfItemsAreLeft(t *testing.T) {
	testkit.Equal(t, "sizes", []int{PageSize(-1), PageSize(0), PageSize(1), PageSize(1001)}, []int{100, 100, 1, 1000})
	missing := []string{"b"}
	testkit.Equal(t, "a full page", CutPage([]int{1, 2}, 2, strconv.Itoa, missing), Page[int]{[]int{1, 2}, "", missing})
	testkit.Equal(t, "a cut page", CutPage([]int{1, 2, 3}, 2, strconv.Itoa, missing), Page[int]{[]int{1, 2}, "2", missing})
}
