package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestBadRequestsNameTheCauseAndKeepTheConnection(t *testing.T) {
	t.Parallel()
	// The token grants nothing, so each of these also shows that form is checked before rights.
	c := Start(t).Connect("ada", Fields{"read": nil, "write": nil})
	for request, cause := range map[string]string{
		``:                                   "not JSON",
		`{"op":"ping"`:                       "not JSON",
		`{"op":"ping"}{}`:                    "not JSON",
		`[1]`:                                "JSON object",
		`{}`:                                 `"op" is missing`,
		`{"OP":"ping"}`:                      `"op" is missing`,
		`{"op":7}`:                           `"op" must be a string`,
		`{"op":"dance"}`:                     `"dance"`,
		`{"op":"ping","id":"7"}`:             `"id"`,
		`{"op":"ping","id":1.5}`:             `"id"`,
		`{"op":"join"}`:                      "room name",
		`{"op":"join","room":5}`:             `"room" must be a string`,
		`{"op":"join","room":"a*"}`:          "*",
		`{"op":"join","room":".."}`:          `".."`,
		`{"op":"join","room":"a\nb"}`:        "control character",
		`{"op":"join","room":"a\ud800"}`:     "Unicode",
		`{"op":"join","room":"a","last":-1}`: `"last"`,
		`{"op":"leave","room":"a\u0000"}`:    "control character",
		`{"op":"publish","room":"a"}`:        `"data"`,
		`{"op":"presence","room":""}`:        "room name",

		`{"op":"join","room":"a","presence":"yes"}`:                                                          `"presence"`,
		`{"op":"history","room":"a","after":"nonsense"}`:                                                     `"after"`,
		`{"op":"history","room":"a","after":"1-1","before":"1-2"}`:                                           "not both",
		`{"op":"join","room":"` + strings.Repeat("é", 101) + `"}`:                                            "200 bytes",
		`{"op":"publish","room":"a","data":1,"key":"` + strings.Repeat("k", 201) + `"}`:                      "200 bytes",
		`{"op":"publish","room":"a","data":` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + `}`: "depth",
		`{"op":"publish","room":"a","data":` + strings.Repeat("[", 128) + strings.Repeat("]", 128) + `}`:     "128 deep",
	} {
		c.SendText(request)
		if f := c.Expect("error"); f.Code != "bad_request" || !strings.Contains(f.Message, cause) {
			t.Errorf("%.80s: got %v, want a bad_request with %s", request, f, cause)
		}
	}
	c.Refused("bad_request", "dance", nil)
	c.Refused("forbidden", "join", Fields{"room": "a"})
	c.SendText(`{"op":"ping"}`)
	c.ExpectNothing()
}

func TestBrokenFramesCloseOnlyTheirConnection(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--max-message=1kb", "--history-size=0")
		bystander := n.Connect("bob")
		bystander.Join("r")
		for code, frame := range map[int]testkit.Frame{
			1002: {Op: 3},
			1003: {Op: testkit.OpBinary, Payload: []byte(`{"op":"ping"}`)},
			1007: testkit.Text("{\"op\":\"publish\",\"room\":\"r\",\"data\":\"\xff\"}"),
			1009: testkit.Text(`{"op":"publish","room":"r","data":"` + strings.Repeat("x", 1025-37) + `"}`),
		} {
			c := rawMember(t, n, "ada", "r")
			c.Send(frame)
			c.ExpectClose(code)
		}
		data := `"` + strings.Repeat("x", 1024-37) + `"`
		bystander.SendText(`{"op":"publish","room":"r","data":` + data + `}`)
		bystander.ExpectData(data)
		n.AwaitMetric(`roomcast_closes_total{reason="protocol_error"}`, 3)
		n.AwaitMetric(`roomcast_closes_total{reason="too_large"}`, 1)
	})
}

func TestHeartbeat(t *testing.T) {
	t.Parallel()
	n := Start(t, "--heartbeat=2s", "--history-size=0")
	alive := n.Connect("ada")
	contains(t, alive.Hello.Text, `"heartbeat_ms":2000`, `"max_message":65536`, `"node":"`+n.Name+`"`, `"conn":"`)
	rawMember(t, n, "dead", "r").SkipToClose(4003) // it answers no ping
	n.AwaitMetric(`roomcast_limits_total{cause="ping_timeout"}`, 1)
	alive.Await("beat")
	alive.Await("beat")
	alive.ExpectNothing()
}

func TestOrigins(t *testing.T) {
	t.Parallel()
	strict, dev := Start(t, "--history-size=0", "--allowed-origins", "HTTPS://*.Example.com/, http://app.test:3000"), Start(t, "--dev", "--history-size=0")
	begun := time.Now()
	for _, c := range []struct {
		node   *Node
		origin string
		status int
	}{
		{strict, "http://" + strict.Address, 101}, {strict, "https://a.example.com", 101}, {strict, "http://app.test:3000", 101},
		{strict, "https://example.com", 403}, {strict, "http://a.example.com", 403}, {strict, "https://evilexample.com", 403},
		{strict, "https://a.example.com.evil.test", 403}, {strict, "http://app.test", 403}, {strict, "null", 403},
		{strict, "http://localhost:5173", 403}, {dev, "http://localhost:5173", 101}, {dev, "http://[::1]:1", 101}, {dev, "https://evil.test", 403},
	} {
		client := testkit.DialTCP(t, c.node.Address)
		client.Write([]byte(testkit.UpgradeRequest(c.node.Address, "/ws", "Origin: "+c.origin)))
		status, _, _ := client.Response()
		equal(t, c.origin, status, c.status)
	}
	strict.AwaitLog("origin=https://example.com")
	if lines := strings.Count(strict.Log(), "refused a page"); lines > 1+int(time.Since(begun)/(10*time.Second)) {
		t.Errorf("%d refusals were logged, want at most one in 10 s", lines)
	}
	equal(t, "subprotocol", strict.Dial(websocket.DialOptions{Subprotocols: []string{"other", "roomcast.v1"}}).Conn.Subprotocol(), "roomcast.v1")
}

func TestPublicPortServesFilesAndHealth(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--history-size=0", "--chat-page")
		for path, status := range map[string]int{
			"/": 200, "/client.js": 200, "/healthz": 200, "/readyz": 200, "/ws": 426, "/metrics": 404, "/api/v1/nodes": 404, "/debug/pprof/": 404,
		} {
			equal(t, path, n.Status(n.URL()+path), status)
		}
		response, err := n.HTTP.Get(n.URL() + "/client.js")
		testkit.Check(t, err)
		defer response.Body.Close()
		script, err := io.ReadAll(response.Body)
		testkit.Check(t, err)
		contains(t, string(script), "export function connect")
		n.Connect("ada") // through the same pool of connections
	})
}

func TestChatPageIsOffByDefault(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	equal(t, "status", n.Status(n.URL()+"/"), http.StatusNotFound)
}
