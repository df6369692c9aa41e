package gatewaytest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/testkit"
)

// Fields is a JSON object: a request, or a token's claims.
type Fields = map[string]any

// Token returns one for a user that lasts an hour and opens every room. Any
// claims replace those, and a nil one is left out.
func Token(user string, claims ...Fields) string {
	all := jwt.MapClaims{"sub": user, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(), "read": []string{"*"}, "write": []string{"*"}}
	for _, some := range claims {
		maps.Copy(all, some)
	}
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, all).SignedString([]byte(JWTSecret))
	if err != nil {
		panic(err)
	}
	return token
}

// Frame is anything that the gateway sends.
type Frame struct {
	Op, Code, Message          string
	ID                         *int64
	Room, User, Cursor, Reason string
	Conn, Node, Next           string
	Data, Info                 json.RawMessage
	TS, Expires                int64
	RetryAfter                 int64 `json:"retry_after_ms"`
	Recovered                  *bool
	More, Gap                  bool
	Count                      int
	Messages, Users            []Frame
	// Text is the whole frame. It is empty in Messages and Users.
	Text string `json:"-"`
	// Bytes is nil unless the frame is binary. Then Text is only its JSON object.
	Bytes []byte `json:"-"`
	// EventID is what an EventSource would resume from after this event of a [Stream].
	EventID string `json:"-"`
}

func (f Frame) String() string { return fmt.Sprintf("%.300s", f.Text) }

// Client is a connection made with a WebSocket library that the gateway does not
// use. It reads all that comes, and keeps it until the test takes it.
type Client struct {
	Conn *websocket.Conn
	// Hello is the reply that [Node.Connect] got.
	Hello Frame

	t      testing.TB
	lastID int64
	post   func(text string) // takes the place of Conn in a [Stream]

	mu      sync.Mutex
	frames  []Frame
	end     error
	changed chan struct{}
}

// Dial connects without saying hello. There may be one set of options.
func (n *Node) Dial(options ...websocket.DialOptions) *Client {
	n.t.Helper()
	conn, err := n.TryDial(n.t.Context(), options...)
	testkit.Check(n.t, err)
	c := &Client{Conn: conn, t: n.t, changed: make(chan struct{}, 1)}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		c.read()
	}()
	n.t.Cleanup(func() { _ = conn.CloseNow(); <-stopped })
	return c
}

// TryDial returns a bare connection, which the caller must close. Any goroutine may call it.
func (n *Node) TryDial(ctx context.Context, options ...websocket.DialOptions) (*websocket.Conn, error) {
	o := append(options, websocket.DialOptions{})[0]
	o.HTTPClient = n.HTTP
	conn, _, err := websocket.Dial(ctx, n.SocketURL(), &o) //nolint:bodyclose // the library does
	if err == nil {
		conn.SetReadLimit(-1)
	}
	return conn, err
}

// Connect dials and says hello with a [Token].
func (n *Node) Connect(user string, claims ...Fields) *Client {
	n.t.Helper()
	c := n.Dial()
	c.Hello = c.OK("hello", Fields{"token": Token(user, claims...)})
	return c
}

func (c *Client) read() {
	for {
		var f Frame
		kind, text, err := c.Conn.Read(context.Background())
		if kind == websocket.MessageBinary {
			text, f.Bytes, _ = bytes.Cut(text, []byte("\n"))
		}
		if err == nil {
			err = json.Unmarshal(text, &f)
		}
		f.Text = string(text)
		if c.keep(f, err); err != nil {
			return
		}
	}
}

// keep takes the next frame, or why there are no more.
func (c *Client) keep(f Frame, end error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.end = end; end == nil {
		c.frames = append(c.frames, f)
	}
	flow.Signal(c.changed)
}

var errTimedOut = errors.New("nothing came in time")

// take removes the first frame that matches, waiting for one if need be.
func (c *Client) take(matches func(Frame) bool) (Frame, error) {
	deadline := time.NewTimer(testkit.Patience)
	defer deadline.Stop()
	for seen := 0; ; {
		c.mu.Lock()
		i, end := slices.IndexFunc(c.frames[seen:], matches), c.end
		if i >= 0 {
			defer c.mu.Unlock()
			f := c.frames[seen+i]
			if seen+i == 0 {
				c.frames = c.frames[1:]
			} else {
				c.frames = slices.Delete(c.frames, seen+i, seen+i+1)
			}
			return f, nil
		}
		seen = len(c.frames)
		c.mu.Unlock()
		if end != nil {
			return Frame{}, end
		}
		select {
		case <-c.changed:
		case <-deadline.C:
			return Frame{}, errTimedOut
		}
	}
}

func (c *Client) must(what string, matches func(Frame) bool) Frame {
	c.t.Helper()
	f, err := c.take(matches)
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.t.Fatalf("waiting for %s: %v; unread: %v", what, err, c.frames[:min(len(c.frames), 10)])
	}
	return f
}

// SendText sends one text message as it is.
func (c *Client) SendText(text string) {
	c.t.Helper()
	if c.post != nil {
		c.post(text)
		return
	}
	testkit.Check(c.t, c.Conn.Write(c.t.Context(), websocket.MessageText, []byte(text)))
}

// Send makes a request, and returns its id without waiting.
func (c *Client) Send(op string, fields Fields) int64 {
	c.t.Helper()
	c.lastID++
	request := Fields{"op": op, "id": c.lastID}
	maps.Copy(request, fields)
	text, err := json.Marshal(request)
	testkit.Check(c.t, err)
	c.SendText(string(text))
	return c.lastID
}

// Reply waits for the answer to a request.
func (c *Client) Reply(id int64) Frame {
	c.t.Helper()
	return c.must(fmt.Sprint("reply ", id), func(f Frame) bool { return f.ID != nil && *f.ID == id })
}

// Call makes a request and returns the answer, whatever it is.
func (c *Client) Call(op string, fields Fields) Frame {
	c.t.Helper()
	return c.Reply(c.Send(op, fields))
}

// OK is Call for a request that must succeed.
func (c *Client) OK(op string, fields Fields) Frame {
	c.t.Helper()
	reply := c.Call(op, fields)
	if reply.Op != "ok" {
		c.t.Fatalf("%s %.200v: %v", op, fields, reply)
	}
	return reply
}

// Refused is Call for a request that must fail with a code.
func (c *Client) Refused(code, op string, fields Fields) Frame {
	c.t.Helper()
	reply := c.Call(op, fields)
	if reply.Op != "error" || reply.Code != code {
		c.t.Fatalf("%s %.200v: got %v, want %s", op, fields, reply, code)
	}
	return reply
}

// Join must succeed. Any fields are added to the request.
func (c *Client) Join(room string, fields ...Fields) Frame {
	c.t.Helper()
	request := Fields{"room": room}
	for _, some := range fields {
		maps.Copy(request, some)
	}
	return c.OK("join", request)
}

// Publish must succeed. It returns the cursor.
func (c *Client) Publish(room string, data any) string {
	c.t.Helper()
	return c.OK("publish", Fields{"room": room, "data": data}).Cursor
}

func isNews(f Frame) bool { return f.Op != "beat" && f.Op != "mark" }

// Next returns the oldest frame that has not been taken, but for beats and marks.
func (c *Client) Next() Frame {
	c.t.Helper()
	return c.must("a frame", isNews)
}

// Expect is Next for a frame that must have an op.
func (c *Client) Expect(op string) Frame {
	c.t.Helper()
	f := c.Next()
	if f.Op != op {
		c.t.Fatalf("got %v, want a %s", f, op)
	}
	return f
}

// ExpectData is Next for messages, each of which must have some JSON as its data.
func (c *Client) ExpectData(data ...string) (last Frame) {
	c.t.Helper()
	for _, want := range data {
		if last = c.Expect("message"); string(last.Data) != want {
			c.t.Fatalf("got %v, want the data %.200s", last, want)
		}
	}
	return last
}

// Await returns the oldest frame with an op, and leaves the others.
func (c *Client) Await(op string) Frame {
	c.t.Helper()
	return c.must("a "+op, func(f Frame) bool { return f.Op == op })
}

// Rest makes a round trip, and takes all that came before it but for beats and marks.
func (c *Client) Rest() (frames []Frame) {
	c.t.Helper()
	c.OK("ping", nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	frames, c.frames = c.frames, nil
	return slices.DeleteFunc(frames, func(f Frame) bool { return !isNews(f) })
}

// ExpectNothing fails the test unless [Client.Rest] is empty.
func (c *Client) ExpectNothing() {
	c.t.Helper()
	if frames := c.Rest(); len(frames) > 0 {
		c.t.Fatalf("got %v, want nothing", frames)
	}
}

// ExpectClose waits for the gateway to close with a code. Frames from before can still be taken.
func (c *Client) ExpectClose(code websocket.StatusCode) {
	c.t.Helper()
	if _, err := c.take(func(Frame) bool { return false }); websocket.CloseStatus(err) != code {
		c.t.Fatalf("the connection ended with %q, want the code %d", err, code)
	}
}

// Close ends the connection as a browser does.
func (c *Client) Close() { _ = c.Conn.Close(websocket.StatusNormalClosure, "") }
