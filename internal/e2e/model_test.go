package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var (
	modelSeed  = flag.Uint64("model-seed", 1, "the seed of TestMembersEndUpWithTheModel")
	modelSteps = flag.Int("model-steps", 400, "its number of steps")
)

const modelSize = 8

// modelRoom is what a room should have: a list of messages and a map of slots.
type modelRoom struct {
	name     string
	messages []modelMessage
	outgrown uint64 // the last message that the size has pushed out, which members may still show
	slots    map[string]modelMessage
}

type modelMessage struct{ cursor, user, data string }

func (room *modelRoom) add(m modelMessage) {
	if room.messages = append(room.messages, m); len(room.messages) > modelSize {
		room.outgrown, room.messages = history.Seq(room.messages[0].cursor), room.messages[1:]
	}
}

func (room *modelRoom) values() slotView {
	view := slotView{}
	for slot, m := range room.slots {
		view[slot] = m.data
	}
	return view
}

// modelMember keeps a view of one room from its pushes alone, as an application does.
type modelMember struct {
	room   *modelRoom
	client *Client // nil while it is away
	node   *Node
	// firstRelease ignores the pushes that came later, and so only promises to miss no message.
	firstRelease bool

	cursor   string
	messages map[string]string // by cursor
	slots    slotView
	// hadGap has it load the room afresh at its next join.
	hadGap bool
	// joinedAt is the step of its last join. No text that was obsolete by then may come.
	joinedAt int
}

type modelRun struct {
	t      *testing.T
	random *rand.Rand
	// nodes are those that can reach the store. links, if there are any, lead from each to an external NATS.
	nodes    []*Node
	links    map[*Node]*Proxy
	rooms    []*modelRoom
	members  []*modelMember
	writers  map[modelWriter]*Client
	step     int
	obsolete map[string]int // by data, the step that made it so
}

func TestMembersEndUpWithTheModel(t *testing.T) {
	t.Parallel()
	flags := []string{"--history-size", strconv.Itoa(modelSize), "--client-rate=0", rules(t, roomRule("*", "edit = true", `slots = "any"`))}
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		runModel(t, []*Node{Start(t, flags...)}, nil)
	})
	t.Run("two nodes on an external NATS", func(t *testing.T) {
		t.Parallel()
		server, links := NewNATS(t).Start(), map[*Node]*Proxy{}
		var nodes []*Node
		for range 2 {
			link := StartProxy(t, server.Address())
			n := Start(t, append([]string{"--nats-url", link.Address}, flags...)...)
			nodes, links[n] = append(nodes, n), link
		}
		AwaitCluster(nodes...)
		runModel(t, nodes, links)
	})
	t.Run("a cluster", func(t *testing.T) {
		testkit.Long(t)
		t.Parallel()
		runModel(t, StartCluster(t, flags...).Nodes, nil)
	})
}

func runModel(t *testing.T, nodes []*Node, links map[*Node]*Proxy) {
	r := &modelRun{
		t: t, random: rand.New(rand.NewPCG(*modelSeed, uint64(len(nodes)))), nodes: nodes, links: links,
		writers: map[modelWriter]*Client{}, obsolete: map[string]int{},
	}
	for _, name := range []string{"r", sameShard("r")} {
		room := &modelRoom{name: name, slots: map[string]modelMessage{}}
		r.rooms = append(r.rooms, room)
		for i := range 4 {
			r.members = append(r.members, &modelMember{room: room, firstRelease: i == 0, messages: map[string]string{}})
		}
	}
	for r.step = 1; r.step <= *modelSteps; r.step++ {
		if r.act(); r.step%50 == 0 {
			r.compare()
		}
		if r.step%130 == 0 {
			r.restart()
		}
		if r.step%170 == 0 && links != nil {
			r.cutOff()
		}
	}
	r.compare()
}

func pick[T any](r *modelRun, from []T) T { return from[r.random.IntN(len(from))] }

func (r *modelRun) act() {
	if r.random.IntN(5) > 0 {
		r.write()
	} else if m := pick(r, r.members); m.client == nil {
		r.connect(m)
	} else {
		r.disconnect(m, r.random.IntN(4))
	}
}

// remove takes messages and slots out of the model, and counts the messages.
func (r *modelRun) remove(room *modelRoom, gone func(modelMessage) bool) (count int) {
	maps.DeleteFunc(room.slots, func(_ string, m modelMessage) bool { return gone(m) })
	room.messages = slices.DeleteFunc(room.messages, func(m modelMessage) bool {
		if gone(m) {
			r.obsolete[m.data] = r.step
			count++
		}
		return gone(m)
	})
	return count
}

func (r *modelRun) restart() {
	n := pick(r, r.nodes)
	for _, m := range r.members {
		if m.client != nil && m.node == n {
			r.disconnect(m, r.random.IntN(4))
		}
	}
	maps.DeleteFunc(r.writers, func(w modelWriter, _ *Client) bool { return w.node == n })
	n.Kill()
	n.Start()
	r.awaitStore()
}

// cutOff has the others go on without a node, whose members stay connected.
func (r *modelRun) cutOff() {
	all, n := r.nodes, pick(r, r.nodes)
	for _, m := range r.members {
		if m.client == nil {
			r.connect(m)
		}
	}
	r.links[n].Cut()
	r.nodes = slices.DeleteFunc(slices.Clone(all), func(other *Node) bool { return other == n })
	for range 5 + r.random.IntN(20) {
		r.step++
		r.write()
	}
	r.links[n].Mend()
	r.nodes = all
	r.awaitStore()
	r.compare()
}

// awaitStore waits until each node can use every stream, by requests that the model does not see.
func (r *modelRun) awaitStore() {
	AwaitCluster(r.nodes...)
	awaitEdits(r.t, r.nodes...)
	for _, n := range r.nodes {
		setSlotAtLast(r.t, n, "elsewhere", "n", "1")
		testkit.Eventually(r.t, "all streams", func() bool {
			return statusOf(r.t, n, http.MethodDelete, "/users/nobody/messages", "") == http.StatusOK
		})
	}
}

func (r *modelRun) connect(m *modelMember) {
	m.node, m.joinedAt, m.slots = pick(r, r.nodes), r.step, slotView{}
	currentMessages(m.node, m.room.name) // so that the node has every change so far
	m.client = m.node.Connect("member")
	join := Fields{"last": modelSize, "state": !m.firstRelease}
	if m.cursor != "" && !m.hadGap {
		join["since"] = m.cursor
	}
	m.hadGap = false
	reply := m.client.Join(m.room.name, join)
	if m.cursor = reply.Cursor; reply.Recovered == nil || !*reply.Recovered {
		clear(m.messages)
	}
}

// disconnect loses the last pushes on their way.
func (r *modelRun) disconnect(m *modelMember, lost int) {
	frames := m.client.Rest()
	r.apply(m, frames[:max(0, len(frames)-lost)])
	m.client.Close()
	m.client = nil
}

func (r *modelRun) apply(m *modelMember, frames []Frame) {
	for _, f := range frames {
		push := changeOf(r.t, f)
		if step, obsolete := r.obsolete[string(push.Data)]; obsolete && step < m.joinedAt && push.Op != "state" {
			r.t.Fatalf("step %d: got %v, which has been obsolete since step %d", r.step, f, step)
		}
		if m.firstRelease && push.Op != "message" && push.Op != "gap" {
			continue
		}
		if push.Cursor != "" && push.Op != "gap" && history.Seq(push.Cursor) <= history.Seq(m.cursor) {
			r.t.Fatalf("step %d: got %v after the cursor %s", r.step, f, m.cursor)
		}
		m.cursor = cmp.Or(push.Cursor, m.cursor)
		switch _, has := m.messages[push.Target]; {
		case push.Op == "message":
			m.messages[push.Cursor] = string(push.Data)
		case push.Op == "edited" && has:
			m.messages[push.Target] = string(push.Data)
		case push.Op == "deleted":
			delete(m.messages, push.Target)
		case push.Op == "purged":
			clear(m.messages)
		case push.Op == "gap":
			clear(m.messages)
			m.hadGap = true
		case push.Op == "state":
			m.slots.apply(slotIn(r.t, f.Text))
		}
	}
}

func (r *modelRun) compare() {
	for _, room := range r.rooms {
		for _, n := range r.nodes {
			var got []modelMessage
			for _, m := range currentMessages(n, room.name) {
				got = append(got, modelMessage{m.Cursor, m.User, string(m.Data)})
			}
			equal(r.t, fmt.Sprintf("history after step %d", r.step), fmt.Sprint(got), fmt.Sprint(room.messages))
			equal(r.t, fmt.Sprintf("slots after step %d", r.step), listSlots(n, room.name), room.values())
		}
	}
	for _, m := range r.members {
		if m.client == nil {
			r.connect(m)
		}
		for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			if r.apply(m, m.client.Rest()); m.hadGap {
				r.disconnect(m, 0)
				r.connect(m)
			} else if m.agrees() {
				break
			}
			if time.Since(began) > testkit.Patience {
				r.t.Fatalf("after step %d a member has %v and %v, want %v and %v", r.step, m.messages, m.slots, m.room.messages, m.room.slots)
			}
		}
	}
}

func (m *modelMember) agrees() bool {
	maps.DeleteFunc(m.messages, func(cursor, _ string) bool { return history.Seq(cursor) <= m.room.outgrown })
	for _, want := range m.room.messages {
		if data, has := m.messages[want.cursor]; !has || data != want.data && !m.firstRelease {
			return false
		}
	}
	return m.firstRelease || len(m.messages) == len(m.room.messages) && maps.Equal(m.slots, m.room.values())
}
