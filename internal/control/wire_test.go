package control

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// These are the types as the first release declared them. They must never change.
type (
	releasedNode struct {
		Name, Version, IOModel string
		StartedAt              time.Time
		Draining               bool
		Goroutines             int
		Stats                  struct {
			Connections, Rooms                                                    int
			Stored, Unstored, PublishedBytes, Deliveries, DeliveredBytes, Dropped uint64
			Gaps, Repairs, Recovered, Unrecovered, StoreReads                     uint64
			FanOutBytes, ArchivedBytes                                            int64
		}
		PublishRate, DeliveryRate float64
		Loops                     []struct {
			Connections    int
			Busy           float64
			BusyTotal, Lag time.Duration
		}
	}
	releasedRoomQuery struct {
		Prefix, After string
		Limit         int
		Exact         bool
	}
	releasedOccupancy struct {
		Room               string
		Connections, Users int
	}
	releasedConnectionQuery struct {
		ID, User, Room, Node, After string
		Limit                       int
	}
	releasedConnection struct {
		ID, User, Node, Address string
		Rooms                   []string
		ConnectedAt             time.Time
		Queued                  int
	}
	releasedDirect struct {
		User string
		Data []byte
		Time int64
	}
	releasedKick   struct{ User, ID string }
	releasedMember struct {
		Room, User string
		Remove     bool
	}
	releasedAnswer[A any] struct {
		Answer A
		Failed bool
	}
)

// recordedPeer is a bus with one other node, which gives a recorded answer.
type recordedPeer struct {
	cluster.Bus
	question, answer []byte
}

func (*recordedPeer) Name() string { return "here" }
func (*recordedPeer) Alone() bool  { return false }

func (p *recordedPeer) Ask(q bus.Question) {
	p.question = q.Body
	q.Each(1, "old", p.answer)
	q.Done(nil)
}

// recorded returns a question and an answer that the first release encoded. Each
// line of the file has a topic and the two, in hexadecimal.
func recorded(t *testing.T, topic string) (question, answer []byte) {
	text, err := os.ReadFile("testdata/first-release-calls.tsv")
	testkit.Check(t, err)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); fields[0] == topic {
			question, err = hex.DecodeString(fields[1])
			testkit.Check(t, err)
			answer, err = hex.DecodeString(fields[2])
			testkit.Check(t, err)
		}
	}
	return question, answer
}

func decode[T any](t *testing.T, encoded []byte) (value T) {
	t.Helper()
	testkit.Check(t, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&value))
	return value
}

// checkCall has each release ask the other. The call only supplies today's types.
func checkCall[OldQ, OldA, Q, A any](t *testing.T, topic string, _ cluster.Call[Q, A], question Q, answer A) {
	t.Run(topic, func(t *testing.T) {
		oldQuestion, oldAnswer := recorded(t, topic)
		peer, asked := &recordedPeer{answer: oldAnswer}, make(chan Q, 2)
		nodes := cluster.New(t.Context(), peer)
		call := cluster.Register(nodes, topic, testkit.Patience, func(_ context.Context, q Q) (A, error) {
			asked <- q
			return answer, nil
		})

		replies := make(chan []byte, 1)
		nodes.Answer(topic, oldQuestion, func(reply []byte) { replies <- reply })
		reply := testkit.Receive(t, "the reply", replies)
		testkit.Equal(t, "today's answer, read by the first release", decode[releasedAnswer[OldA]](t, reply), decode[releasedAnswer[OldA]](t, oldAnswer))
		testkit.Equal(t, "the first release's question", <-asked, question)

		answers, _ := call.Ask(t.Context(), question)
		testkit.Equal(t, "today's question, read by the first release", decode[OldQ](t, peer.question), decode[OldQ](t, oldQuestion))
		testkit.Equal(t, "this node's answer and the first release's", answers, []A{answer, answer})
	})
}

func TestCallsAreReadBothWaysWithTheFirstRelease(t *testing.T) {
	calls, at := new(Control).calls, time.Unix(1700000000, 0).UTC()
	checkCall[int, releasedNode](t, "nodes", calls.nodes, 0, Node{
		Name: "a", Version: "v1", IOModel: poller.Reactors, StartedAt: at, Draining: true, Goroutines: 1,
		Stats: hub.Stats{
			Connections: 1, Rooms: 2, Stored: 3, Unstored: 4, PublishedBytes: 5, Deliveries: 6, DeliveredBytes: 7, Dropped: 8,
			Gaps: 9, Repairs: 10, Recovered: 11, Unrecovered: 12, StoreReads: 13, FanOutBytes: 14, ArchivedBytes: 15,
		},
		PublishRate: 1.5, DeliveryRate: 2.5, Loops: []poller.Load{{Connections: 1, Busy: .5, Lag: 2}},
	})
	checkCall[string, bool](t, "drain", calls.drain, "b", true)
	checkCall[releasedRoomQuery, []releasedOccupancy](t, "rooms", calls.rooms,
		RoomQuery{Prefix: "p", After: "a", Limit: 7, Exact: true}, []Occupancy{{Room: "r", Connections: 3, Users: 2}})
	checkCall[[]string, map[string][]uint64](t, "room users", calls.roomUsers, []string{"r"}, map[string][]uint64{"r": {1, 2}})
	checkCall[releasedConnectionQuery, []releasedConnection](t, "connections", calls.connections,
		ConnectionQuery{ID: "i", User: "u", Room: "r", Node: "n", After: "a", Limit: 7},
		[]hub.Connection{{ID: "i", User: "u", Node: "n", Address: "a", Rooms: []string{"r"}, ConnectedAt: at, Queued: 9}})
	checkCall[releasedDirect, int](t, "direct", calls.direct, directOrder{User: "u", Data: []byte("1"), Time: 5}, 2)
	checkCall[releasedKick, int](t, "kick", calls.kick, kickOrder{User: "u", ID: "i"}, 2)
	checkCall[releasedMember, int](t, "seat", calls.member, seatOrder{Room: "r", User: "u", Remove: true}, 2)
}
