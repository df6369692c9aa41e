package admin_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// The benchmarks drive one real gateway with its default settings, from the same machine:
//
//	go test ./admin -run '^$' -bench . -benchtime 5s

const benchRooms = 100

var benchData = `{"text":"` + strings.Repeat("x", 89) + `"}` // 100 bytes

// inParallel does count jobs with some workers.
func inParallel(b *testing.B, workers, count int, job func(worker, i int) error) {
	var group errgroup.Group
	var taken atomic.Int64
	for worker := range workers {
		group.Go(func() error {
			for i := int(taken.Add(1)); i <= count; i = int(taken.Add(1)) {
				if err := job(worker, i-1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	testkit.Check(b, group.Wait())
}

// caller makes one call at a time on a connection of its own. http.Client would
// take more than a third of the CPU that it shares with the gateway.
type caller struct {
	conn    net.Conn
	answers *bufio.Reader
}

func (c caller) post(path, body string) (answer []byte, err error) {
	const request = "POST /api/v1%s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s"
	if _, err = fmt.Fprintf(c.conn, request, path, gatewaytest.AdminKey, len(body), body); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// measurePublishing counts only messages that come back with a cursor.
func measurePublishing(b *testing.B, callers, perCall int, request func(i int) (path, body string)) {
	node := gatewaytest.Start(b)
	pool := make([]caller, callers)
	for i := range pool {
		conn, err := net.Dial("tcp", node.AdminAddress)
		testkit.Check(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		pool[i] = caller{conn, bufio.NewReader(conn)}
	}
	b.ResetTimer()
	inParallel(b, callers, b.N, func(worker, i int) error {
		answer, err := pool[worker].post(request(i))
		if err == nil && bytes.Count(answer, []byte(`"cursor"`)) != perCall {
			err = fmt.Errorf("got %.300s", answer)
		}
		return err
	})
	b.StopTimer()
	b.ReportMetric(float64(b.N*perCall)/b.Elapsed().Seconds(), "publishes/s")
}

func BenchmarkStoredPublishes(b *testing.B) {
	measurePublishing(b, 64, 1, func(i int) (path, body string) {
		return fmt.Sprintf("/rooms/room-%d/messages", i%benchRooms), `{"data":` + benchData + `}`
	})
}

func BenchmarkStoredBatches(b *testing.B) {
	const size = 1000
	batch := batchOf(size, func(i int) string { return fmt.Sprintf(`{"room":"room-%d","data":%s}`, i%benchRooms, benchData) })
	measurePublishing(b, 4, size, func(int) (path, body string) { return "/messages", batch })
}

// Each process needs a descriptor limit above 16,000.
func BenchmarkConnectionPage(b *testing.B) {
	const connected = 15_000
	node := gatewaytest.Start(b, "--heartbeat", "1h") // its clients answer no pings
	inParallel(b, 32, connected, func(_, i int) error {
		conn, err := node.TryDial(b.Context())
		if err != nil {
			return err
		}
		b.Cleanup(func() { _ = conn.CloseNow() })
		hello := `{"op":"hello","token":"` + gatewaytest.Token(fmt.Sprint("user-", i)) + `"}`
		for _, request := range []string{hello, fmt.Sprintf(`{"op":"join","room":"room-%d"}`, i%1500), `{"op":"join","room":"all","id":1}`} {
			if err := conn.Write(b.Context(), websocket.MessageText, []byte(request)); err != nil {
				return err
			}
		}
		_, _, err = conn.Read(b.Context())
		return err
	})
	for _, query := range []string{"limit=100", "limit=1000", "limit=1000&room=all"} {
		b.Run(query, func(b *testing.B) {
			var p page
			for b.Loop() {
				response, err := node.Try(http.MethodGet, "/api/v1/connections?"+query+"&after="+p.Next, "")
				testkit.Check(b, err)
				if p = decode[page](b, response.Body); len(p.Items) < 100 {
					b.Fatalf("got %d %.300s", response.Status, response.Body)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/page")
		})
	}
	if got := node.Metric("roomcast_connections"); got != connected {
		b.Fatalf("%v were connected at the end", got)
	}
}
