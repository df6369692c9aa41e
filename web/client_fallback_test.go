package web_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/web"
)

// startStrictProxy refuses upgrades, and gives the nodes the other requests in turn.
// It loses the answer to every third POST.
func startStrictProxy(t *testing.T, nodes ...*gatewaytest.Node) string {
	var requests, posts atomic.Int64
	upstream := &http.Transport{}
	forward := &httputil.ReverseProxy{
		Transport: upstream,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", nodes[int(requests.Add(1))%len(nodes)].Address
		},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.Method == http.MethodPost && posts.Add(1)%3 == 0 {
				r.StatusCode = http.StatusBadGateway
			}
			return nil
		},
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			http.Error(w, "no WebSocket here", http.StatusForbidden)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
		upstream.CloseIdleConnections()
	})
	return proxy.URL
}

// fallbackScript takes `connect`, `url` and `token`, and leaves `client` open and a summary in `result`.
// Its messages need several batches, and are volatile, so that no key hides one that is taken twice.
const fallbackScript = `
	const client = connect(url, { token });
	const room = client.join("lobby"), seen = [], states = [];
	room.on("message", ({ data }) => seen.push(data));
	await room.ready;
	client.on("state", (state) => states.push(state));
	const sent = Array.from({ length: 30 }, (_, i) => (i & 1 ? i + "é\r\n\ndata: 1".repeat(1500) : new Uint8Array(999).fill(i)));
	await Promise.all(sent.map((data) => room.publish(data, { volatile: true })));
	await Promise.all([new Promise((resolve) => room.on("message", ({ data }) => data === "last" && resolve())), room.publish("last")]);
	const result = [client.transport, JSON.stringify(seen) === JSON.stringify([...sent, "last"]), states.length].join();`

func TestClientFallsBackBehindAProxy(t *testing.T) {
	needBrowser(t)
	application := startApplication(t)
	nodes := gatewaytest.StartOn(t, gatewaytest.NewNATS(t).Start(), 2, "--allowed-origins", application, "--heartbeat=500ms")
	proxy := startStrictProxy(t, nodes...)

	t.Run("in a page, until it is kicked", func(t *testing.T) {
		p := openTab(t, application)
		p.expectInConsole("WebSocket|status of (502|410)")
		p.run(`const { connect } = await import(%s), url = %s, token = %s;`+fallbackScript+`
			Object.assign(window, { client, result, states, closeCode: 0 });
			client.on("error", (error) => (closeCode = error.closeCode))`, proxy+"/client.js", proxy+"/ws", gatewaytest.Token("ada"))
		testkit.Equal(t, "the result", eval[string](p, `result`), "sse,true,0")
		p.run(`performance.clearResourceTimings()`)
		p.until("answers to pings", func() bool { return eval[int](p, `performance.getEntriesByType("resource").length`) >= 3 })
		testkit.Equal(t, "changes of the state", eval[int](p, `states.length`), 0)
		nodes[0].API(http.MethodDelete, "/users/ada/connections", "", nil)
		p.await(`client.state === "closed" && closeCode === 4410`)
	})

	t.Run("a saved copy in Node, which then exits", func(t *testing.T) {
		if _, err := exec.LookPath("node"); err != nil {
			testkit.Unavailable(t, "there is no node on PATH")
		}
		saved := gatewaytest.File(t, "client.mjs", get(web.Public(web.Options{}), "/client.js").Body.String())
		program := script(`const { connect } = await import(%s), url = %s, token = %s;`, saved, proxy+"/ws", gatewaytest.Token("bo")) + fallbackScript +
			`process.stdout.write(result); client.publish("farewell", "bye").catch(() => {}); client.close();`
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		output, err := exec.CommandContext(ctx, "node", "--input-type=module", "--eval", program).CombinedOutput()
		testkit.Equal(t, "the output", string(output), "sse,true,0")
		testkit.Check(t, err)
		testkit.Eventually(t, "what was published just before the close", func() bool {
			var page struct{ Messages []any }
			nodes[0].API(http.MethodGet, "/rooms/farewell/messages", "", &page)
			return len(page.Messages) == 1
		})
	})
}
