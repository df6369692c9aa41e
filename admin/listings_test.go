package admin_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func idsOf(clients ...*gatewaytest.Client) (ids []string) {
	for _, c := range clients {
		ids = append(ids, c.Hello.Conn)
	}
	slices.Sort(ids)
	return ids
}

func TestAnyNodeListsTheWholeCluster(t *testing.T) {
	t.Parallel()
	a, b := startPair(t, "--reactors", "2")
	info := fields{"info": fields{"name": "<Ada>"}}
	adaOnA, adaOnB, bob, idle := a.Connect("ada", info), b.Connect("ada", info), b.Connect("bob"), b.Connect("idle")
	for _, c := range []*gatewaytest.Client{adaOnA, adaOnB, bob} {
		c.Join("team:1")
	}
	bob.Join("team:2")
	bob.Join("lobby")
	for _, g := range []gateway{a, b} {
		g.expect("GET /rooms?prefix=team:", "", `{"items":[{"room":"team:1","connections":3,"users":2},{"room":"team:2","connections":1,"users":1}]}`)
		g.expectKeys("/rooms?limit=1", "lobby", "team:1", "team:2")
		g.expect("GET /rooms/team:1", "", `{"room":"team:1","connections":3,"users":2}`)
		g.expect("GET /rooms/team:", "", `{"room":"team:","connections":0,"users":0}`)
		g.expect("GET /rooms/team:1/members", "", `{"count":2,"items":[{"user":"ada","info":{"name":"<Ada>"}},{"user":"bob"}]}`)
		g.expect("GET /rooms/unused/members", "", `{"count":0,"items":[]}`)

		g.expectKeys("/connections?limit=3", idsOf(adaOnA, adaOnB, bob, idle)...)
		g.expectKeys("/connections?limit=1&user=ada", idsOf(adaOnA, adaOnB)...)
		g.expectKeys("/connections?limit=1&room=team:1", idsOf(adaOnA, adaOnB, bob)...)
		g.expectKeys("/connections?node=b&room=team:1&user=ada", idsOf(adaOnB)...)
		g.expectKeys("/connections?node=c")
		got := decode[item](t, g.ok("GET /connections/"+bob.Hello.Conn, ""))
		if got.User != "bob" || got.Node != "b" || string(got.Rooms) != `["lobby","team:1","team:2"]` || !strings.HasPrefix(got.Address, "127.") {
			t.Errorf("%s describes bob as %+v", g.Name, got)
		}

		g.expectKeys("/nodes?limit=1", "a", "b")
		if nodes := g.page("/nodes").Items; nodes[0].Connections != 1 || nodes[1].Connections != 3 || len(nodes[1].Reactors) != 2 {
			t.Errorf("%s describes the nodes as %+v", g.Name, nodes)
		}
	}
}

func TestPagesAreStableWhileItemsComeAndGo(t *testing.T) {
	t.Parallel()
	a, b := startPair(t, "--history-size", "0")
	nodes := []gateway{a, b}
	// Names that stay have even numbers, so those that pass fall between them.
	enter := func(number int) (*gatewaytest.Client, string) {
		name := fmt.Sprintf("n%03d", number)
		c := nodes[number/2%2].Connect(name)
		c.Join(name)
		c.Join("all")
		a.ok("PUT /rooms/closed/bans/"+name, "")
		return c, name
	}
	var ids, names, bans []string
	for number := 0; number < 48; number += 2 {
		c, name := enter(number)
		ids, names, bans = append(ids, c.Hello.Conn), append(names, name), append(bans, name+" closed")
	}
	slices.Sort(ids)
	for path, staying := range map[string][]string{
		"/connections?limit=5": ids, "/connections?room=all&limit=5": ids, "/rooms?limit=5": names, "/rooms/all/members?limit=5": names, "/bans?limit=5": bans,
	} {
		// An early item goes after the first page, which would shift pages that go by position.
		passing, name := enter(1)
		number := 1
		got := b.keys(path, func() {
			passing.Close()
			a.ok("DELETE /rooms/closed/bans/"+name, "")
			number = (number + 22) % 48
			passing, name = enter(number)
		})
		passing.Close()
		if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) {
			t.Errorf("%s is out of order or repeats itself: %q", path, got)
		}
		if got = slices.DeleteFunc(got, func(key string) bool { return !slices.Contains(staying, key) }); !slices.Equal(got, staying) {
			t.Errorf("%s: got %q, want %q", path, got, staying)
		}
	}
}

func TestPageHasADefaultAndALargestSize(t *testing.T) {
	t.Parallel()
	g := start(t, "--history-size", "0", "--client-rate", "0")
	for tab := range 2 {
		c, last := g.Connect("ada"), int64(0)
		for i := range 510 {
			last = c.Send("join", fields{"room": fmt.Sprint(tab, ":", i)})
		}
		c.Reply(last)
	}
	for query, want := range map[string]int{"": 100, "limit=1000": 1000, "limit=1000000": 1000} {
		if p := g.page("/rooms?" + query); len(p.Items) != want || p.Next == "" {
			t.Errorf("%q: got %d items and next %q, want %d", query, len(p.Items), p.Next, want)
		}
	}
}

func TestNodeThatDoesNotAnswerIsNamedAndThenForgotten(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			a, b := startPair(t)
			near, far := a.Connect("ada"), b.Connect("bob")
			near.Join("r")
			far.Join("r")
			b.halt(signal)

			// All at once, since the node is named for only some seconds.
			requests := map[string]string{
				"GET /nodes": "", "GET /rooms": "", "GET /rooms/r": "", "GET /rooms/r/members": "", "GET /connections": "",
				"POST /users/bob/messages": `{"data":1}`, "PUT /rooms/s/members/bob": "", "DELETE /users/bob/connections": "", "PUT /users/bob/ban": "",
			}
			var calls sync.WaitGroup
			for request, body := range requests {
				calls.Go(func() {
					if response, err := a.try(request, body); response.Status != http.StatusOK || !strings.Contains(string(response.Body), `"missing_nodes":["b"]`) {
						t.Errorf("%s: %v %d %s", request, err, response.Status, response.Body)
					}
				})
			}
			for _, request := range []string{"GET /connections/" + far.Hello.Conn, "DELETE /connections/" + far.Hello.Conn, "POST /nodes/b/drain"} {
				calls.Go(func() {
					if response, err := a.try(request, ""); response.Status != http.StatusServiceUnavailable {
						t.Errorf("%s: %v %d %s", request, err, response.Status, response.Body)
					}
				})
			}
			calls.Wait()

			testkit.Eventually(t, "b to be forgotten", func() bool { return len(a.page("/nodes").Missing) == 0 })
			a.expectKeys("/nodes?", "a")
			a.expectKeys("/connections?", near.Hello.Conn)
			a.expectKeys("/rooms/r/members?", "ada")
			testkit.Equal(t, "the absent nodes", a.absent(), []absentNode{{Name: "b"}})

			b.Kill()
			b.Start()
			testkit.Eventually(t, "b to be back", func() bool { return a.absent() == nil && len(a.page("/nodes").Items) == 2 })
			a.refused("DELETE /nodes/b", "", http.StatusNotFound, "not_found", "absent")
			b.Stop()
			testkit.Eventually(t, "b to have left", func() bool { return len(a.page("/nodes").Items) == 1 })
			testkit.Equal(t, "the absent nodes after a clean stop", a.absent(), nil)
		})
	}
}

// halt returns once the signal has ended or stopped all of the process's threads.
func (g gateway) halt(signal syscall.Signal) {
	if signal == syscall.SIGKILL {
		g.Kill()
		return
	}
	g.Signal(signal)
	testkit.Eventually(g.t, g.Name+" to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", g.PID()))
		return !slices.ContainsFunc(threads, func(path string) bool {
			stat, _ := os.ReadFile(path)
			return !strings.Contains(string(stat), ") T ")
		})
	})
}

func TestDrainIsAskedOfAnyNode(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	near, far := a.Connect("ada"), b.Connect("bob")
	a.expect("POST /nodes/b/drain", "", `{}`)
	for address, want := range map[string]int{
		a.URL() + "/readyz": http.StatusOK, b.URL() + "/healthz": http.StatusOK,
		b.URL() + "/readyz": http.StatusServiceUnavailable, b.AdminURL() + "/readyz": http.StatusServiceUnavailable,
	} {
		if got := a.Status(address); got != want {
			t.Errorf("%s: got %d, want %d", address, got, want)
		}
	}
	far.ExpectClose(closeDraining)
	near.ExpectNothing()
	if nodes := a.page("/nodes").Items; nodes[0].Draining || !nodes[1].Draining || b.Metric("roomcast_draining") != 1 || b.Metric("roomcast_ready") != 0 {
		t.Errorf("got %+v", nodes)
	}
}
