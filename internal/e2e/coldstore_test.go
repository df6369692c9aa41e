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

// coldMessages are in each room.
const coldMessages = 5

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
	const batch = 1000
	n := Start(t, "--history-max-bytes=1200MiB", "--log-level=warn")
	data := padded(0, coldMessages-1, 1000)
	cursors := make([][coldMessages]string, *coldRooms)
	for round := range coldMessages {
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

	rooms := rand.New(rand.NewPCG(1, 1)).Perm(*coldRooms)
	t.Log("cold:", resumeRooms(t, n, rooms, cursors, data))
	t.Log("again, warm:", resumeRooms(t, n, rooms, cursors, data))
}

// resumeRooms is given each room's cursors, and the data of its messages. It returns what that cost.
func resumeRooms(t *testing.T, n *Node, rooms []int, cursors [][coldMessages]string, data []string) string {
	const roomsEach = 3
	clients := make([]*Client, len(rooms)/20)
	began, usedBefore := time.Now(), cpuTime(t, n)
	for i := range clients {
		clients[i] = n.Connect(fmt.Sprint("user", i))
	}
	seen := func(room int) int { return room % (coldMessages - 1) }
	for i, c := range clients {
		for _, room := range rooms[roomsEach*i:][:roomsEach] {
			c.Send("join", Fields{"room": fmt.Sprint("room", room), "since": cursors[room][seen(room)]})
		}
	}
	for i, c := range clients {
		next, missing := map[string]int{}, 0
		for _, room := range rooms[roomsEach*i:][:roomsEach] {
			next[fmt.Sprint("room", room)], missing = seen(room)+1, missing+coldMessages-1-seen(room)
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
	cost := fmt.Sprintf("%d resumes took %v, and %v of CPU each", resumes, time.Since(began), (cpuTime(t, n)-usedBefore)/time.Duration(resumes))
	for _, c := range clients {
		c.Close()
	}
	testkit.Eventually(t, "the clients to go", func() bool { return n.Metric("roomcast_connections") == 0 })
	return cost
}
