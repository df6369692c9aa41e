package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// This file has a [ledger]'s members other than plain WebSockets.

// toAnyNode sends each request to a random node, whatever its address says.
func (l *ledger) toAnyNode() *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, l.nodes[rand.N(len(l.nodes))].Address)
	}}
}

// followOnAStream acts as an EventSource that is opened again after a refusal.
func followOnAStream(ctx context.Context, l *ledger, _ int, record func(string, Frame)) {
	address := l.nodes[0].URL() + "/events?" + url.Values{"room": l.rooms, "token": {Token("listener")}}.Encode()
	lastID, joined := "", map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		request.Header.Set("Last-Event-ID", lastID)
		response, err := l.toAnyNode().RoundTrip(request)
		if err != nil {
			continue
		}
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusServiceUnavailable {
			record("a stream", Frame{Op: "error", Message: response.Status})
		}
		id, data := lastID, ""
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			var f Frame
			switch field, value, _ := strings.Cut(lines.Text(), ": "); {
			case field == "id":
				id = value
			case field == "data":
				data = value
			case lines.Text() != "": // an event counts once its empty line has come
			case json.Unmarshal([]byte(data), &f) != nil:
				lastID = id
			default:
				if f.Op == "mark" && !joined[f.Room] {
					joined[f.Room], f.Op = true, "ok"
				}
				lastID, data = id, ""
				record("a stream", f)
			}
		}
		_ = response.Body.Close()
	}
}

// dial returns a Go client that reconnects to any node, for as long as the ledger runs.
func (l *ledger) dial(user string) *client.Client {
	l.t.Helper()
	c, err := client.Dial(l.ctx, l.nodes[0].SocketURL(), &client.Options{Token: Token(user), HTTPClient: &http.Client{Transport: l.toAnyNode()}})
	testkit.Check(l.t, err)
	l.members.Go(func() {
		<-l.ctx.Done()
		_ = c.Close()
	})
	return c
}

// watch has a Go client join a room, and calls handle with l.mu held for each of its events.
func (l *ledger) watch(c *client.Client, name string, options *client.JoinOptions, handle func(client.Event)) *client.Room {
	l.t.Helper()
	room, err := c.Join(l.ctx, name, options)
	testkit.Check(l.t, err)
	l.members.Go(func() {
		for e, err := range room.Events(l.ctx) {
			l.locked(func() {
				if err == nil {
					handle(e)
				} else if l.ctx.Err() == nil {
					l.complain("the Go client left %s: %v", name, err)
				}
			})
		}
	})
	return room
}

func followWith(c *client.Client) ledgerMember {
	return func(ctx context.Context, l *ledger, _ int, record func(string, Frame)) {
		const via = "the Go client"
		var rooms sync.WaitGroup
		defer rooms.Wait()
		for _, name := range l.rooms {
			room, err := c.Join(ctx, name, nil)
			if err != nil {
				record(via, Frame{Op: "error", Room: name, Message: err.Error()})
				return
			}
			record(via, Frame{Op: "ok", Room: name})
			rooms.Go(func() {
				for e := range room.Events(ctx) {
					record(via, Frame{Op: string(e.Kind), Room: name, Cursor: e.Cursor, Data: e.Data})
				}
			})
		}
	}
}

// followOverTheFallback runs client.js in Node, behind a proxy that sends each request to another node.
func followOverTheFallback(ctx context.Context, l *ledger, _ int, record func(string, Frame)) {
	const via = "the fallback"
	target, _ := url.Parse(l.nodes[0].URL())
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = l.toAnyNode(), log.New(io.Discard, "", 0)
	server := httptest.NewServer(proxy)
	defer server.Close()
	address := "ws://" + server.Listener.Addr().String() + "/ws"
	process := exec.CommandContext(ctx, "node", append([]string{"../../web/test/follow.js", address, Token("fallback")}, l.rooms...)...)
	process.Stderr = l.t.Output()
	output, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	for frames := json.NewDecoder(output); err == nil; {
		var f Frame
		if err = frames.Decode(&f); err == nil {
			record(via, f)
		}
	}
	if ctx.Err() == nil {
		record(via, Frame{Op: "error", Message: err.Error()})
	}
	_ = process.Wait()
}
