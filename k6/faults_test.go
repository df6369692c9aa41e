package k6_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// fault is given a connection's deliveries so far, and returns those to
// pass on in place of the newest.
type fault func(pushes [][]byte) [][]byte

// at replaces push number n, from one, with those that the numbers name.
func at(replacements map[int][]int) fault {
	return func(pushes [][]byte) (out [][]byte) {
		numbers, replaced := replacements[len(pushes)]
		if !replaced {
			numbers = []int{len(pushes)}
		}
		for _, n := range numbers {
			out = append(out, pushes[n-1])
		}
		return out
	}
}

// without also drops every delivery that has some text.
func (f fault) without(text string) fault {
	return func(pushes [][]byte) [][]byte {
		return slices.DeleteFunc(f(pushes), func(push []byte) bool { return bytes.Contains(push, []byte(text)) })
	}
}

// delivery matches a message, a slot's value, or an event of pusher.js.
var delivery = regexp.MustCompile(`^{("op":"message"|"op":"state"|"event":"k6")`)

func hangUp(conn *websocket.Conn) { _ = conn.CloseNow() } // fails only if it is closed already

// startFaultyProxy returns the URL of a proxy that spoils the node's deliveries.
func startFaultyProxy(t *testing.T, node *gatewaytest.Node, spoil fault) string {
	return startProxy(t, node, delivery, spoil)
}

// startProxy is the same for any pushes that match.
func startProxy(t *testing.T, node *gatewaytest.Node, match *regexp.Regexp, spoil fault) string {
	plain := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.Address})
	plain.Transport = node.HTTP.Transport
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" { // Pusher's HTTP API
			plain.ServeHTTP(w, r)
			return
		}
		ctx := t.Context()
		gateway, _, err := websocket.Dial(ctx, node.URL()+r.RequestURI, &websocket.DialOptions{HTTPClient: node.HTTP}) //nolint:bodyclose // the library does
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer hangUp(gateway)
		client, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer hangUp(client)
		relay := func(from, to *websocket.Conn, change func([]byte) [][]byte) {
			defer hangUp(to)
			for _, frame, err := from.Read(ctx); err == nil; _, frame, err = from.Read(ctx) {
				for _, frame := range change(frame) {
					_ = to.Write(ctx, websocket.MessageText, frame) // the other relay sees a broken connection
				}
			}
		}
		go relay(client, gateway, func(frame []byte) [][]byte { return [][]byte{frame} })
		var pushes [][]byte
		relay(gateway, client, func(frame []byte) [][]byte {
			if !match.Match(frame) {
				return [][]byte{frame}
			}
			pushes = append(pushes, frame)
			return spoil(pushes)
		})
	}))
	t.Cleanup(proxy.Close)
	return "ws" + strings.TrimPrefix(proxy.URL, "http") + "/ws"
}

// One member sends itself five messages, so every count is known exactly.
func TestEachFaultIsCountedAndFailsTheRun(t *testing.T) {
	needK6(t)
	node := gatewaytest.Start(t)
	for _, c := range []struct {
		name    string
		spoil   fault
		crossed []string
		count   int // of the first of those
	}{
		{"one lost, and the last", at(map[int][]int{2: {}, 5: {}}), []string{"messages_lost"}, 2},
		{"the last doubled", at(map[int][]int{5: {5, 5}}), []string{"messages_doubled"}, 1},
		{"two swapped", at(map[int][]int{2: {}, 3: {3, 2}}), []string{"messages_misordered"}, 1},
		{"none delivered", func([][]byte) [][]byte { return nil }, []string{"messages_lost", "messages_received"}, 5},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			o := run(t, "chat.js", aim(node), "WS_URL="+startFaultyProxy(t, node, c.spoil), "CONNECTIONS=1", "TIMEOUT=5s")
			o.expect(exitThresholds, "")
			if count := o.Metrics[c.crossed[0]].Count; count != c.count || !slices.Equal(o.crossed(), c.crossed) {
				t.Errorf("crossed %v and counted %d, want %v and %d:\n%s", o.crossed(), count, c.crossed, c.count, o.output)
			}
		})
	}
}

// Each run has one member, and five rounds, events or values of one slot.
func TestNotificationsStateAndPusherCountTheirFaults(t *testing.T) {
	needK6(t)
	node := gatewaytest.Start(t, pusherApp...)
	type counts struct{ Lost, Doubled, Misordered, Failures int }
	check := func(script string, spoil fault, exit int, want counts) func(*testing.T) {
		return func(t *testing.T) {
			o := run(t, script, aim(node), "WS_URL="+startFaultyProxy(t, node, spoil), "CONNECTIONS=1", "SLOTS=1", "TIMEOUT=5s")
			o.expect(exit, "")
			m := o.Metrics
			testkit.Equal(t, o.output, counts{m["messages_lost"].Count, m["messages_doubled"].Count, m["messages_misordered"].Count, m["failures"].Count}, want)
		}
	}
	const lastValue = `"seq":4`
	testkit.Concurrently(t, map[string]func(*testing.T){
		// A round has two messages. The second round comes after the third, and the last not at all.
		"notifications": check("notify.js", at(map[int][]int{1: {1, 1}, 3: {}, 4: {}, 6: {6, 3, 4}, 9: {}, 10: {}}), exitThresholds, counts{2, 1, 2, 0}),
		"Pusher":        check("pusher.js", at(map[int][]int{1: {1, 1}, 2: {}, 3: {3, 2}, 5: {}}), exitThresholds, counts{1, 1, 1, 0}),
		// The member and the one that joins late each lack the last value.
		"state":                       check("state.js", at(map[int][]int{1: {1, 1}, 2: {}, 3: {3, 2}}).without(lastValue), exitThresholds, counts{2, 1, 1, 0}),
		"a skipped value is no fault": check("state.js", at(map[int][]int{2: {}, 4: {}}), 0, counts{}),
	})
}

// k6 itself drops a greeting now and then, which is no fault of the gateway.
func TestPusherConnectsOnceMoreAfterALostGreeting(t *testing.T) {
	needK6(t)
	node := gatewaytest.Start(t, pusherApp...)
	lose := func(count int64) outcome {
		var greetings atomic.Int64
		proxy := startProxy(t, node, regexp.MustCompile("pusher:connection_established"), func(pushes [][]byte) [][]byte {
			if greetings.Add(1) <= count {
				return nil
			}
			return pushes
		})
		return run(t, "pusher.js", aim(node), "WS_URL="+proxy, "CONNECTIONS=1")
	}
	lose(1).expect(0, "messages_received")
	if o := lose(2); o.exit == 0 || !strings.Contains(o.output, "no pusher:connection_established") {
		t.Fatalf("k6 exited with %d after two lost greetings:\n%s", o.exit, o.output)
	}
}
