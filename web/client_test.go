package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestClientOnAnotherOriginRenewsItsToken(t *testing.T) {
	needBrowser(t)
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			fmt.Fprint(w, gatewaytest.Token("ada", gatewaytest.Fields{"exp": time.Now().Add(4 * time.Second).Unix()}))
		} else {
			fmt.Fprint(w, "<!doctype html><title>An application</title>")
		}
	}))
	defer application.Close()
	node := gatewaytest.Start(t, "--allowed-origins", application.URL)

	p := openTab(t, application.URL)
	p.run(`const { connect } = await import(%s);
		Object.assign(window, { asked: 0, outage: undefined, states: [], seen: [] });
		async function token() {
			asked++;
			await outage;
			return (await fetch("/token")).text();
		}
		window.client = connect(%s, { token });
		client.on("state", (state) => states.push(state));
		window.room = client.join("lobby");
		room.on("message", ({ data }) => seen.push(data));
		await room.ready`, node.URL()+"/client.js", node.SocketURL())

	// The second renewal comes after the first token's expiry.
	p.await(`asked >= 3`)
	p.run(`await room.publish("renewed")`)
	if states := eval[string](p, "states.join()"); states != "connecting,connected" {
		t.Fatalf("the states were %s, want one unbroken connection", states)
	}

	// While the application gives no token, the present one runs out.
	p.run(`outage = new Promise((resolve) => (window.endOutage = resolve))`)
	node.AwaitMetric(`roomcast_closes_total{reason="token_expired"}`, 1)
	node.Publish("lobby", `"meanwhile"`)
	p.run(`endOutage(); await room.publish("back")`)
	p.await(`seen.join() === "renewed,meanwhile,back"`)
}
