package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// expireRecords deletes those of a stream that have a TTL, as JetStream would in time.
func expireRecords(t *testing.T, server *NATS, stream string) {
	conn := dialNATS(t, server)
	defer conn.Close()
	js, err := conn.JetStream()
	testkit.Check(t, err)
	info, err := js.StreamInfo(stream)
	testkit.Check(t, err)
	for seq := info.State.FirstSeq; seq <= info.State.LastSeq; seq++ {
		if m, err := js.GetMsg(stream, seq); err == nil && m.Header.Get(nats.MsgTTLHdr) != "" {
			_ = js.DeleteMsg(stream, seq) // it may have expired meanwhile
		}
	}
}

// awaitStoredProgress waits until a node that starts would no longer look at a message for its wish for a
// confirmation. That is so long before the record of the confirmation expires, unless expireRecords hurries it.
func awaitStoredProgress(t *testing.T, server *NATS, room, cursor string) {
	seq, err := strconv.ParseUint(cursor[strings.LastIndex(cursor, "-")+1:], 36, 64)
	testkit.Check(t, err)
	conn := dialNATS(t, server)
	defer conn.Close()
	js, err := conn.JetStream()
	testkit.Check(t, err)
	info, err := js.StreamInfo("roomcast_confirmations")
	testkit.Check(t, err)
	testkit.Eventually(t, "the progress of confirmations to be stored", func() bool {
		m, err := js.GetLastMsg(info.Config.Name, strings.TrimSuffix(info.Config.Subjects[0], ">")+"progress")
		if err != nil {
			return false
		}
		var progress store.Progress
		record, err := store.DecodeRecord(m.Data)
		testkit.Check(t, errors.Join(err, json.Unmarshal(record.Body, &progress)))
		return progress[store.Shard(room)].Seq >= seq
	})
}

// crashNATS restarts a server without the summaries that it writes when it stops, so that it reads all records again.
func crashNATS(t *testing.T, server *NATS) {
	server.Stop()
	summaries, _ := filepath.Glob(server.Options.StoreDir + "/jetstream/*/streams/*/msgs/index.db")
	if len(summaries) == 0 {
		t.Fatal("the server has written no summary")
	}
	for _, path := range summaries {
		testkit.Check(t, os.Remove(path))
	}
	server.Start()
}

// After a crash, JetStream brings back a record that was replaced, if the one that replaced it has been deleted.
func TestNothingThatWasReplacedComesBackAfterACrash(t *testing.T) {
	t.Parallel()
	server, in := NewNATS(t).Start(), startInbox(t, onlyUnconfirmed)
	n := startReloadable(t, "# none", append(in.flags, "--nats-url", server.URL())...)

	ada := n.Connect("ada")
	ada.Join("r")
	askConfirmation(n.Node, "r", `"unseen"`, time.Hour)
	seen := askConfirmation(n.Node, "r", `"seen"`, time.Hour)
	ada.OK("confirm", Fields{"room": "r", "target": seen})
	awaitStoredProgress(t, server, "r", seen)

	for _, user := range []string{"banned", "lifted", "changed", "changed"} {
		n.API(http.MethodPut, "/users/"+user+"/ban", "{}", nil)
	}
	for _, user := range []string{"lifted", "changed"} {
		n.API(http.MethodDelete, "/users/"+user+"/ban", "", nil)
	}

	for _, data := range []string{"1", "2"} {
		setSlots(t, n.Node, slotBody("r", "kept", data), slotBody("r", "cleared", data), slotBody("brief", "n", data), slotBody("purged", "n", data))
		n.API(http.MethodPost, "/rooms/r/messages", `{"slot":"erased","user":"eve","data":`+data+`}`, nil)
	}
	setSlot(t, n.Node, "r", "cleared", "null")
	n.change(roomRule("brief", `state-ttl = "1s"`))
	setSlot(t, n.Node, "brief", "n", "3")
	n.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
	n.API(http.MethodDelete, "/users/eve/messages", "", nil)

	crashAndCompare := func() {
		n.Kill()
		for _, stream := range []string{"roomcast_confirmations", "roomcast_bans", "roomcast_state"} {
			expireRecords(t, server, stream)
		}
		crashNATS(t, server)
		n.Start()
		var bans struct{ Items []struct{ User string } }
		n.API(http.MethodGet, "/bans", "", &bans)
		n.API(http.MethodDelete, "/users/nobody/messages", "", nil) // it waits until the confirmations have been read
		equal(t, "the slots of two rooms, the bans and the waiting confirmations",
			fmt.Sprint(listSlots(n.Node, "r"), listSlots(n.Node, "purged"), bans.Items, n.Metric(waitingMetric)), "map[kept:2] map[] [{banned}] 1")
		testkit.Eventually(t, "the brief value to expire", func() bool { return len(listSlots(n.Node, "brief")) == 0 })
	}
	crashAndCompare()

	t.Log("and after a rewrite, which deletes the records of the clears and the purge")
	setSlot(t, n.Node, "other", "n", "1")
	n.API(http.MethodDelete, "/rooms/other/messages", "", nil)
	testkit.Eventually(t, "a rewrite", func() bool { return n.Metric("roomcast_state_rewrites_total") > 0 })
	crashAndCompare()
}

func TestClearedSlotsFreeTheirBytes(t *testing.T) {
	t.Parallel()
	n, value := Start(t, "--history-size=0", "--state-max-bytes=512KiB"), padded(1, 1, 450)[0]
	sendSlots(n, manySlots("r", 1000, 2999, value)...)
	testkit.Eventually(t, "the store's own count to fill the limit", func() bool {
		return n.Metric("roomcast_state_bytes") > 256<<10 && sendSlots(n, manySlots("r", 3000, 3999, value)...)[999] == "limit_reached"
	})
	fitted := len(listSlots(n, "r"))
	setSlots(t, n, manySlots("r", 1000, 3999, "null")...)
	testkit.Eventually(t, "a rewrite to remove the clears", func() bool { return n.Metric("roomcast_state_bytes") < 1<<10 })
	setSlots(t, n, manySlots("r", 4000, 4000+fitted/2, value)...)
}

// A rewrite ends by deleting all that it has not moved, so it is run here beside writes, and between kills.
func TestRewritesLoseNoSlotAndBringNoneBack(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	n, want := Start(t, "--history-size=0"), slotView{}
	const keyed = `{"slot":"n","data":1,"key":"k"}`
	n.API(http.MethodPost, "/rooms/retried/messages", keyed, nil)
	setSlot(t, n, "retried", "n", "2")
	random := rand.New(rand.NewPCG(*modelSeed, 0))
	for round, step := 0, 0; round < 3; round++ {
		testkit.Eventually(t, "a rewrite", func() bool {
			var bodies []string
			for range 200 {
				step++
				v := slotValue{Slot: strconv.Itoa(random.IntN(2000)), Data: []byte(strconv.Itoa(step))}
				if random.IntN(3) == 0 {
					v.Data = []byte("null")
				}
				want.apply(v)
				bodies = append(bodies, slotBody("r", v.Slot, string(v.Data)))
			}
			setSlots(t, n, append(bodies, slotBody("purged", "n", "1"))...)
			n.API(http.MethodDelete, "/rooms/purged/messages", "", nil)
			return n.Metric("roomcast_state_rewrites_total") > 0
		})
		if round == 0 {
			n.API(http.MethodPost, "/rooms/retried/messages", keyed, nil)
		}
		n.Kill()
		if got := listSlots(n.Start(), "r"); !maps.Equal(got, want) {
			t.Fatalf("round %d: the %d slots differ from the %d that were set", round, len(got), len(want))
		}
		equal(t, "the room with a retry", listSlots(n, "retried"), slotView{"n": "2"})
	}
}
