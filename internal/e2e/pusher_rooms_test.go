package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const pusherRules = `
[[rooms]]
match = "*"
read = "users"
write = "users"
[[rooms]]
match = "pusher:private-kept"
history = true
[[rooms]]
match = "pusher:open"
read = "users"
[[rooms]]
match = "pusher:presence-vetted"
presence = false
publish-hook = true
`

func TestPusherChannelsAreRooms(t *testing.T) {
	t.Parallel()
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, `{"allow":%t,"reason":"mind your words"}`, strings.Contains(string(body), `"user":"polite"`))
	}))
	t.Cleanup(hook.Close)
	n := Start(t, pusherFlags(rules(t, pusherRules), "--auth-hook-url", hook.URL, "--hook-secret", hookSecret)...)
	lacks(t, n.Log(), "never counts")
	granted := Fields{"read": []string{"pusher:*"}, "write": []string{"pusher:*"}}

	t.Run("a Pusher client reaches no other room", func(t *testing.T) {
		c := connectPusher(t, n).signIn(`{"id":"confined"}`)
		c.subscribe("lobby")
		const event = `{"event":"e","data":"1"}`
		var added, sent struct{ Connections int }
		n.API(http.MethodPut, "/rooms/lobby/members/confined", "", &added)
		n.API(http.MethodPost, "/users/confined/messages", `{"data":`+event+"}", &sent)
		equal(t, "connections reached", added.Connections+sent.Connections, 0)
		n.Publish("lobby", event)
		c.expectNothing()
	})

	t.Run("other clients need a pattern that names them", func(t *testing.T) {
		for _, pattern := range []string{"*", "p*", "pusher*"} {
			c := n.Connect("ada", Fields{"read": []string{pattern}, "write": []string{pattern}})
			c.Refused("forbidden", "join", Fields{"room": "pusher:private-r"})
			c.Refused("forbidden", "history", Fields{"room": "pusher:private-kept"})
			c.Refused("forbidden", "publish", Fields{"room": "pusher:open", "data": 1})
			c.Join("pusher:open")
		}
	})

	t.Run("an event is a message", func(t *testing.T) {
		native, c := n.Connect("ada", granted), connectPusher(t, n)
		native.Join("pusher:private-r")
		c.subscribe("private-r")
		c.whisper("private-r", "client-x", Fields{"n": 1})
		native.ExpectData(`{"event":"client-x","data":"{\"n\":1}"}`)
		pusherTrigger(t, n, "private-r", "e", "1")
		native.ExpectData(`{"event":"e","data":"1"}`)
		c.expectData("e", "private-r", "1")
		for _, data := range []string{
			`1`, `{"event":"e"}`, `{"event":"e","data":{}}`, `{"event":1,"data":""}`, `{"event":"pusher:error","data":"{}"}`,
			`{"event":"\u0070usher_internal:member_added","data":"{}"}`, `{"event":"e","event":"pusher:cache_miss","data":"{}"}`,
		} {
			n.Publish("pusher:private-r", data)
		}
		native.Publish("pusher:private-r", json.RawMessage(`{"event":"native","data":"2","channel":"other"}`))
		c.expectData("native", "private-r", "2")
	})

	t.Run("they store nothing unless a rule says so", func(t *testing.T) {
		c, reader := connectPusher(t, n), n.Connect("ada", granted)
		for channel, stored := range map[string]int{"plain": 0, "open": 0, "private-kept": 2} {
			c.subscribe(channel)
			equal(t, "answer", pusherPost(t, n, "/events", Fields{"channel": channel, "name": "e", "data": "1", "socket_id": c.socket}), "200 {}")
			pusherTrigger(t, n, channel, "e", "2")
			c.expectData("e", channel, "2")
			equal(t, channel, len(reader.OK("history", Fields{"room": "pusher:" + channel}).Messages), stored)
		}
	})

	t.Run("the publish hook decides on client events", func(t *testing.T) {
		polite, rude := connectPusher(t, n), connectPusher(t, n)
		polite.subscribe("presence-vetted", pusherMember("polite"))
		rude.subscribe("presence-vetted", pusherMember("rude"))
		polite.expect("pusher_internal:member_added", "presence-vetted")
		rude.whisper("presence-vetted", "client-x", "1")
		rude.expectError("4009", "mind your words")
		polite.whisper("presence-vetted", "client-x", "2")
		rude.expectData("client-x", "presence-vetted", "2")
		polite.expectNothing()
	})

	t.Run("an operator treats them like any other", func(t *testing.T) { moderatePusherClients(t, n) })
}

func moderatePusherClients(t *testing.T, n *Node) {
	list := func(query string) (items []struct{ ID, User, Dialect string }) {
		n.API(http.MethodGet, "/connections?"+query, "", &struct{ Items any }{&items})
		return items
	}
	expectDismissal := func(c *pusherClient) {
		t.Helper()
		c.expectError("4009", "")
		c.expectClose(4009)
	}
	native, signedIn, member := n.Connect("eve"), connectPusher(t, n), connectPusher(t, n)
	signedIn.subscribe("early")
	signedIn.signIn(`{"id":"eve"}`)
	member.subscribe("presence-ops", pusherMember("eve"))
	var dialects []string
	for _, item := range list("user=eve") {
		dialects = append(dialects, item.Dialect)
	}
	equal(t, "dialects", dialects, []string{"native", "pusher", "pusher"})
	equal(t, "user after sign-in", list("room=pusher:early")[0].User, "eve")
	equal(t, "user without one", list("room=pusher:presence-ops")[0].User, "anon:"+member.socket)

	equal(t, "terminating", pusherPost(t, n, "/users/eve/terminate_connections", Fields{}), "200 {}")
	expectDismissal(signedIn)
	native.ExpectNothing()
	member.expectNothing()
	equal(t, "an empty channel", pusherGet(t, n, "/channels/early"), `200 {"occupied":false}`)

	n.API(http.MethodPut, "/rooms/pusher:presence-ops/bans/eve", "{}", nil)
	contains(t, member.expect("pusher:subscription_error", "presence-ops"), "banned")
	member.ask("presence-ops", pusherMember("eve"))
	member.expectRefusal("presence-ops", "4009", "banned")
	member.subscribe("presence-other", pusherMember("eve"))

	n.API(http.MethodPut, "/users/eve/ban", "{}", nil)
	expectDismissal(member)
	signedIn, member = connectPusher(t, n), connectPusher(t, n)
	signedIn.askToSignIn(`{"id":"eve"}`)
	expectDismissal(signedIn)
	member.ask("presence-other", pusherMember("eve"))
	member.expectRefusal("presence-other", "4009", "banned")
	member.expectClose(4009)

	c := connectPusher(t, n)
	n.API(http.MethodDelete, "/connections/"+list("user=anon:" + c.socket)[0].ID, "", nil)
	expectDismissal(c)

	c = connectPusher(t, n)
	n.API(http.MethodPost, "/nodes/"+n.Name+"/drain", "", nil)
	c.expectClose(4200)
	late := testkit.DialTCP(t, n.Address)
	late.Write([]byte(testkit.UpgradeRequest(n.Address, "/app/"+pusherKey)))
	status, _, _ := late.Response()
	equal(t, "an upgrade during the drain", status, http.StatusServiceUnavailable)
}

func TestWithoutPusherItsRoomsAreOrdinary(t *testing.T) {
	t.Parallel()
	n := Start(t)
	c := n.Connect("ada")
	c.Join("pusher:r")
	equal(t, "stored", c.Publish("pusher:r", 1) != "", true)
	equal(t, "sockets", n.Status(n.URL()+"/app/"+pusherKey), http.StatusNotFound)
	equal(t, "the API", pusherGet(t, n, "/channels")[:3], "404")
}
