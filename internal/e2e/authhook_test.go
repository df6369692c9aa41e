package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const askBackend = "[[rooms]]\nmatch = '*'\nread = 'backend'\nwrite = 'backend'\n"

var noGrants = Fields{"read": nil, "write": nil}

func TestAuthHookFailsClosed(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	url := startBackend(t, func(w http.ResponseWriter, r *http.Request, c call) {
		switch calls.Add(1); c.Room {
		case "read-only":
			fmt.Fprintf(w, `{"allow":%v}`, c.Action == "read" && c.User == "ada")
		case "401":
			w.WriteHeader(http.StatusUnauthorized)
		case "403":
			w.WriteHeader(http.StatusForbidden)
		case "500":
			http.Error(w, `{"allow":true}`, http.StatusInternalServerError)
		case "redirect":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "silent":
			<-r.Context().Done()
		default:
			fmt.Fprint(w, c.Room)
		}
	})
	n := Start(t, rules(t, askBackend), "--auth-hook-url", url+"?key=hunter2", "--hook-secret", hookSecret)
	n.Connect("granted").Join("403")
	equal(t, "calls for a room with a grant", calls.Load(), 0)

	c := n.Connect("ada", noGrants)
	for _, op := range []string{"join", "history", "presence"} {
		c.OK(op, Fields{"room": "read-only"})
	}
	equal(t, "calls for three reads", calls.Load(), 1)
	c.Refused("forbidden", "publish", Fields{"room": "read-only", "data": 1})
	n.Connect("bob", noGrants).Refused("forbidden", "join", Fields{"room": "read-only"})
	for room, code := range map[string]string{
		"401": "forbidden", "403": "forbidden", "500": "unavailable", "redirect": "unavailable", "silent": "unavailable",
		"{}": "unavailable", `{"allow":"true"}`: "unavailable", "<html>": "unavailable",
	} {
		c.Refused(code, "join", Fields{"room": room})
	}
	equal(t, "failures", n.Metric(`roomcast_auth_hook_calls_total{result="failed"}`), 6)
	lacks(t, n.Log(), "hunter2", hookSecret)
}

func TestASlowBackendDelaysOnlyWhoAskedIt(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		asked, release := make(chan struct{}, 1), make(chan struct{})
		url := startBackend(t, func(w http.ResponseWriter, r *http.Request, c call) {
			if strings.HasPrefix(c.Room, "slow") {
				asked <- struct{}{}
				select {
				case <-release:
				case <-r.Context().Done():
				}
			}
			fmt.Fprint(w, `{"allow":true}`)
		})
		n := Start(t, model, "--history-size=0", rules(t, askBackend), "--auth-hook-url", url, "--hook-secret", hookSecret)
		waiting, other := n.Connect("ada", noGrants), n.Connect("bob")
		other.Join("slow")
		other.Join("quick")
		waiting.Send("publish", Fields{"room": "slow", "data": 2})
		last := waiting.Send("publish", Fields{"room": "quick", "data": 3})
		testkit.Receive(t, "the question", asked)
		other.Publish("quick", 1)
		other.ExpectData("1")
		close(release)
		other.ExpectData("2", "3")
		equal(t, "the last reply", waiting.Reply(last).Op, "ok")
	})
}

func TestRemovalIsNotUndoneByACachedAnswer(t *testing.T) {
	t.Parallel()
	var removed atomic.Bool
	url := startBackend(t, func(w http.ResponseWriter, _ *http.Request, _ call) { fmt.Fprintf(w, `{"allow":%v}`, !removed.Load()) })
	nodes := StartOn(t, NewNATS(t).Start(), 2, rules(t, askBackend), "--auth-hook-url", url, "--hook-secret", hookSecret)
	c := nodes[0].Connect("ada", noGrants)
	cursor := c.Join("r").Cursor
	removed.Store(true)
	nodes[1].API(http.MethodDelete, "/rooms/r/members/ada", "", nil)
	equal(t, "reason", c.Expect("left").Reason, "removed")
	c.Refused("forbidden", "join", Fields{"room": "r", "since": cursor})
}

func TestAddingIsNotUndoneByAnEarlierRefusal(t *testing.T) {
	t.Parallel()
	var allowed atomic.Bool
	asked, release := make(chan struct{}), make(chan struct{})
	url := startBackend(t, func(w http.ResponseWriter, r *http.Request, c call) {
		answer := allowed.Load()
		if c.Room == "slow" && !answer {
			close(asked)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		fmt.Fprintf(w, `{"allow":%v}`, answer)
	})
	nodes := StartOn(t, NewNATS(t).Start(), 2, rules(t, askBackend), "--auth-hook-url", url, "--hook-secret", hookSecret)
	nodes[0].Publish("r", `"earlier"`)
	c := nodes[0].Connect("ada", noGrants)
	c.Refused("forbidden", "join", Fields{"room": "r"})
	allowed.Store(true)
	nodes[1].API(http.MethodPut, "/rooms/r/members/ada", "", nil)
	c.Expect("joined")
	equal(t, "messages in history", len(c.OK("history", Fields{"room": "r"}).Messages), 1)

	// The refusal is still on its way when the user is added.
	allowed.Store(false)
	request := c.Send("history", Fields{"room": "slow"})
	testkit.Receive(t, "the question", asked)
	allowed.Store(true)
	nodes[1].API(http.MethodPut, "/rooms/slow/members/ada", "", nil)
	close(release)
	equal(t, "the reply", c.Reply(request).Op, "ok")
}
