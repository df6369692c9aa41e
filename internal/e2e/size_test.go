package e2e

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var large = flag.Bool("large", false, "run the tests named TestMany at full size, which needs 16,000 descriptors")

func size(usual, full int) int {
	if *large {
		return full
	}
	return usual
}

func TestManyResumesShareReads(t *testing.T) {
	t.Parallel()
	n := Start(t)
	cursors := publishAll(t, n.Connect("ada"), "r", numbers(0, 50)...)
	n.Stop() // so that they are not in memory
	n.Start()
	var crowd []*Client
	for i := range size(300, 10_000) {
		crowd = append(crowd, n.Connect(fmt.Sprint("user", i)))
	}
	began := time.Now()
	for i, c := range crowd {
		c.Send("join", Fields{"room": "r", "since": cursors[i%10]})
	}
	for i, c := range crowd {
		contains(t, c.Expect("ok").Text, `"recovered":true`)
		c.ExpectData(numbers(i%10+1, 50)...)
	}
	reads := n.Metric("roomcast_store_reads_total")
	t.Logf("%d resumes from 10 cursors took %v, and read the store %v times", len(crowd), time.Since(began), reads)
	if reads < 1 || reads > 10 {
		t.Fatal("that is not once or less for each cursor")
	}
}

func TestManyRoomsTakeNoGoroutines(t *testing.T) {
	t.Parallel()
	const each, firstJoin = 100, 2 // the hello is request 1
	n := Start(t, "--client-rate=0")
	before := n.Metric("go_goroutines")
	crowd := make([]*Client, size(10, 1000))
	room := func(client, i int) string { return fmt.Sprint("room", client*each+i) }
	for client := range crowd {
		c := n.Connect(fmt.Sprint("user", client))
		for i := range each {
			c.Send("join", Fields{"room": room(client, i)})
		}
		crowd[client] = c
	}
	for client, c := range crowd {
		for i := range each {
			if reply := c.Reply(int64(firstJoin + i)); reply.Op != "ok" {
				t.Fatal(reply)
			}
			c.SendText(fmt.Sprintf(`{"op":"publish","room":%q,"data":%[1]q}`, room(client, i)))
		}
	}
	for _, c := range crowd {
		heard := map[string]bool{}
		for range each {
			f := c.Expect("message")
			equal(t, "the message", string(f.Data), fmt.Sprintf("%q", f.Room))
			heard[f.Room] = true
		}
		equal(t, "rooms heard", len(heard), each)
	}
	testkit.Eventually(t, "the goroutines to be as many as without rooms", func() bool { return n.Metric("go_goroutines") <= before+20 })
	t.Logf("%d rooms: %v goroutines, from %v, and %.0f MiB resident",
		len(crowd)*each, n.Metric("go_goroutines"), before, n.Metric("process_resident_memory_bytes")/(1<<20))
}
