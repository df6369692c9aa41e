package k6_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// fault is given a connection's message pushes so far, and returns those to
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

func hangUp(conn *websocket.Conn) { _ = conn.CloseNow() } // fails only if it is closed already

// startFaultyProxy returns the URL of a proxy that spoils the node's deliveries.
func startFaultyProxy(t *testing.T, node *gatewaytest.Node, spoil fault) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := t.Context()
		gateway, err := node.TryDial(ctx)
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
			if !bytes.HasPrefix(frame, []byte(`{"op":"message"`)) {
				return [][]byte{frame}
			}
			pushes = append(pushes, frame)
			return spoil(pushes)
		})
	}))
	t.Cleanup(proxy.Close)
	return "ws" + strings.TrimPrefix(proxy.URL, "http")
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
