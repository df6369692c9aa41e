package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestPusherHidesNoLoss(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	link := StartProxy(t, nats.Address())
	rule := rules(t, "[[rooms]]\nmatch = 'pusher:kept'\nhistory = true\n")
	near, far := Start(t, pusherFlags(rule, "--nats-url", nats.URL())...), Start(t, pusherFlags(rule, "--nats-url", link.Address)...)
	AwaitCluster(near, far)
	live, kept := connectPusher(t, far), connectPusher(t, far)
	live.subscribe("live")
	kept.subscribe("kept")
	live.expectNothing()
	for len(live.gaps) > 0 {
		<-live.gaps
	}

	link.Cut()
	far.AwaitMetric("roomcast_bus_connected", 0)
	pusherTrigger(t, near, "live", "e", "lost")
	pusherTrigger(t, near, "kept", "e", "stored")
	link.Mend()
	live.expectGap("live")
	pusherTrigger(t, near, "live", "e", "next")
	live.expectData("e", "live", "next")
	kept.expectData("e", "kept", "stored")
	kept.expectNothing()
	equal(t, "gaps in a channel with history", len(kept.gaps), 0)

	// A channel is not called empty because its subscribers' node is silent.
	AwaitCluster(near, far)
	far.Freeze()
	defer far.Signal(syscall.SIGCONT)
	routes := []string{"/channels", "/channels/kept", "/channels/presence-r/users"}
	answers := make(chan string, len(routes))
	for _, route := range routes {
		go func() { answers <- pusherGet(t, near, route) }()
	}
	for range routes {
		contains(t, testkit.Receive(t, "an answer", answers), "503 ", "did not answer: "+far.Name)
	}
}

func TestAPusherClientThatDoesNotReadIsClosedAlone(t *testing.T) {
	t.Parallel()
	n := Start(t, pusherFlags("--history-size=0", "--client-queue=256KiB")...)
	slow, reader := testkit.DialWebSocket(t, n.Address, "/app/"+pusherKey), connectPusher(t, n)
	slow.Read()
	slow.Send(testkit.Text(`{"event":"pusher:subscribe","data":{"channel":"r"}}`))
	contains(t, string(slow.Read().Payload), "subscription_succeeded")
	reader.subscribe("r")
	for i := 0; i%20 != 0 || n.Metric("roomcast_connections") == 2; i++ {
		if i > 10_000 {
			t.Fatal("100 MB made no difference")
		}
		data := fmt.Sprint(i, ".", strings.Repeat("x", 10_000))
		pusherTrigger(t, n, "r", "e", data)
		reader.expectData("e", "r", data)
	}
	frames, _ := slow.SkipToClose(4100)
	for i, f := range frames {
		contains(t, string(f.Payload), fmt.Sprintf(`"data":"%d.`, i))
	}
	n.AwaitMetric(`roomcast_closes_total{reason="too_slow"}`, 1)
}
