package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func startOnSlowStore(t *testing.T, perSecond int) (*Node, *SlowStore) {
	store := StartSlowStore(t, NewNATS(t).Start(), perSecond)
	return Start(t, "--nats-url", store.Address, "--client-rate=0"), store
}

// Each would have room for 512 publishes, which the store needs 10 s for.
func TestASlowStorePushesPublishersBack(t *testing.T) {
	t.Parallel()
	const capacity, publishers, each = 400, 8, 500
	n, _ := startOnSlowStore(t, capacity)
	crowd := connectMany(n, publishers)
	for _, c := range crowd {
		for i := range each {
			c.Send("publish", Fields{"room": "r", "data": i})
		}
	}
	if held := n.Metric("roomcast_bus_in_flight_bytes"); held > 2<<20 {
		t.Errorf("%v bytes are in flight, and a newcomer would wait for them all", held)
	}
	for _, c := range crowd {
		for range each {
			c.Expect("ok")
		}
	}
}

// Pausing cannot hold back publishers who send only one message each.
func TestAnOverloadedStoreKeepsAcknowledging(t *testing.T) {
	t.Parallel()
	const capacity, seconds = 50, 8
	n, store := startOnSlowStore(t, capacity)
	crowd := connectMany(n, 2*capacity*seconds)
	request := `{"op":"publish","id":1,"room":"r","data":` + padded(0, 0, 12<<10)[0] + `}`
	offer(len(crowd), 2*capacity, func(i int) { crowd[i].SendText(request) })
	early, late := countOK(t, crowd[:len(crowd)*3/4]), countOK(t, crowd[len(crowd)*3/4:])
	atLeast(t, "publishes in the last quarter", late, capacity*seconds/8)
	atLeast(t, "refusals", len(crowd)-early-late, 1)
	equal(t, "writes, of which none may be in vain", int(store.Passed.Load()), early+late)
}

func TestAnOverloadedAdminAPIRefusesWhatWouldOnlyWait(t *testing.T) {
	// It runs alone, so that the store and not the CPU is what is overloaded.
	const capacity, seconds = 50, 8
	n, store := startOnSlowStore(t, capacity)
	body := `{"data":` + padded(0, 0, 20<<10)[0] + `}`
	var stored, refused atomic.Int64
	var calls sync.WaitGroup
	offer(2*capacity*seconds, 2*capacity, func(int) {
		calls.Go(func() {
			switch r, err := n.Try(http.MethodPost, "/api/v1/rooms/r/messages", body); r.Status {
			case http.StatusOK:
				stored.Add(1)
			case http.StatusServiceUnavailable:
				refused.Add(1)
			default:
				t.Errorf("got %d %s, %v", r.Status, r.Body, err)
			}
		})
	})
	calls.Wait()
	atLeast(t, "publishes", int(stored.Load()), capacity*seconds/2)
	atLeast(t, "refusals", int(refused.Load()), 1)
	equal(t, "writes, of which none may be in vain", store.Passed.Load(), stored.Load())
}

// The link carries at most 1.6 MB a second, and so needs 4 s for what is offered at once.
func TestASlowLinkToNATSPushesPublishersBack(t *testing.T) {
	t.Parallel()
	const count = 110
	server := NewNATS(t).Start()
	link := StartProxy(t, server.Address())
	near, far := Start(t, "--nats-url", server.URL(), "--history-size=0"), Start(t, "--nats-url", link.Address, "--history-size=0", "--client-rate=0")
	AwaitCluster(near, far)
	link.Throttle(1_600_000)
	c := far.Connect("ada")
	for i, data := range padded(1, count, 60_000) {
		c.SendText(fmt.Sprintf(`{"op":"publish","id":%d,"room":"r","data":%s}`, i, data))
	}
	for range count {
		c.Expect("ok")
		if held := far.Metric("roomcast_bus_in_flight_bytes"); held > 4<<20 {
			t.Fatalf("%v bytes are in flight, and heartbeats and joins would wait for them all", held)
		}
	}
	lacks(t, near.Log(), "fallen silent")
	lacks(t, far.Log(), "lost the link")
}
