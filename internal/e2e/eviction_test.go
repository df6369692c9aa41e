package e2e

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// roomsBeside returns names that share a room's stream.
func roomsBeside(room, prefix string, count int) (rooms []string) {
	for i := 0; len(rooms) < count; i++ {
		if name := fmt.Sprint(prefix, i); bus.Shard(name) == bus.Shard(room) {
			rooms = append(rooms, name)
		}
	}
	return rooms
}

// streamBytes adds up the files of a room's stream, of which some may vanish meanwhile.
func streamBytes(dir, room string) (total int64) {
	stream := fmt.Sprintf("_history_%02d/", bus.Shard(room))
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.Contains(path, stream) {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func TestAFloodSparesQuietRooms(t *testing.T) {
	t.Parallel()
	const share, block, messageSize = 4 << 20, 8 << 20, 30_000
	flood := func(t *testing.T, nodes []*Node) {
		loud, quiet := roomsBeside("h", "loud", 2), roomsBeside("h", "quiet", size(25, 250))
		sender, cursors := nodes[0].Connect("ada"), map[string][]string{}
		silent := sender.Join("h").Cursor
		sender.OK("leave", Fields{"room": "h"})
		var data []string
		for _, room := range quiet {
			cursors[room] = publishAll(t, sender, room, "1", "2")
			more := padded(len(data), len(data)+39, messageSize)
			data = append(data, more...)
			for _, room := range loud {
				cursors[room] = append(cursors[room], publishAll(t, sender, room, more...)...)
			}
		}
		atLeast(t, "messages evicted from the largest rooms", int(sumOf(nodes, `roomcast_history_evicted_total{from="largest_rooms"}`)), len(data))
		equal(t, "those evicted from all rooms", sumOf(nodes, `roomcast_history_evicted_total{from="all_rooms"}`), 0)
		logs := ""
		for _, n := range nodes {
			logs += n.Log()
		}
		contains(t, logs, "--history-max-bytes", "room=loud")
		for range 2 {
			c := nodes[len(nodes)-1].Connect("bob")
			resume(t, c, "h", silent, true)
			for _, room := range quiet {
				resume(t, c, room, cursors[room][0], true)
				c.ExpectData("2")
				equal(t, "a quiet room", dataOf(c.OK("history", Fields{"room": room}).Messages), numbers(1, 2))
			}
			for _, room := range loud {
				resume(t, c, room, cursors[room][0], false)
				kept := historyOf(t, nodes[0], room)
				atLeast(t, "a loud room's messages", len(kept), share/8/messageSize)
				equal(t, "whether they are its newest", strings.Join(kept, "") == strings.Join(data[len(data)-len(kept):], ""), true)
				equal(t, "whether it is truncated", isTruncated(c.OK("history", Fields{"room": room, "before": cursors[room][len(data)-len(kept)]})), true)
			}
			restartAll(nodes)
		}
	}
	args := []string{"--client-rate=0", fmt.Sprint("--history-max-bytes=", bus.Shards*share), "--history-size=100000"}
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		flood(t, []*Node{Start(t, args...)})
	})
	t.Run("external NATS", func(t *testing.T) {
		t.Parallel()
		server := NewNATS(t)
		server.Options.SyncInterval = time.Second
		flood(t, StartOn(t, server.Start(), 2, args...))
		// Each of the stream's files holds a quiet message, so NATS frees the rest of it only at a sync.
		testkit.Eventually(t, "the stream's files to shrink", func() bool {
			bytes := streamBytes(server.Options.StoreDir, "h")
			return bytes > 0 && bytes <= 2*share+2*block
		})
	})
}

// The node that evicts has not seen the messages arrive, and by their number the wrong room is the largest.
func TestEvictionAfterARestartGoesByBytes(t *testing.T) {
	t.Parallel()
	const share = 2 << 20
	n := Start(t, "--client-rate=0", fmt.Sprint("--history-max-bytes=", bus.Shards*share), "--history-size=100000")
	rooms := roomsBeside("h", "r", 3)
	many, large, last := rooms[0], rooms[1], rooms[2]
	small := padded(1, 2000, 150)
	publishAll(t, n.Connect("ada"), many, small...)
	publishAll(t, n.Connect("ada"), large, padded(1, 50, 30_000)...)
	const evicted = `roomcast_history_evicted_total{from="largest_rooms"}`
	equal(t, "messages evicted so far", n.Metric(evicted), 0)
	restartAll([]*Node{n})

	publishAll(t, n.Connect("ada"), last, padded(1, 250, 700)...)
	testkit.Eventually(t, "an eviction", func() bool { return n.Metric(evicted) > 0 })
	equal(t, "messages in the room with many small ones", len(historyOf(t, n, many)), len(small))
	equal(t, "messages in the newest room", len(historyOf(t, n, last)), 250)
	equal(t, "whether the room with few large ones lost some", len(historyOf(t, n, large)) < 50, true)
}

// A node that dies between the two steps of a trim leaves a floor, and all that is below it.
func TestEvictionFinishesAnInterruptedOneFirst(t *testing.T) {
	t.Parallel()
	const share = 2 << 20 // of which an external NATS gets three quarters
	server := NewNATS(t).Start()
	n := StartOn(t, server, 1, "--client-rate=0", fmt.Sprint("--history-max-bytes=", bus.Shards*share), "--history-size=100000")[0]
	rooms, sender := roomsBeside("h", "r", 2), n.Connect("ada")
	quiet, loud := rooms[0], rooms[1]
	publishAll(t, sender, quiet, padded(1, 200, 150)...)
	cursors := publishAll(t, sender, loud, padded(1, 49, 30_000)...)

	link, err := nats.Connect(server.URL())
	testkit.Check(t, err)
	defer link.Close()
	js, err := jetstream.New(link)
	testkit.Check(t, err)
	stream, err := js.Stream(t.Context(), fmt.Sprintf("roomcast_history_%02d", bus.Shard(loud)))
	testkit.Check(t, err)
	last, err := stream.GetMsg(t.Context(), history.Seq(cursors[48]))
	testkit.Check(t, err)
	_, err = js.Publish(t.Context(), last.Subject, store.Record{Kind: store.KindFloor, Numbers: [3]uint64{last.Sequence}}.Encode())
	testkit.Check(t, err)

	publishAll(t, sender, loud, padded(50, 52, 30_000)...)
	testkit.Eventually(t, "what is below the floor to be deleted", func() bool {
		info, err := stream.Info(t.Context())
		return err == nil && info.State.Bytes < share/4
	})
	equal(t, "messages in the loud room", len(historyOf(t, n, loud)), 3)
	equal(t, "messages in the quiet room", len(historyOf(t, n, quiet)), 200)
}

// Every file of the stream gets a quiet message, so that none becomes empty and is deleted whole.
func TestAFloodStaysWithinTheDiskBound(t *testing.T) {
	if !*large {
		t.Skip("this test writes 2 GiB; run it with -large")
	}
	const maxBytes, block, messageSize, burst = 32 << 20, 8 << 20, 60_000, 50
	const bound = 2*maxBytes + 2*block*bus.Shards
	n := Start(t, "--client-rate=0", fmt.Sprint("--history-max-bytes=", maxBytes))
	sender, data, peak := n.Connect("ada"), padded(1, burst, messageSize), int64(0)
	for _, quiet := range roomsBeside("h", "quiet", 6*bound/(burst*messageSize)) {
		sender.Publish(quiet, 1)
		publishAll(t, sender, "h", data...)
		peak = max(peak, streamBytes(n.DataDir, "h"))
	}
	if t.Logf("the stream's files took up to %d MiB", peak>>20); peak == 0 || peak > bound {
		t.Errorf("want at most %d MiB", bound>>20)
	}
}

func TestAStoreFullOfSmallRoomsLosesItsOldestAndSaysSo(t *testing.T) {
	eachStore(t, func(t *testing.T, start func(args ...string) []*Node) {
		nodes := start("--client-rate=0", "--max-message=1KiB", "--history-max-bytes=4MiB")
		rooms, sender := roomsBeside("h", "r", 4000), nodes[0].Connect("ada")
		before := sender.Join(rooms[0]).Cursor
		sender.OK("leave", Fields{"room": rooms[0]})
		for i := 0; i < len(rooms); i += 100 {
			for _, room := range rooms[i : i+100] {
				sender.Send("publish", Fields{"room": room, "data": strings.Repeat(".", 60)})
			}
			for range 100 {
				sender.Expect("ok")
			}
		}
		atLeast(t, "messages evicted from all rooms", int(sumOf(nodes, `roomcast_history_evicted_total{from="all_rooms"}`)), 100)
		for range 2 {
			for _, n := range nodes {
				c := n.Connect("bob")
				resume(t, c, rooms[0], before, false)
				oldest := c.OK("history", Fields{"room": rooms[0]})
				equal(t, "the oldest room's messages, and whether it is truncated", fmt.Sprint(len(oldest.Messages), isTruncated(oldest)), "0 true")
				equal(t, "the newest room's", len(historyOf(t, n, rooms[len(rooms)-1])), 1)
			}
			restartAll(nodes)
		}
	})
}
