package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// expectUnavailable requires an upgrade to be refused with 503 and a cause.
func expectUnavailable(t *testing.T, n *Node, cause string) {
	t.Helper()
	c := testkit.DialTCP(t, n.Address)
	c.Write([]byte(testkit.UpgradeRequest(n.Address, "/ws")))
	status, header, body := c.Response()
	equal(t, "the status of an upgrade", status, http.StatusServiceUnavailable)
	equal(t, "Retry-After", header.Get("Retry-After"), "1")
	contains(t, body, cause)
}

func TestADrainingNodeRefusesUpgrades(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--history-size=0")
		n.API(http.MethodPost, "/nodes/"+n.Name+"/drain", "", nil)
		expectUnavailable(t, n, "draining")
		n.AwaitMetric(`roomcast_refusals_total{cause="unavailable"}`, 1)
		equal(t, "the status of a file", n.Status(n.URL()+"/client.js"), http.StatusOK)
	})
}

func TestATokenLargerThanAMessageIsNamed(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--max-message=1KiB", "--compression")
	large := Token("ada", Fields{"groups": strings.Repeat("g", 1024)})
	for _, mode := range []websocket.CompressionMode{websocket.CompressionDisabled, websocket.CompressionNoContextTakeover} {
		c := n.Dial(websocket.DialOptions{CompressionMode: mode})
		c.Send("hello", Fields{"token": large})
		refusal := c.Expect("error")
		equal(t, "code", refusal.Code, "too_large")
		contains(t, refusal.Message, "token", "1024 bytes", "--max-message")
		c.ExpectClose(1009)
	}
	renewing := rawMember(t, n, "ada", "r")
	renewing.Send(testkit.Text(`{"op":"hello","token":"` + large + `"}`))
	contains(t, renewing.ExpectClose(1009), "token", "1024 bytes", "--max-message")
	n.AwaitMetric(`roomcast_closes_total{reason="too_large"}`, 3)
}
