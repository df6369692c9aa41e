package e2e

import (
	"context"
	"encoding/json"
	"fmt"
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
	cl := &confirmLedger{webhooks: map[int]map[string]bool{}}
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

func (cl *confirmLedger) start(l *ledger) {
	random := l.random(200)
	l.audits = append(l.audits, func() { cl.audit(l) })
	l.publishers.Go(func() {
		for number := 0; l.publishing.Err() == nil; number++ {
			room, began := fmt.Sprint("inbox", number%8), time.Now()
			body := fmt.Sprintf(`{"data":%d,"key":"%[1]d","confirm_ms":%d}`, number, ledgerConfirmTime.Milliseconds())
			var outcome confirmOutcome
			if cursor, _ := l.write(random, http.MethodPost, "/rooms/"+room+"/messages", body); number%3 != 0 {
				outcome.tried = true
				outcome.inTime = tryConfirm(l.ctx, l.nodes[random.IntN(len(l.nodes))], room, cursor) && time.Since(began) < ledgerConfirmTime
			}
			cl.mu.Lock()
			cl.sent = append(cl.sent, outcome)
			cl.mu.Unlock()
			time.Sleep(50 * time.Millisecond)
		}
	})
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
