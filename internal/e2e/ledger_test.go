package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// ledger keeps publishers and members busy on some nodes. They act as careful clients do: a
// publisher retries with the same key, and a member resumes from its cursor, each on any node.
// At the end, the ledger compares what members saw with what was acknowledged.
type ledger struct {
	t     *testing.T
	nodes []*Node
	rooms []string
	seed  uint64

	publishing, ctx         context.Context
	stopPublishing, stopAll context.CancelFunc
	publishers, members     sync.WaitGroup
	// audits are those of other work that runs beside this, and are made once all publishers have stopped.
	audits []func()

	mu           sync.Mutex
	acknowledged map[string][]string   // by room
	seen         []map[string][]string // by member and room
	trail        map[string][]string   // by room: all but messages that members got, to explain a failure
	joined       int                   // rooms for which a member has its first cursor
	next         map[[2]int]int        // by member and publisher: the number of the message that is due
	complaints   []string
	resumes      int
	retries      int
	longestWait  time.Duration
}

// ledgerMember stays in all of a ledger's rooms until ctx ends, and gives record what it gets.
type ledgerMember func(ctx context.Context, l *ledger, number int, record func(via string, f Frame))

func startLedger(t *testing.T, nodes []*Node, seed uint64) *ledger {
	return newLedger(t, nodes, seed, "room").start()
}

// newLedger has eight rooms whose names start with prefix.
func newLedger(t *testing.T, nodes []*Node, seed uint64, prefix string) *ledger {
	l := &ledger{t: t, nodes: nodes, seed: seed, acknowledged: map[string][]string{}, trail: map[string][]string{}, next: map[[2]int]int{}}
	for i := range 8 {
		l.rooms = append(l.rooms, fmt.Sprint(prefix, i)) // in eight shards
	}
	l.ctx, l.stopAll = context.WithCancel(context.Background())
	l.publishing, l.stopPublishing = context.WithCancel(l.ctx)
	t.Cleanup(func() { l.stopAll(); l.publishers.Wait(); l.members.Wait() })
	return l
}

// start has two members on WebSockets for each node, and any others, join before the first publish.
func (l *ledger) start(others ...ledgerMember) *ledger {
	members := append(slices.Repeat([]ledgerMember{followOnWebSocket}, 2*len(l.nodes)), others...)
	for range members {
		l.seen = append(l.seen, map[string][]string{})
	}
	for i, follow := range members {
		l.members.Go(func() { follow(l.ctx, l, i, func(via string, f Frame) { l.record(i, via, f) }) })
	}
	l.await("members to join", func() bool { return l.joined == len(l.seen)*len(l.rooms) })
	for i := range 2 * len(l.rooms) {
		l.publishers.Go(func() { l.publish(i) })
	}
	return l
}

// random returns a generator for one goroutine.
func (l *ledger) random(stream int) *rand.Rand { return rand.New(rand.NewPCG(l.seed, uint64(stream))) }

// complain fails the test at its next await. The caller holds l.mu.
func (l *ledger) complain(format string, args ...any) {
	l.complaints = append(l.complaints, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (l *ledger) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// await calls done with l.mu held. It allows for several elections on a busy machine.
func (l *ledger) await(what string, done func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(4 * testkit.Patience); !l.t.Failed(); time.Sleep(20 * time.Millisecond) {
		l.mu.Lock()
		finished, complaints := done(), l.complaints
		l.mu.Unlock()
		switch {
		case len(complaints) > 0:
			l.t.Error(strings.Join(complaints[:min(len(complaints), 10)], "\n"))
		case finished:
			return
		case time.Now().After(deadline):
			l.t.Errorf("gave up waiting for %s", what)
		}
	}
	l.t.FailNow()
}

// connectToAny connects to one node after another, the home one first, until stay returns
// true.
func (l *ledger) connectToAny(ctx context.Context, user string, home int, random *rand.Rand, stay func(*Node, *websocket.Conn) bool) {
	for node, done := home%len(l.nodes), false; !done && ctx.Err() == nil; node = random.IntN(len(l.nodes)) {
		if conn, err := l.nodes[node].TryDial(ctx); err == nil {
			done = wsjson.Write(ctx, conn, Fields{"op": "hello", "token": Token(user)}) == nil && stay(l.nodes[node], conn)
			_ = conn.CloseNow()
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (l *ledger) publish(number int) {
	ctx, random := l.ctx, l.random(100+number)
	room, user, count, began := l.rooms[number%len(l.rooms)], fmt.Sprint("publisher", number), 0, time.Now()
	l.connectToAny(ctx, user, number, random, func(_ *Node, conn *websocket.Conn) bool {
		for {
			var reply Frame
			key := fmt.Sprint(number, "/", count)
			if wsjson.Write(ctx, conn, Fields{"op": "publish", "id": 1, "room": room, "data": key, "key": key}) == nil {
				_ = wsjson.Read(ctx, conn, &reply)
			}
			l.mu.Lock()
			if reply.Op == "ok" {
				l.acknowledged[room] = append(l.acknowledged[room], key+" "+reply.Cursor)
				l.longestWait = max(l.longestWait, time.Since(began))
			} else {
				l.retries++
			}
			l.mu.Unlock()
			if reply.Op != "ok" || l.publishing.Err() != nil {
				return reply.Op == "ok"
			}
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			count, began = count+1, time.Now()
		}
	})
}

func followOnWebSocket(ctx context.Context, l *ledger, number int, record func(string, Frame)) {
	cursors := map[string]string{}
	l.connectToAny(ctx, fmt.Sprint("member", number), number, l.random(number), func(node *Node, conn *websocket.Conn) bool {
		join := func(id int) {
			request := Fields{"op": "join", "id": id, "room": l.rooms[id]}
			if cursor := cursors[l.rooms[id]]; cursor != "" {
				request["since"] = cursor
			}
			_ = wsjson.Write(ctx, conn, request) // the next read fails too
		}
		for id := range l.rooms {
			join(id)
		}
		for {
			var f Frame
			if wsjson.Read(ctx, conn, &f) != nil {
				return false
			}
			if f.ID != nil {
				f.Room = l.rooms[*f.ID]
			}
			if f.Op == "error" && f.ID != nil {
				time.Sleep(100 * time.Millisecond)
				join(int(*f.ID))
			}
			if record(node.Name, f); f.Cursor != "" {
				cursors[f.Room] = f.Cursor
			}
		}
	})
}

func (l *ledger) record(member int, via string, f Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.Op != "message" {
		l.trail[f.Room] = append(l.trail[f.Room], fmt.Sprintln(time.Now().UTC().Format("15:04:05.000"), "member", member, "on", via, f.Op, f.Cursor, f.Message))
	}
	switch {
	case f.Op == "gap" || f.Recovered != nil && !*f.Recovered:
		l.complain("member %d on %s lost its place in %s (%s), although history holds everything", member, via, f.Room, f.Op)
	case f.Op == "error" && f.Code != "unavailable":
		l.complain("member %d on %s was refused: %s", member, via, f.Message)
	case f.Op == "message":
		var key string
		var publisher, count int
		_ = json.Unmarshal(f.Data, &key)
		_, _ = fmt.Sscanf(key, "%d/%d", &publisher, &count)
		if due := l.next[[2]int{member, publisher}]; count != due {
			l.complain("member %d on %s got %s at %s in %s, where %d/%d was due", member, via, key, f.Cursor, f.Room, publisher, due)
		}
		l.next[[2]int{member, publisher}] = count + 1
		l.seen[member][f.Room] = append(l.seen[member][f.Room], key+" "+f.Cursor)
	case f.Recovered != nil:
		l.resumes++
	case f.Op == "ok":
		l.joined++
	}
}

// call makes a request of the admin API on one node after another, until one is neither away nor
// unavailable. retried says that an earlier attempt may have taken effect, or still may.
func (l *ledger) call(random *rand.Rand, method, path, body string) (answer Response, retried bool) {
	for ; l.ctx.Err() == nil; retried = true {
		answer, err := l.nodes[random.IntN(len(l.nodes))].Try(method, "/api/v1"+path, body)
		if err == nil && answer.Status != http.StatusServiceUnavailable {
			return answer, retried
		}
		time.Sleep(20 * time.Millisecond)
	}
	return Response{}, retried
}

// write is a call that must succeed. It returns the cursor that the answer may have.
func (l *ledger) write(random *rand.Rand, method, path, body string) (cursor string, retried bool) {
	answer, retried := l.call(random, method, path, body)
	if answer.Status != http.StatusOK && l.ctx.Err() == nil {
		l.locked(func() { l.complain("%s %s: %d %s", method, path, answer.Status, answer.Body) })
	}
	var receipt struct{ Cursor string }
	_ = json.Unmarshal(answer.Body, &receipt)
	return receipt.Cursor, retried
}

// progress waits until every room has had some more messages acknowledged.
func (l *ledger) progress() {
	l.t.Helper()
	goal := map[string]int{}
	l.await("publishing to go on", func() bool {
		return !slices.ContainsFunc(l.rooms, func(room string) bool {
			if goal[room] == 0 {
				goal[room] = len(l.acknowledged[room]) + 8
			}
			return len(l.acknowledged[room]) < goal[room]
		})
	})
}

// audit requires that every member has seen every acknowledged message once, in one order.
func (l *ledger) audit() {
	l.t.Helper()
	l.progress()
	l.stopPublishing()
	stopped := false
	go func() {
		l.publishers.Wait()
		l.locked(func() { stopped = true })
	}()
	l.await("the last publishes", func() bool { return stopped })
	total, auditing := 0, ""
	defer func() {
		if l.t.Failed() {
			l.explain(auditing)
		}
	}()
	for _, room := range l.rooms {
		want := slices.Sorted(slices.Values(l.acknowledged[room]))
		total += len(want)
		auditing = room
		for member, seen := range l.seen {
			l.await(fmt.Sprintf("member %d to have the %d messages of %s", member, len(want), room), func() bool { return len(seen[room]) >= len(want) })
		}
		l.await("the comparison", func() bool {
			if !slices.Equal(slices.Sorted(slices.Values(l.seen[0][room])), want) {
				l.t.Errorf("%s: the %d messages seen are not the %d acknowledged", room, len(l.seen[0][room]), len(want))
			}
			for member, seen := range l.seen {
				if !slices.Equal(seen[room], l.seen[0][room]) {
					l.t.Errorf("%s: members 0 and %d saw different sequences", room, member)
				}
			}
			return true
		})
	}
	for _, audit := range l.audits {
		audit()
	}
	l.stopAll()
	l.members.Wait()
	l.await("the last complaints", func() bool { return true })
	l.t.Logf("%d messages acknowledged, %d deliveries checked, %d resumes, %d retries, longest publish %v",
		total, total*len(l.seen), l.resumes, l.retries, l.longestWait.Round(100*time.Millisecond))
}

// explain logs who lacks what in a room.
func (l *ledger) explain(room string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for member, seen := range l.seen {
		lacking := slices.DeleteFunc(slices.Clone(l.acknowledged[room]), func(m string) bool { return slices.Contains(seen[room], m) })
		l.t.Logf("member %d has %d messages, up to %q, and lacks %d: %q",
			member, len(seen[room]), seen[room][max(0, len(seen[room])-1):], len(lacking), lacking[:min(len(lacking), 20)])
	}
	l.t.Log(l.trail[room][max(0, len(l.trail[room])-300):])
}
