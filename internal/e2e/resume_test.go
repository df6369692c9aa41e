package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestReplayMeetsLiveMessagesExactly(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		nodes := StartOn(t, NewNATS(t).Start(), 2, model, "--reactors=2", "--client-rate=0")
		sender := nodes[0].Connect("ada")
		cursor := sender.Join("r").Cursor
		const rounds, each = 12, 60
		for round := range rounds {
			data := numbers(round*each, (round+1)*each-1)
			member := nodes[round%2].Connect("bob")
			for i, text := range data {
				if sender.SendText(`{"op":"publish","room":"r","data":` + text + `}`); i == each/2 {
					member.Send("join", Fields{"room": "r", "since": cursor})
				}
			}
			contains(t, member.Expect("ok").Text, `"recovered":true`)
			cursor = member.ExpectData(data...).Cursor
			member.ExpectNothing()
			member.Close()
		}
	})
}

func TestUnusableCursorsDoNotRecover(t *testing.T) {
	t.Parallel()
	n, other := Start(t, rules(t, liveRooms)), Start(t)
	cursor := n.Publish("r", "1")
	for _, since := range []string{"", "nonsense", cursor + "zz", n.Publish("other", "1"), other.Publish("r", "1")} {
		c := n.Connect("ada")
		start := resume(t, c, "r", since, false).Cursor
		c.Publish("r", 2)
		c.ExpectData("2")
		resume(t, c, "r", start, true)
		c.ExpectData("2")
	}
	equal(t, "a cursor without history", resume(t, n.Connect("ada"), "live", cursor, false).Cursor, "")
}

// The model is each room's list of messages, and how many of them a purge has covered.
func TestRecoveredMatchesAModel(t *testing.T) {
	t.Parallel()
	const size = 6
	n := Start(t, "--client-rate=0", fmt.Sprint("--history-size=", size))
	type bookmark struct {
		cursor       string
		seen, purges int
	}
	type room struct {
		data      []string
		purges    int
		bookmarks []bookmark
	}
	random, rooms := rand.New(rand.NewPCG(4, 2)), map[string]*room{}
	sender, outcomes := n.Connect("ada"), map[bool]int{}
	for step := range 600 {
		name := []string{"h", "q", "C"}[random.IntN(3)] // they share a shard
		if rooms[name] == nil {
			rooms[name] = new(room)
		}
		r := rooms[name]
		switch action := random.IntN(20); {
		case action == 0:
			n.API(http.MethodDelete, "/rooms/"+name+"/messages", "", nil)
			r.purges++
		case action < 11 || len(r.bookmarks) == 0:
			r.data = append(r.data, fmt.Sprint(step))
			r.bookmarks = append(r.bookmarks, bookmark{sender.Publish(name, step), len(r.data), r.purges})
		default:
			from := r.bookmarks[max(0, len(r.bookmarks)-1-random.IntN(3*size))]
			missed, c := r.data[from.seen:], n.Connect("bob")
			recovered := from.purges == r.purges && len(missed) <= size
			reply := resume(t, c, name, from.cursor, recovered)
			if outcomes[recovered]++; recovered {
				c.ExpectData(missed...)
			} else {
				r.bookmarks = append(r.bookmarks, bookmark{reply.Cursor, len(r.data), r.purges})
			}
			if c.ExpectNothing(); random.IntN(40) > 0 { // some stay, so that a node's memory of the room takes part
				c.Close()
			}
		}
	}
	if outcomes[true] < 50 || outcomes[false] < 50 {
		t.Fatalf("the walk is one-sided: %v", outcomes)
	}
}

func TestExpiryIsAGapButAQuietRoomStaysRecoverable(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-ttl=6s")
	quiet := n.Connect("ada")
	quiet.Join("quiet")
	before := n.Publish("r", "1")
	n.Publish("r", "2")
	c := n.Connect("bob")
	testkit.Eventually(t, "history to expire", func() bool {
		var page struct{ Messages []json.RawMessage }
		n.API(http.MethodGet, "/rooms/r/messages", "", &page)
		return len(page.Messages) == 0
	})
	resume(t, c, "r", before, false)
	equal(t, "gap in history", c.OK("history", Fields{"room": "r", "after": before}).Gap, true)

	quiet.ExpectNothing() // which drops the marks so far
	mark := quiet.Await("mark")
	n.Publish("quiet", "3")
	resume(t, c, "quiet", mark.Cursor, true)
	c.ExpectData("3")
}

func TestTheLimitOnBytesIsAGap(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0", "--max-message=8KiB", "--history-max-bytes=512KiB")
	c := n.Connect("ada")
	data := padded(1, 20, 4000)
	cursors := publishAll(t, c, "r", data...)
	resume(t, n.Connect("bob"), "r", cursors[0], false)
	resume(t, c, "r", cursors[16], true)
	c.ExpectData(data[17:]...)
}

func TestLongReplayIsPacedAndOwnsUpToWhatExpires(t *testing.T) {
	t.Parallel()
	n := Start(t, "--client-rate=0", "--client-queue=128KiB", "--history-size=500")
	sender := n.Connect("ada")
	data := padded(0, 500, 30_000) // far more than the kernel's buffers hold
	start := publishAll(t, sender, "r", data...)[0]
	reader := n.Connect("bob")
	resume(t, reader, "r", start, true)
	reader.ExpectData(data[1:]...)
	reader.Close()

	slow := rawMember(t, n, "cy", "elsewhere")
	slow.Send(testkit.Text(`{"op":"join","id":2,"room":"r","since":"` + start + `"}`))
	contains(t, string(slow.Read().Payload), `"recovered":true`)
	n.API(http.MethodDelete, "/rooms/r/messages", "", nil)
	sender.Publish("r", "end")
	var got []string
	for gap := false; ; {
		var f Frame
		testkit.Check(t, json.Unmarshal(slow.Read().Payload, &f))
		if string(f.Data) == `"end"` {
			equal(t, "whether a gap came before the message after the purge", gap, true)
			break
		}
		if gap = gap || f.Op == "gap"; f.Op == "message" {
			got = append(got, string(f.Data))
		}
	}
	if !slices.Equal(got, data[1:1+len(got)]) {
		t.Fatal("the replay had a hole before its gap")
	}
}
