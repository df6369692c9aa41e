package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// publishUntil sends large messages, which a member that reads must all get, until done.
func publishUntil(t *testing.T, member *Client, volatile bool, done func() bool) (count int) {
	t.Helper()
	for ; count%10 != 0 || !done(); count++ {
		if count > 2000 {
			t.Fatal("100 MB made no difference")
		}
		data := padded(count, count, 50_000)[0]
		member.OK("publish", Fields{"room": "r", "data": json.RawMessage(data), "volatile": volatile})
		member.ExpectData(data)
	}
	return count
}

func TestAClientThatDoesNotReadIsClosedAlone(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--client-rate=0", "--history-size=0", "--client-queue=256KiB")
		slow, member := rawMember(t, n, "slow", "r"), n.Connect("ada")
		member.Join("r")
		publishUntil(t, member, false, func() bool { return n.Metric("roomcast_connections") == 1 })
		frames, _ := slow.SkipToClose(4001)
		for i, f := range frames {
			contains(t, string(f.Payload), fmt.Sprintf(`"data":"%d.`, i))
		}
		n.AwaitMetric(`roomcast_closes_total{reason="too_slow"}`, 1)
	})
}

func TestVolatileMessagesAreDroppedForASlowReader(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0", "--client-queue=256KiB")
	slow, member := rawMember(t, n, "slow", "r"), n.Connect("ada")
	member.Join("r")
	sent := publishUntil(t, member, true, func() bool { return n.Metric("roomcast_volatile_dropped_total") >= 10 })
	member.Publish("r", "stored")
	got := 0
	for f := slow.Read(); !strings.Contains(string(f.Payload), `"stored"`); f = slow.Read() {
		got += strings.Count(string(f.Payload), `"op":"message"`)
	}
	equal(t, "received and dropped", got+int(n.Metric("roomcast_volatile_dropped_total")), sent)
}

func TestManySlowClientsShareOneCap(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0", "--history-size=0", "--client-queue=4MiB", "--max-buffered=4MiB")
	var slow []*testkit.RawClient
	for range 8 {
		slow = append(slow, rawMember(t, n, "slow", "r"))
	}
	member := n.Connect("ada")
	member.Join("r")
	publishUntil(t, member, false, func() bool { return n.Metric("roomcast_shed_connections_total") >= 6 })
	equal(t, "closes at a connection's own limit", n.Metric(`roomcast_closes_total{reason="too_slow"}`), 0)
	for _, c := range slow {
		_ = c.Conn.Close()
	}
	n.AwaitMetric("roomcast_buffered_bytes", 0)
}

func TestPipelinedPagesWaitForTheReader(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0", "--client-queue=256KiB")
	publishAll(t, n.Connect("ada"), "r", padded(1, 3, 40_000)...)
	c := rawMember(t, n, "bob", "elsewhere")
	const pages = 100
	for range pages {
		c.Send(testkit.Text(`{"op":"history","id":7,"room":"r"}`))
	}
	testkit.Eventually(t, "the client to be behind", func() bool { return n.Metric("roomcast_buffered_bytes") > 64<<10 })
	for got := 0; got < pages; {
		f := c.Read()
		equal(t, "the kind of frame", f.Op, testkit.OpText)
		got += strings.Count(string(f.Payload), `"id":7`)
	}
}

func TestNoHelloAndNoHandshakeTimeOut(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	silent, chatty, greeted := testkit.DialTCP(t, n.Address), n.Dial(), n.Connect("ada")
	silent.Write([]byte("GET /ws HTTP/1.1\r\n"))
	chatty.Refused("unauthorized", "ping", nil)
	chatty.ExpectClose(4003)
	contains(t, chatty.Expect("error").Message, "hello")
	n.AwaitMetric(`roomcast_refusals_total{cause="timeout"}`, 1)
	n.AwaitMetric(`roomcast_closes_total{reason="timed_out"}`, 1)
	greeted.ExpectNothing()
}

func expectOverloaded(t *testing.T, c *Client, cause string) {
	t.Helper()
	c.ExpectClose(4004)
	f := c.Expect("error")
	contains(t, f.Code+" "+f.Message, "limit_reached", cause)
}

func TestLimitsOnConnections(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--max-connections=4", "--max-connections-per-user=2", "--max-connections-per-address=3", "--trusted-proxies=127.0.0.0/8")
	from := func(forwardedFor string) *Client {
		return n.Dial(websocket.DialOptions{HTTPHeader: http.Header{"X-Forwarded-For": {forwardedFor}}})
	}
	hello := func(c *Client, user string) *Client {
		c.Hello = c.OK("hello", Fields{"token": Token(user)})
		return c
	}
	first := hello(from("192.0.2.1"), "ada")
	hello(from("198.51.100.9, 192.0.2.1"), "ada")
	third := from("192.0.2.2")
	third.Send("hello", Fields{"token": Token("ada")})
	expectOverloaded(t, third, "one user")
	n.AwaitMetric(`roomcast_closes_total{reason="overloaded"}`, 1)
	hello(from("192.0.2.1, 127.0.0.9"), "bob")
	expectOverloaded(t, from("192.0.2.1"), "one address")
	hello(from("192.0.2.3"), "cy")
	expectOverloaded(t, from("192.0.2.4"), "4 connections")

	var listed struct{ Address string }
	n.API(http.MethodGet, "/connections/"+first.Hello.Conn, "", &listed)
	equal(t, "address", listed.Address, "192.0.2.1")
	first.Close()
	n.AwaitMetric(`roomcast_closes_total{reason="client"}`, 1)
	hello(from("192.0.2.1"), "ada")
}

func TestForwardedForIsIgnoredFromStrangers(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--trusted-proxies=10.0.0.0/8")
	c := n.Dial(websocket.DialOptions{HTTPHeader: http.Header{"X-Forwarded-For": {"192.0.2.1"}}})
	var listed struct{ Address string }
	n.API(http.MethodGet, "/connections/"+c.OK("hello", Fields{"token": Token("ada")}).Conn, "", &listed)
	contains(t, listed.Address, "127.")
}

func TestRateAndRoomLimits(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--client-rate=5")
	c := n.Connect("ada")
	var ids []int64
	for range 100 {
		ids = append(ids, c.Send("ping", nil))
	}
	var refusal Frame
	for i, id := range ids {
		if f := c.Reply(id); f.Op == "error" && i < 9 {
			t.Fatalf("request %d is within the burst: %v", i, f)
		} else if f.Op == "error" {
			refusal = f
		}
	}
	if refusal.Code != "rate_limited" || refusal.RetryAfter < 1 || refusal.RetryAfter > 200 {
		t.Fatalf("the last refusal is %v", refusal)
	}
	time.Sleep(time.Duration(refusal.RetryAfter) * time.Millisecond) // as it asked
	c.OK("ping", nil)

	c = Start(t, "--history-size=0", "--client-rate=0").Connect("ada")
	for _, room := range numbers(1, 1000) {
		c.SendText(`{"op":"join","room":"` + room + `"}`)
	}
	c.Refused("limit_reached", "join", Fields{"room": "one more"})
	c.Join("1000")
	c.OK("leave", Fields{"room": "1"})
	c.Join("one more")
	c.ExpectNothing()
}

func TestPublishersArePushedBackWhileTheBusStalls(t *testing.T) {
	t.Parallel()
	server := NewNATS(t).Start()
	link := StartProxy(t, server.Address())
	n := Start(t, "--nats-url", link.Address, "--client-rate=0")
	c := rawMember(t, n, "ada", "elsewhere")
	link.Swallow()
	frame := testkit.Encode(testkit.Text(`{"op":"publish","room":"r","data":` + padded(0, 0, 60_000)[0] + `}`))
	for sent := 0; ; sent += len(frame) {
		if sent > 100<<20 {
			t.Fatal("the gateway took 100 MiB that it could not pass on")
		}
		_ = c.Conn.SetWriteDeadline(time.Now().Add(time.Second))
		if _, err := c.Conn.Write(frame); os.IsTimeout(err) {
			break
		}
	}
	if held := n.Metric("roomcast_bus_in_flight_bytes"); held > 17<<20 {
		t.Fatalf("%v bytes are in flight", held)
	}
}

func TestWorksWithFewDescriptors(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := New(t, model, "--client-rate=0")
		n.Wrapper = []string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}
		member := n.Start().Connect("ada")
		var crowd []*testkit.RawClient
		for range 300 {
			crowd = append(crowd, testkit.DialTCP(t, n.Address))
		}
		testkit.Eventually(t, "accepting to pause", func() bool { return n.Metric("roomcast_accept_pauses_total") > 0 })
		for _, room := range numbers(1, 100) { // the store opens files for each shard
			member.Join(room)
			member.Publish(room, 1)
			member.ExpectData("1")
		}
		for _, c := range crowd {
			_ = c.Conn.Close()
		}
		n.Connect("bob").Join("1", Fields{"last": 1})
		lacks(t, n.Log(), syscall.EMFILE.Error())
	})
}
