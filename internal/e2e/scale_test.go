package e2e

import (
	"fmt"
	"testing"
	"time"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// Every gateway hears every stored message. The costs are only logged.
func TestManyGatewaysOnOneNATS(t *testing.T) {
	t.Parallel()
	joins, messages := size(20, 20_000), size(200, 200_000)
	for _, count := range []int{1, size(2, 6)} {
		nodes := StartOn(t, NewNATS(t).Start(), count, "--client-rate=0")
		used := func(nodes ...*Node) (sum time.Duration) {
			for _, n := range nodes {
				sum += cpuTime(t, n)
			}
			return sum
		}
		c, before := nodes[0].Connect("ada"), used(nodes...)
		for i := range joins {
			c.Join(fmt.Sprint("room", i))
			c.OK("leave", Fields{"room": fmt.Sprint("room", i)})
		}
		t.Logf("with %d gateways, a join and a leave cost all of them %v", count, (used(nodes...)-before)/time.Duration(joins))

		bystander, cursors := nodes[count-1], []string(nil)
		before = used(bystander)
		for sent := 0; sent < messages; sent += 100 {
			cursors = publishAll(t, c, fmt.Sprint("room", sent%5000), padded(0, 99, 128)...)
		}
		member := bystander.Connect("bob")
		resume(t, member, fmt.Sprint("room", (messages-100)%5000), cursors[98], true)
		member.ExpectData(padded(99, 99, 128)...)
		if count > 1 {
			t.Logf("a message costs a gateway without members %v", (used(bystander)-before)/time.Duration(messages))
		}
		for _, n := range nodes {
			n.Stop()
		}
	}
}

// The bystander's room is not in memory, so its resume has to wait for the store beside the readers.
func TestManyReadersLetABystanderResume(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0")
	sender := n.Connect("ada")
	cursor := publishAll(t, sender, "C", "0", "1")[0]
	pages := publishAll(t, sender, "h", padded(0, 99, 60_000)...) // in the same stream
	readers := make([]*Client, size(6, 300))
	for i := range readers {
		readers[i] = n.Connect(fmt.Sprint("reader", i))
	}
	for i, c := range readers {
		for page := range 2 {
			c.Send("history", Fields{"room": "h", "before": pages[20+(i+20*page)%40]})
		}
	}
	began := time.Now()
	resume(t, sender, "C", cursor, true)
	sender.ExpectData("1")
	t.Logf("beside %d readers, the resume took %v", len(readers), time.Since(began))
	for _, c := range readers {
		for range 2 {
			equal(t, "messages in a page", len(c.Expect("ok").Messages), 8)
		}
	}
}
