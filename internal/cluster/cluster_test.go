package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
)

// scriptedBus has the test play the other nodes. Without ask, it is alone.
type scriptedBus struct{ ask func(bus.Question) }

func (scriptedBus) Name() string                 { return "here" }
func (b scriptedBus) Alone() bool                { return b.ask == nil }
func (scriptedBus) Peers() map[bus.NodeID]string { return map[bus.NodeID]string{1: "c", 2: "b"} }
func (b scriptedBus) Ask(q bus.Question)         { b.ask(q) }

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

// answerFrom returns the reply of another node that serves the topic "t".
func answerFrom[Q, A any](t *testing.T, serve func(context.Context, Q) (A, error), question []byte) []byte {
	c, replies := New(t.Context(), scriptedBus{}), make(chan []byte, 1)
	Register(c, "t", Wait, serve)
	c.Answer("t", question, func(reply []byte) { replies <- reply })
	return testkit.Receive(t, "a reply", replies)
}

func TestEveryNodeAnswersOrIsNamed(t *testing.T) {
	failing := func(context.Context, int) (int, error) { return 1, errors.New("no") }
	c := New(t.Context(), scriptedBus{func(q bus.Question) {
		q.Each(1, "well", answerFrom(t, double, q.Body))
		q.Each(2, "failing", answerFrom(t, failing, q.Body))
		q.Each(3, "confused", answerFrom(t, double, []byte("not a gob")))
		q.Each(4, "garbled", []byte("not a gob"))
		q.Done([]string{"silent"})
	}})
	answers, missing := Register(c, "t", Wait, double).Ask(t.Context(), 21)
	testkit.Equal(t, "answers", answers, []int{42, 42})
	testkit.Equal(t, "missing", missing, []string{"confused", "failing", "garbled", "silent"})
}

func TestACallEndsWhenThisNodeAndItsReceiverAreBothStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}
		c, began := New(t.Context(), scriptedBus{func(bus.Question) {}}), time.Now()
		answers, missing := Register(c, "t", Wait, slow).Ask(t.Context(), 1)
		testkit.Equal(t, "answers", answers, nil)
		testkit.Equal(t, "missing", missing, []string{"b", "c", "here"})
		testkit.Equal(t, "the time taken", time.Since(began), 2*Wait+time.Second)
	})
}

func TestThisNodeActsEvenIfTheCallerHasGone(t *testing.T) {
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	call := Register(New(t.Context(), scriptedBus{}), "t", Wait, func(ctx context.Context, n int) (int, error) { return n, ctx.Err() })
	answers, _ := call.Ask(gone, 7)
	testkit.Equal(t, "answers", answers, []int{7})
}

func TestAnUnknownTopicIsLeftUnanswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(t.Context(), scriptedBus{})
		Register(c, "t", Wait, double)
		c.Answer("newer", encodeGob(1), func([]byte) { t.Error("it was answered") })
		synctest.Wait()
	})
}

// The bytes are the first release's, for the topics "pace" and "bans". Package
// control holds those of the topics that have types of their own.
func TestTheFirstReleaseReadsAndWritesTheSameEnvelope(t *testing.T) {
	fromHex := func(text string) []byte {
		decoded, err := hex.DecodeString(text)
		testkit.Check(t, err)
		return decoded
	}
	rooms := fromHex("0cff95020102ff9600010c000006ff9600010172")
	behind := fromHex("32ff8b0301010e616e737765724f665b626f6f6c5d01ff8c0001020106416e7377657201020001064661696c6564010200000005ff8c010100")
	change := fromHex("03060007")
	failed := fromHex("31ffa70301010d616e737765724f665b696e745d01ffa80001020106416e7377657201040001064661696c6564010200000005ffa8020100")

	var reply struct{ Answer, Failed bool }
	pace := func(_ context.Context, rooms []string) (bool, error) { return len(rooms) == 1 && rooms[0] == "r", nil }
	testkit.Check(t, gob.NewDecoder(bytes.NewReader(answerFrom(t, pace, rooms))).Decode(&reply))
	testkit.Equal(t, "the reply to its question", []bool{reply.Answer, reply.Failed}, []bool{true, false})
	testkit.Check(t, gob.NewDecoder(bytes.NewReader(answerFrom(t, pace, change))).Decode(&reply))
	testkit.Equal(t, "whether a question of the wrong type failed", reply.Failed, true)

	var sent []byte
	answering := func(answer []byte) *Cluster {
		return New(t.Context(), scriptedBus{func(q bus.Question) {
			sent = q.Body
			q.Each(1, "old", answer)
			q.Done(nil)
		}})
	}
	answers, _ := Register(answering(behind), "pace", Wait, pace).Ask(t.Context(), []string{"other"})
	testkit.Equal(t, "this node's answer and its", answers, []bool{false, true})
	_, missing := Register(answering(failed), "bans", Wait, func(context.Context, uint64) (int, error) { return 0, nil }).Ask(t.Context(), 7)
	testkit.Equal(t, "missing", missing, []string{"old"})
	testkit.Equal(t, "the question", sent, change)
}
