package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var coldRooms = flag.Int("cold-rooms", 400, "rooms of 5 KB in TestResumesFromAColdStore; 200000 make 1 GiB")

// cpuTime is what a node has used, in steps of 10 ms.
func cpuTime(t *testing.T, n *Node) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.PID()))
	testkit.Check(t, err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	user, _ := strconv.Atoi(strings.Fields(rest)[11])
	system, _ := strconv.Atoi(strings.Fields(rest)[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// One client for every 20 rooms comes back to three of them, each between one and
// four messages behind. A room's messages lie far apart in the store. The times are only logged.
func TestResumesFromAColdStore(t *testing.T) {
	t.Parallel()
	const rounds, roomsEach, batch = 5, 3, 1000
	n := Start(t, "--history-max-bytes=1200MiB", "--log-level=warn")
	data := padded(0, rounds-1, 1000)
	cursors := make([][rounds]string, *coldRooms)
	for round := range rounds {
		for first := 0; first < *coldRooms; first += batch {
			var items []string
			for room := first; room < min(first+batch, *coldRooms); room++ {
				items = append(items, fmt.Sprintf(`{"room":"room%d","data":%s}`, room, data[round]))
			}
			var answer struct{ Results []struct{ Cursor string } }
			n.API(http.MethodPost, "/messages", `{"messages":[`+strings.Join(items, ",")+`]}`, &answer)
			for i, result := range answer.Results {
				cursors[first+i][round] = result.Cursor
			}
		}
	}
	n.Stop()
	began := time.Now()
	n.Start()
	t.Logf("ready after %v", time.Since(began))

	random := rand.New(rand.NewPCG(1, 1))
	rooms, clients := random.Perm(*coldRooms), make([]*Client, *coldRooms/20)
	began, usedBefore := time.Now(), cpuTime(t, n)
	for i := range clients {
		clients[i] = n.Connect(fmt.Sprint("user", i))
	}
	seen := func(room int) int { return room % (rounds - 1) }
	for i, c := range clients {
		for _, room := range rooms[roomsEach*i:][:roomsEach] {
			c.Send("join", Fields{"room": fmt.Sprint("room", room), "since": cursors[room][seen(room)]})
		}
	}
	for i, c := range clients {
		next, missing := map[string]int{}, 0
		for _, room := range rooms[roomsEach*i:][:roomsEach] {
			next[fmt.Sprint("room", room)], missing = seen(room)+1, missing+rounds-1-seen(room)
		}
		for missing > 0 {
			if f := c.Next(); f.Op == "message" {
				equal(t, "a message of "+f.Room, string(f.Data), data[next[f.Room]])
				next[f.Room], missing = next[f.Room]+1, missing-1
			} else {
				contains(t, f.Text, `"recovered":true`)
			}
		}
	}
	resumes := roomsEach * len(clients)
	t.Logf("%d resumes took %v, and %v of CPU each", resumes, time.Since(began), (cpuTime(t, n)-usedBefore)/time.Duration(resumes))
}
