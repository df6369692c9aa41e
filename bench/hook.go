package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type hookCommand struct {
	Delay    time.Duration `help:"How long the hook takes to answer." default:"20ms"`
	Clients  int           `help:"Connections that publish at once in the second workload." default:"50"`
	Messages int           `help:"Publishes of each of those." default:"500"`
}

// Run times one connection's 100 publishes, and then many connections', all to rooms with history.
func (c *hookCommand) Run(b *bench) error {
	backend, flags := startHook(c.Delay)
	defer backend.Close()
	launch, err := stage.Gateway{History: true, Config: "[[rooms]]\nmatch = \"*\"\npublish-hook = true\n", Args: flags}.Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	server, err := launch.Start(b.ctx, b.cores)
	if err != nil {
		return err
	}
	defer server.Stop()

	table := report.Table{Title: fmt.Sprintf("A publish hook that takes %v", c.Delay)}
	table.Add("Connections", "Publishes of each", "Seconds", "Publishes a second")
	for _, load := range []struct{ clients, messages int }{{1, 100}, {c.Clients, b.size(c.Messages)}} {
		var clients errgroup.Group
		began := time.Now()
		for i := range load.clients {
			clients.Go(func() error { return publishThroughHook(b, server.Target.Ports[0], fmt.Sprint("r", i), load.messages) })
		}
		if err := clients.Wait(); err != nil {
			return server.Explain(err)
		}
		took := time.Since(began).Seconds()
		table.Add(report.Count(load.clients), report.Count(load.messages), report.Figure(took), report.Figure(float64(load.clients*load.messages)/took))
	}
	table.Print(b.out)
	fmt.Fprintln(b.out, b.setting())
	return nil
}

// startHook runs a backend that allows everything after a delay.
func startHook(delay time.Duration) (backend *httptest.Server, flags []string) {
	backend = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(delay)
		_, _ = io.WriteString(w, `{"allow":true}`)
	}))
	return backend, []string{"--auth-hook-url", backend.URL, "--hook-secret", newHookSecret()}
}

func newHookSecret() string { return base64.StdEncoding.EncodeToString([]byte(rand.Text())) }

// publishThroughHook sends all its publishes without waiting, and returns once each has been answered and has come back, in order.
func publishThroughHook(b *bench, port int, room string, count int) error {
	conn, _, err := websocket.DefaultDialer.DialContext(b.ctx, "ws://"+stage.Loopback(port)+"/ws", nil) //nolint:bodyclose // the library does
	if err != nil {
		return err
	}
	defer conn.Close()
	text := strings.Repeat("x", 112)
	go func() {
		// A write that fails shows as a read that does.
		_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"op":"hello","user":%q}`, room))
		_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"op":"join","room":%q}`, room))
		for i := 1; i <= count; i++ {
			_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"op":"publish","id":%d,"room":%q,"data":{"n":%d,"t":%q}}`, i, room, i, text))
		}
	}()
	for answered, delivered := 0, 0; answered < count || delivered < count; {
		var frame struct {
			Op, Message string
			ID          int
			Data        struct{ N int }
		}
		_ = conn.SetReadDeadline(time.Now().Add(20 * time.Second))
		if err := conn.ReadJSON(&frame); err != nil {
			return err
		}
		switch {
		case frame.Op == "ok" && frame.ID == answered+1:
			answered++
		case frame.Op == "message" && frame.Data.N == delivered+1:
			delivered++
		case frame.Op != "mark" && frame.Op != "beat":
			return fmt.Errorf("after %d replies and %d messages in order, got %+v", answered, delivered, frame)
		}
	}
	return nil
}
