package session_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
	"github.com/roomcast/roomcast/poller"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// lines is a whole dialect with no JSON and no WebSocket. A request is a line of
// words: an id or "-", an operation, and its arguments.
type lines struct {
	*poller.Conn
	session session.Session
	reason  session.Reason
}

func (c *lines) OnData(p []byte) (consumed int) {
	for !c.Paused() && c.reason == session.ByClient {
		line, _, whole := bytes.Cut(p[consumed:], []byte("\n"))
		if !whole {
			break
		}
		consumed += len(line) + 1
		id, words := parse(line)
		if call := c.session.Begin(id, words[0] == "say", line); call != nil {
			handle(call, words)
		}
	}
	return consumed
}

func (c *lines) Retry(line []byte) {
	id, words := parse(line)
	handle(c.session.Start(id), words)
}

func parse(line []byte) (session.RequestID, []string) {
	words := append(strings.Fields(string(line)), "")
	if id, err := strconv.Atoi(words[0]); err == nil {
		return session.RequestID(id), words[1:]
	}
	return session.NoID, words[1:]
}

func handle(call *session.Call, words []string) {
	switch words[0] {
	case "token":
		call.SignIn(session.Credentials{Token: words[1]}, ok)
	case "name":
		call.SignIn(session.Credentials{NamesUser: true, User: words[1]}, ok)
	case "join":
		call.Join(hub.Join{Room: words[1]}, ok)
	case "leave":
		call.Leave(words[1], ok)
	case "say":
		call.Publish(hub.Publication{Room: words[1], Data: []byte(words[2])}, words[3] == "again", ok)
	case "ping":
		call.Ping(ok)
	}
}

func ok[T any](id session.RequestID, _ T) []byte { return fmt.Appendln(nil, id, "ok") }

var pushes = &event.Encoder{Encode: func(e *event.Event) []byte {
	if e.Kind == event.Left {
		return fmt.Appendln(nil, "left", e.Room)
	}
	return fmt.Appendln(nil, e.User, "said", string(e.Data))
}}

func (c *lines) EncodeError(id session.RequestID, e *event.Error) []byte {
	if id == session.NoID {
		return fmt.Appendln(nil, "-", e.Code)
	}
	return fmt.Appendln(nil, id, e.Code)
}

func (c *lines) End(reason session.Reason, _ string) {
	c.reason = reason
	c.Send(fmt.Appendln(nil, "end", reason))
	c.Close(time.Second)
}

func (c *lines) Transport() *poller.Conn { return c.Conn }
func (c *lines) Output() fanout.Output   { return fanout.Output{Encoder: pushes, Sink: c} }
func (c *lines) Deliver(encoded []byte)  { c.Send(encoded) }
func (c *lines) Reply(reply []byte)      { c.Send(reply) }
func (c *lines) OnTimer()                { c.session.TimerFired() }
func (c *lines) OnShutdown()             { c.session.Drain() }
func (c *lines) OnClose(error)           { c.session.Closed(c.reason) }

// serve returns a function that connects a client to the node in that dialect.
func serve(t *testing.T, n *roomstest.Node, opts session.Options) (dial func() *client) {
	opts.Hub, opts.Metrics = (*control.Control)(n.Hub).Hub(), prometheus.NewRegistry()
	opts.Tokens = auth.NewVerifier(auth.Options{Secret: gatewaytest.JWTSecret})
	t.Cleanup(opts.Tokens.Close)
	server := session.NewServer(opts)
	return func() *client {
		conn := n.Dial(func(conn *poller.Conn) poller.Handler {
			c := &lines{Conn: conn, reason: session.ByClient}
			c.session.Open(server, c, func(string) string { return "" })
			return c
		})
		testkit.Check(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
		return &client{conn, bufio.NewReader(conn), t}
	}
}

type client struct {
	net.Conn
	reader *bufio.Reader
	t      *testing.T
}

func (c *client) send(requests ...string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, strings.Join(requests, "\n")+"\n")
	testkit.Check(c.t, err)
	return c
}

func (c *client) next() string {
	c.t.Helper()
	line, err := c.reader.ReadString('\n')
	testkit.Check(c.t, err)
	return strings.TrimSpace(line)
}

func (c *client) expect(want ...string) *client {
	c.t.Helper()
	for _, line := range want {
		testkit.Equal(c.t, "the next line", c.next(), line)
	}
	return c
}
