package e2e

import (
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// This file speaks Pusher's protocol, with none of the gateway's code.

const (
	pusherKey    = "key-for-tests"
	pusherSecret = "a-pusher-secret-for-tests"
)

func pusherFlags(more ...string) []string {
	return append([]string{"--pusher-app-id=7", "--pusher-key=" + pusherKey, "--pusher-secret=" + pusherSecret, "--pusher-client-events"}, more...)
}

func pusherSign(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	_, _ = mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func pusherJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

type pusherFrame struct {
	Event, Channel string
	Data           json.RawMessage
	UserID         string `json:"user_id"`
	text           string
}

type pusherClient struct {
	t      *testing.T
	conn   *websocket.Conn
	socket string
	secret string
	frames chan pusherFrame
	// gaps are kept apart, since a cluster may report one at any time, as when a node answers late.
	gaps chan pusherFrame
	end  error // set before frames is closed
}

// dialPusher takes a path and query, and does not wait for the greeting.
func dialPusher(t *testing.T, n *Node, target string) *pusherClient {
	t.Helper()
	options := &websocket.DialOptions{HTTPClient: n.HTTP, CompressionMode: websocket.CompressionContextTakeover}
	conn, _, err := websocket.Dial(t.Context(), n.URL()+target, options) //nolint:bodyclose // the library does
	testkit.Check(t, err)
	conn.SetReadLimit(-1)
	c := &pusherClient{t: t, conn: conn, secret: pusherSecret, frames: make(chan pusherFrame, 1024), gaps: make(chan pusherFrame, 1024)}
	go func() {
		defer close(c.frames)
		for c.end == nil {
			var text []byte
			if _, text, c.end = conn.Read(context.Background()); c.end == nil {
				f := pusherFrame{text: string(text)}
				if c.end = json.Unmarshal(text, &f); f.Event == "pusher:gap" {
					c.gaps <- f
				} else {
					c.frames <- f
				}
			}
		}
	}()
	t.Cleanup(func() {
		_ = conn.CloseNow()
		for range c.frames {
			continue
		}
	})
	return c
}

func connectPusher(t *testing.T, n *Node) *pusherClient {
	t.Helper()
	return dialPusher(t, n, "/app/"+pusherKey+"?protocol=7&client=js&version=8.6.0").greeted()
}

func (c *pusherClient) greeted() *pusherClient {
	c.t.Helper()
	var greeting struct {
		Socket  string `json:"socket_id"`
		Timeout int    `json:"activity_timeout"`
	}
	testkit.Check(c.t, json.Unmarshal([]byte(c.expect("pusher:connection_established", "")), &greeting))
	if c.socket = greeting.Socket; greeting.Timeout < 1 || strings.Trim(c.socket, "0123456789") != "." {
		c.t.Fatalf("the greeting is %+v", greeting)
	}
	return c
}

func (c *pusherClient) sendText(text string) {
	c.t.Helper()
	testkit.Check(c.t, c.conn.Write(c.t.Context(), websocket.MessageText, []byte(text)))
}

func (c *pusherClient) send(event string, data any) {
	c.t.Helper()
	c.sendText(pusherJSON(Fields{"event": event, "data": data}))
}

func (c *pusherClient) whisper(channel, event string, data any) {
	c.t.Helper()
	c.sendText(pusherJSON(Fields{"event": event, "channel": channel, "data": data}))
}

func (c *pusherClient) next() pusherFrame {
	c.t.Helper()
	f := testkit.Receive(c.t, "a frame", c.frames)
	if f.text == "" {
		c.t.Fatalf("the connection has ended: %v", c.end)
	}
	return f
}

// expect returns the next frame's data, which must be a string.
func (c *pusherClient) expect(event, channel string) (data string) {
	c.t.Helper()
	if f := c.next(); f.Event != event || f.Channel != channel || json.Unmarshal(f.Data, &data) != nil {
		c.t.Fatalf("got %.500s, want %s on %q with a string as its data", f.text, event, channel)
	}
	return data
}

func (c *pusherClient) expectData(event, channel, data string) {
	c.t.Helper()
	equal(c.t, "the data of "+event, c.expect(event, channel), data)
}

// expectError takes the code as JSON.
func (c *pusherClient) expectError(code, mention string) {
	c.t.Helper()
	contains(c.t, c.next().text, `{"event":"pusher:error","data":{"message":"`, mention, `"code":`+code+"}")
}

func (c *pusherClient) expectRefusal(channel, code, mention string) {
	c.t.Helper()
	c.expectError(code, mention)
	contains(c.t, c.expect("pusher:subscription_error", channel), mention)
}

func (c *pusherClient) expectGap(channel string) {
	c.t.Helper()
	equal(c.t, "the gap", testkit.Receive(c.t, "a gap", c.gaps).text, `{"event":"pusher:gap","channel":"`+channel+`","data":"{}"}`)
}

// expectNothing makes a round trip, which comes after all that has reached the node.
func (c *pusherClient) expectNothing() {
	c.t.Helper()
	c.send("pusher:ping", Fields{})
	c.expectData("pusher:pong", "", "{}")
}

func (c *pusherClient) expectClose(code websocket.StatusCode) {
	c.t.Helper()
	if f := testkit.Receive(c.t, "the close", c.frames); f.text != "" {
		c.t.Fatalf("got %.500s, want the close code %d", f.text, code)
	}
	equal(c.t, "close code", websocket.CloseStatus(c.end), code)
}

func (c *pusherClient) close() { _ = c.conn.Close(websocket.StatusNormalClosure, "") }

// ask sends a subscription that is signed, with at most one channel_data.
func (c *pusherClient) ask(channel string, channelData ...string) {
	c.t.Helper()
	data := Fields{"channel": channel, "auth": ""}
	if strings.HasPrefix(channel, "private-") || strings.HasPrefix(channel, "presence-") {
		data["auth"] = pusherKey + ":" + pusherSign(c.secret, strings.Join(append([]string{c.socket, channel}, channelData...), ":"))
	}
	for _, text := range channelData {
		data["channel_data"] = text
	}
	c.send("pusher:subscribe", data)
}

// subscribe must succeed, and returns the answer's data.
func (c *pusherClient) subscribe(channel string, channelData ...string) string {
	c.t.Helper()
	c.ask(channel, channelData...)
	return c.expect("pusher_internal:subscription_succeeded", channel)
}

func (c *pusherClient) askToSignIn(userData string) {
	c.t.Helper()
	c.send("pusher:signin", Fields{"user_data": userData, "auth": pusherKey + ":" + pusherSign(c.secret, c.socket+"::user::"+userData)})
}

func (c *pusherClient) signIn(userData string) *pusherClient {
	c.t.Helper()
	c.askToSignIn(userData)
	equal(c.t, "the answer to a sign-in", c.next().text, `{"event":"pusher:signin_success","data":{"user_data":`+pusherJSON(userData)+"}}")
	return c
}

func pusherMember(id string) string { return `{"user_id":"` + id + `"}` }

// pusherCall is a request to the HTTP API, which a test may spoil before it is sent.
type pusherCall struct {
	method, path, body string
	query              url.Values
}

// newPusherCall takes a route after the app's id, with any query. It is not signed yet.
func newPusherCall(method, route, body string) *pusherCall {
	route, query, _ := strings.Cut(route, "?")
	c := &pusherCall{method: method, path: "/apps/7" + route, body: body}
	c.query, _ = url.ParseQuery(query)
	c.query.Set("auth_key", pusherKey)
	c.query.Set("auth_timestamp", fmt.Sprint(time.Now().Unix()))
	if c.query.Set("auth_version", "1.0"); body != "" {
		c.query.Set("body_md5", fmt.Sprintf("%x", md5.Sum([]byte(body))))
	}
	return c
}

func (c *pusherCall) sign(secret string) *pusherCall {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(c.query)) {
		pairs = append(pairs, key+"="+c.query.Get(key))
	}
	c.query.Set("auth_signature", pusherSign(secret, c.method+"\n"+c.path+"\n"+strings.Join(pairs, "&")))
	return c
}

func (c *pusherCall) target() string {
	return (&url.URL{Path: c.path, RawQuery: c.query.Encode()}).String()
}

// send returns the status, a space and the body.
func (c *pusherCall) send(t *testing.T, n *Node) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), c.method, n.URL()+c.target(), strings.NewReader(c.body))
	testkit.Check(t, err)
	response, err := n.HTTP.Do(request)
	testkit.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func pusherGet(t *testing.T, n *Node, route string) string {
	t.Helper()
	return newPusherCall(http.MethodGet, route, "").sign(pusherSecret).send(t, n)
}

func pusherPost(t *testing.T, n *Node, route string, body Fields) string {
	t.Helper()
	return newPusherCall(http.MethodPost, route, pusherJSON(body)).sign(pusherSecret).send(t, n)
}

func pusherTrigger(t *testing.T, n *Node, channel, event, data string) {
	t.Helper()
	equal(t, "a trigger's answer", pusherPost(t, n, "/events", Fields{"channel": channel, "name": event, "data": data}), "200 {}")
}
