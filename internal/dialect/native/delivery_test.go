package native

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/wsconn"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// serve runs a node in this process, where its allocations can be counted.
func serve(t *testing.T, policy func(string) rooms.Policy) (hub *rooms.Hub, address string) {
	log := slog.New(slog.DiscardHandler)
	server, err := poller.New(poller.Options{Loops: 1, Logger: log})
	testkit.Check(t, err)
	b, err := bus.Open(bus.Options{Namespace: "test", DataDir: t.TempDir(), MaxData: 1 << 10, Logger: log})
	testkit.Check(t, err)
	hub = rooms.New(rooms.Options{Bus: b, Server: server, Policy: policy, MaxData: 1 << 10, MaxQueue: 1 << 20, MaxRooms: 10, Logger: log})
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = server.Shutdown(ctx)
		hub.Close()
		b.Close()
	})
	testkit.Check(t, hub.Prepare(t.Context()))
	sessions := session.NewServer(session.Options{Hub: (*control.Control)(hub).Hub(), Rules: access.Rules{Open: true}, Terms: session.Terms{Heartbeat: time.Hour}, Metrics: prometheus.NewRegistry()})
	listening, err := server.Listen("127.0.0.1:0", wsconn.Accept(Endpoint(sessions, 0)))
	testkit.Check(t, err)
	return hub, listening.String()
}

func join(t *testing.T, address, room string) *testkit.RawClient {
	c := testkit.DialWebSocket(t, address, Path)
	c.Send(testkit.Text(`{"op":"hello"}`), testkit.Text(fmt.Sprintf(`{"op":"join","id":1,"room":%q}`, room)))
	c.Expect(testkit.Text(`{"op":"ok","id":1}`))
	return c
}

func TestOneMoreCopyAllocatesNothing(t *testing.T) {
	hub, address := serve(t, access.Rules{}.Policy)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would empty the pools
	frame := make([]byte, 2+len(`{"op":"message","room":"r","ts":1700000000000,"data":1}`))
	var members []*testkit.RawClient
	allocations := func(audience int) float64 {
		for len(members) < audience {
			members = append(members, join(t, address, "r"))
		}
		deliver := func() {
			_, err := hub.Publish(t.Context(), rooms.Publication{Room: "r", Data: []byte("1")})
			testkit.Check(t, err)
			for _, m := range members {
				if _, err := io.ReadFull(m.Conn, frame); err != nil {
					t.Fatal(err)
				}
			}
		}
		// The count is the whole process's, and now and then the bus probes its store.
		least := testing.AllocsPerRun(10, deliver)
		for range 9 {
			least = min(least, testing.AllocsPerRun(10, deliver))
		}
		return least
	}
	if one, many := allocations(1), allocations(200); many > one {
		t.Fatalf("a message takes %v allocations for one member, and %v for 200", one, many)
	}
}

func TestAPanicClosesOneConnection(t *testing.T) {
	hub, address := serve(t, func(room string) rooms.Policy {
		if room == "cursed" {
			panic("a fault")
		}
		return rooms.Policy{}
	})
	bystander := join(t, address, "r")
	for _, op := range []string{"publish", "join"} {
		victim := join(t, address, "r")
		victim.Send(testkit.Text(`{"op":"` + op + `","room":"cursed","data":1}`))
		victim.ExpectClose(int(wsconn.InternalError))
	}
	bystander.Send(testkit.Text(`{"op":"join","id":2,"room":"other"}`))
	bystander.Expect(testkit.Text(`{"op":"ok","id":2}`))
	testkit.Eventually(t, "the victims to be forgotten", func() bool { return hub.Stats().Connections == 1 })
}
