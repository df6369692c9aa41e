package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestClientSaysThatItsTokenIsTooLarge(t *testing.T) { overBothTransports(t, testLargeToken) }

func testLargeToken(t *testing.T, transport string) {
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/small":
			fmt.Fprint(w, gatewaytest.Token("ada", gatewaytest.Fields{"exp": time.Now().Add(4 * time.Second).Unix()}))
		case "/large":
			fmt.Fprint(w, gatewaytest.Token("ada", gatewaytest.Fields{"groups": strings.Repeat("g", 1024)}))
		default:
			fmt.Fprint(w, "<!doctype html><title>An application</title>")
		}
	}))
	defer application.Close()
	node := gatewaytest.Start(t, "--history-size=0", "--max-message=1KiB", "--allowed-origins", application.URL)

	p := openTab(t, application.URL)
	p.run(`const { connect } = await import(%s);
		Object.assign(window, { size: "/small", errors: [] });
		window.client = connect(%s, { token: async () => (await fetch(size)).text(), transports: [%s] });
		client.on("state", (state) => state === "connected" && (size = "/large"));
		client.on("error", ({ code, closeCode, message }) => {
			if (code === "too_large" && /token.*--max-message/.test(message)) errors.push(closeCode ?? "renewal");
		})`, node.URL()+"/client.js", node.SocketURL(), transport)
	p.await(`errors.includes("renewal")`)
	p.await(`errors.includes(1009)`) // the old token has expired, and the gateway refuses the next connection
}
