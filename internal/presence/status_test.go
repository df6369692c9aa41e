package presence

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/roomcast/roomcast/internal/event"
)

// TestRostersEndWithTheLatestStatuses lets connections on two nodes come, go and set statuses,
// while announcements are late or lost. Lists and pushes must then agree with a model.
func TestRostersEndWithTheLatestStatuses(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		a, b := newPair(t, false)
		rooms, pushed := [2]*Room{a.Open("r"), b.Open("r")}, map[string]string{}
		rooms[0].Watch(func(u event.Update) {
			if pushed[u.Event.User] = u.Event.Status; u.Event.Kind == event.Offline {
				delete(pushed, u.Event.User)
			}
		})
		a.finish()
		userOf := func(connection uint64) string { return fmt.Sprint("user", connection%3) }
		present := map[uint64]Status{}
		for at := int64(1); at <= 100; at++ {
			connection := random.Uint64N(12)
			r, user := rooms[connection%2], userOf(connection)
			status := []Status{{}, {At: at}, {Value: fmt.Sprint(at), At: at}}[random.IntN(3)]
			a.lossy = random.IntN(10) == 0
			switch _, in := present[connection]; {
			case !in:
				r.SetStatus(user, connection, status)
				r.Enter(user, "")
				present[connection] = status
			case status.At == 0:
				r.Leave(user)
				r.SetStatus(user, connection, Status{})
				delete(present, connection)
			default:
				r.SetStatus(user, connection, status)
				present[connection] = status
			}
			if a.lossy {
				a.Missed()
			}
			for range random.IntN(2) {
				a.step()
			}
		}
		a.lossy = false
		a.Maintain()
		a.finish()

		want, latest := map[string]string{}, map[string]int64{}
		for connection, status := range present {
			if user := userOf(connection); status.At >= latest[user] {
				want[user], latest[user] = status.Value, status.At
			}
		}
		for _, n := range []*node{a, b} {
			listed := map[string]string{}
			for _, p := range n.list(Query{Room: "r"}, 1<<20).Items {
				listed[p.User] = p.Status
			}
			if !maps.Equal(listed, want) || !maps.Equal(pushed, want) {
				t.Fatalf("seed %d: node %d lists %v, and the pushes add up to %v; want %v", seed, n.id, listed, pushed, want)
			}
		}
	}
}
