package admin_test

import (
	"bytes"
	"fmt"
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

// inParallel does count jobs, some at once.
func inParallel(b *testing.B, atOnce, count int, job func(i int) error) {
	var workers errgroup.Group
	var taken atomic.Int64
	for range atOnce {
		workers.Go(func() error {
			for i := int(taken.Add(1)); i <= count; i = int(taken.Add(1)) {
				if err := job(i - 1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	testkit.Check(b, workers.Wait())
}

// measurePublishing counts only messages that come back with a cursor.
func measurePublishing(b *testing.B, callers, perCall int, request func(i int) (path, body string)) {
	node := gatewaytest.Start(b)
	node.HTTP.CloseIdleConnections()
	node.HTTP.Transport = &http.Transport{MaxIdleConnsPerHost: callers}
	b.ResetTimer()
	inParallel(b, callers, b.N, func(i int) error {
		path, body := request(i)
		response, err := node.Try(http.MethodPost, "/api/v1"+path, body)
		if err == nil && bytes.Count(response.Body, []byte(`"cursor"`)) != perCall {
			err = fmt.Errorf("got %d %.300s", response.Status, response.Body)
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
	inParallel(b, 32, connected, func(i int) error {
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
