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
	"sync"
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
	// joinedAt is the step of its last join. No text that was obsolete by then may come.
	joinedAt int
}

type modelRun struct {
	t        *testing.T
	random   *rand.Rand
	nodes    []*Node
	rooms    []*modelRoom
	members  []*modelMember
	step     int
	obsolete map[string]int // by data, the step that made it so
}

func TestMembersEndUpWithTheModel(t *testing.T) {
	t.Parallel()
	flags := []string{"--history-size", strconv.Itoa(modelSize), "--client-rate=0"}
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		runModel(t, []*Node{Start(t, flags...)})
	})
	t.Run("two nodes", func(t *testing.T) {
		testkit.Long(t)
		t.Parallel()
		runModel(t, StartOn(t, NewNATS(t).Start(), 2, flags...))
	})
}

func runModel(t *testing.T, nodes []*Node) {
	awaitEdits(t, nodes...)
	r := &modelRun{t: t, random: rand.New(rand.NewPCG(*modelSeed, uint64(len(nodes)))), nodes: nodes, obsolete: map[string]int{}}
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
	}
	r.compare()
}

func pick[T any](r *modelRun, from []T) T { return from[r.random.IntN(len(from))] }

func (r *modelRun) act() {
	n, room, user, data := pick(r, r.nodes), pick(r, r.rooms), pick(r, []string{"ada", "bob", "eve"}), strconv.Itoa(r.step)
	path := "/rooms/" + room.name + "/messages"
	switch action := r.random.IntN(100); {
	case action < 35 || action < 65 && len(room.messages) == 0:
		var receipt struct{ Cursor string }
		n.API(http.MethodPost, path, fmt.Sprintf(`{"user":%q,"data":%s}`, user, data), &receipt)
		if room.messages = append(room.messages, modelMessage{receipt.Cursor, user, data}); len(room.messages) > modelSize {
			room.outgrown, room.messages = history.Seq(room.messages[0].cursor), room.messages[1:]
		}
	case action < 53:
		m := &room.messages[r.random.IntN(len(room.messages))]
		n.API(http.MethodPut, path+"/"+m.cursor, `{"data":`+data+`}`, nil)
		r.obsolete[m.data], m.data = r.step, data
	case action < 65:
		target := pick(r, room.messages)
		var rival sync.WaitGroup
		if other := pick(r, r.nodes); action%2 == 0 {
			r.obsolete[data] = r.step
			rival.Go(func() { _, _ = other.Try(http.MethodPut, "/api/v1"+path+"/"+target.cursor, `{"data":`+data+`}`) })
		}
		n.API(http.MethodDelete, path+"/"+target.cursor, "", nil)
		rival.Wait()
		r.remove(room, func(m modelMessage) bool { return m == target })
	case action < 66:
		n.API(http.MethodDelete, path, "", nil)
		r.remove(room, func(modelMessage) bool { return true })
	case action < 68:
		var got, want struct{ Messages int }
		n.API(http.MethodDelete, "/users/"+user+"/messages", "", &got)
		for _, room := range r.rooms {
			want.Messages += r.remove(room, func(m modelMessage) bool { return m.user == user })
		}
		equal(r.t, "the messages erased in step "+data, got, want)
	case action < 80:
		slot := pick(r, []string{"x", "y", "z"})
		if room.slots[slot] = (modelMessage{user: user, data: data}); action == 79 {
			data = "null"
			delete(room.slots, slot)
		}
		n.API(http.MethodPost, path, fmt.Sprintf(`{"user":%q,"slot":%q,"data":%s}`, user, slot, data), nil)
	default:
		if m := pick(r, r.members); m.client == nil {
			r.connect(m)
		} else {
			r.disconnect(m, r.random.IntN(4))
		}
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
	n.Kill()
	awaitEdits(r.t, n.Start())
}

func (r *modelRun) connect(m *modelMember) {
	m.node, m.joinedAt, m.slots = pick(r, r.nodes), r.step, slotView{}
	currentMessages(m.node, m.room.name) // so that the node has every change so far
	m.client = m.node.Connect("member")
	join := Fields{"last": modelSize, "state": !m.firstRelease}
	if m.cursor != "" {
		join["since"] = m.cursor
	}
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
		case push.Op == "purged" || push.Op == "gap":
			clear(m.messages)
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
		}
	}
	for _, m := range r.members {
		if m.client == nil {
			r.connect(m)
		}
		for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			if r.apply(m, m.client.Rest()); m.agrees() {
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
	sameValue := func(got string, want modelMessage) bool { return got == want.data }
	return m.firstRelease || len(m.messages) == len(m.room.messages) && maps.EqualFunc(m.slots, m.room.slots, sameValue)
}
