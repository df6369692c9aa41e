package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// confirmLedger runs beside a [ledger]. A backend publishes messages that want a confirmation, on any
// node and with retries under a key. A member on any node tries to confirm two of every three.
type confirmLedger struct {
	flags []string
	stop  context.CancelFunc
	done  chan struct{}

	mu        sync.Mutex
	sent      []confirmOutcome        // by number, which is each message's data
	webhooks  map[int]map[string]bool // the ids, by number
	malformed []string
}

type confirmOutcome struct {
	// tried says that a confirm was sent, and inTime that one was answered ok before the message was due.
	tried, inTime bool
}

const ledgerConfirmTime = 2 * time.Second

func newConfirmLedger(t *testing.T) *confirmLedger {
	cl := &confirmLedger{webhooks: map[int]map[string]bool{}, done: make(chan struct{})}
	url := startBackend(t, func(_ http.ResponseWriter, _ *http.Request, c call) {
		cl.mu.Lock()
		defer cl.mu.Unlock()
		var number *int
		if json.Unmarshal(c.Data.Data, &number) != nil || number == nil {
			cl.malformed = append(cl.malformed, string(c.Data.Data))
			return
		}
		if cl.webhooks[*number] == nil {
			cl.webhooks[*number] = map[string]bool{}
		}
		cl.webhooks[*number][c.ID] = true
	})
	cl.flags = []string{"--webhook-url", url, "--hook-secret", hookSecret, onlyUnconfirmed}
	return cl
}

func (cl *confirmLedger) start(l *ledger, seed uint64) {
	ctx, abort := context.WithCancel(context.Background())
	publishing, stop := context.WithCancel(ctx)
	cl.stop = stop
	l.t.Cleanup(func() { abort(); <-cl.done })
	random := rand.New(rand.NewPCG(seed, 200))
	go func() {
		defer close(cl.done)
		for number := 0; publishing.Err() == nil; number++ {
			room, began := fmt.Sprint("inbox", number%8), time.Now()
			var outcome confirmOutcome
			if cursor := publishUntilStored(ctx, l.nodes, random, room, number); number%3 != 0 {
				outcome.tried = true
				outcome.inTime = tryConfirm(ctx, l.nodes[random.IntN(len(l.nodes))], room, cursor) && time.Since(began) < ledgerConfirmTime
			}
			cl.mu.Lock()
			cl.sent = append(cl.sent, outcome)
			cl.mu.Unlock()
			time.Sleep(50 * time.Millisecond)
		}
	}()
}

func publishUntilStored(ctx context.Context, nodes []*Node, random *rand.Rand, room string, number int) (cursor string) {
	body := fmt.Sprintf(`{"data":%d,"key":"%[1]d","confirm_ms":%d}`, number, ledgerConfirmTime.Milliseconds())
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		var answer struct{ Cursor string }
		response, err := nodes[random.IntN(len(nodes))].Try(http.MethodPost, "/api/v1/rooms/"+room+"/messages", body)
		if err == nil && response.Status == http.StatusOK && json.Unmarshal(response.Body, &answer) == nil {
			return answer.Cursor
		}
	}
	return ""
}

func tryConfirm(ctx context.Context, n *Node, room, cursor string) bool {
	ctx, cancel := context.WithTimeout(ctx, ledgerConfirmTime)
	defer cancel()
	conn, err := n.TryDial(ctx)
	if err != nil {
		return false
	}
	defer func() { _ = conn.CloseNow() }()
	return answeredOK(ctx, conn, Fields{"op": "hello", "token": Token("reader")}) && answeredOK(ctx, conn, Fields{"op": "join", "room": room}) &&
		answeredOK(ctx, conn, Fields{"op": "confirm", "room": room, "target": cursor})
}

// answeredOK reports whether a request was answered ok.
func answeredOK(ctx context.Context, conn *websocket.Conn, request Fields) bool {
	var reply Frame
	request["id"] = 1
	for err := wsjson.Write(ctx, conn, request); err == nil && reply.ID == nil; {
		err = wsjson.Read(ctx, conn, &reply)
	}
	return reply.Op == "ok"
}

// audit requires one webhook for each message that nobody tried to confirm, and none for one that was confirmed in time.
func (cl *confirmLedger) audit(l *ledger) {
	l.t.Helper()
	l.await("every message that wants a confirmation to have it or its webhook", func() bool {
		select {
		case <-cl.done:
		default:
			return false
		}
		cl.mu.Lock()
		defer cl.mu.Unlock()
		for number, outcome := range cl.sent {
			if !outcome.tried && cl.webhooks[number] == nil {
				return false
			}
		}
		return true
	})
	for _, n := range l.nodes {
		n.AwaitMetric(waitingMetric, 0)
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	confirmed := 0
	for number, outcome := range cl.sent {
		if outcome.inTime {
			confirmed++
		}
		if count := len(cl.webhooks[number]); count > 1 || count > 0 && outcome.inTime {
			l.t.Errorf("message %d has %d webhooks; confirmed in time: %v", number, count, outcome.inTime)
		}
	}
	if confirmed == 0 || len(cl.webhooks) == 0 || len(cl.malformed) > 0 {
		l.t.Errorf("%d confirmed, %d webhooks, and some with the data %q", confirmed, len(cl.webhooks), cl.malformed)
	}
	l.t.Logf("%d messages wanted a confirmation: %d got it in time, and %d had a webhook", len(cl.sent), confirmed, len(cl.webhooks))
}
