package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestClientOnAnotherOriginRenewsItsToken(t *testing.T) { overBothTransports(t, testRenewal) }

func testRenewal(t *testing.T, transport string) {
	const tokenLife = 4 * time.Second
	var asked atomic.Int32
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/token":
			fmt.Fprint(w, "<!doctype html><title>An application</title>")
		case asked.Add(1) == 1:
			http.Error(w, "<html><h1>502 Bad Gateway</h1></html>", http.StatusBadGateway)
		default:
			fmt.Fprint(w, gatewaytest.Token("ada", gatewaytest.Fields{"exp": time.Now().Add(tokenLife).Unix()}))
		}
	}))
	defer application.Close()
	node := gatewaytest.Start(t, "--allowed-origins", application.URL)

	p := openTab(t, application.URL)
	p.expectInConsole("status of (502|410)")
	p.run(`const { connect } = await import(%s);
		Object.assign(window, { outage: undefined, seen: [] });
		async function token() {
			await outage;
			return (await fetch("/token")).text();
		}
		window.client = connect(%s, { token, transports: [%s] });
		window.room = client.join("lobby");
		room.on("message", ({ data }) => seen.push(data));
		await room.ready`, node.URL()+"/client.js", node.SocketURL(), transport)

	testkit.Eventually(t, "a connection that has outlived its first token", func() bool {
		var list struct {
			Items []struct {
				AgeMS int64 `json:"age_ms"`
			}
		}
		node.API(http.MethodGet, "/connections", "", &list)
		return len(list.Items) == 1 && list.Items[0].AgeMS > (tokenLife+time.Second).Milliseconds()
	})
	p.run(`await room.publish("renewed")`)

	// While the application gives no token, the present one runs out.
	p.run(`outage = new Promise((resolve) => (window.endOutage = resolve))`)
	p.await(`client.state === "reconnecting"`)
	testkit.Eventually(t, "a close for an expired token", func() bool { return node.Metric(`roomcast_closes_total{reason="token_expired"}`) > 0 })
	node.Publish("lobby", `"meanwhile"`)
	p.run(`endOutage(); await room.publish("back")`)
	p.await(`seen.join() === "renewed,meanwhile,back"`)
}
