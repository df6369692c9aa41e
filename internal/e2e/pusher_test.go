package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// pusherMistakes are what other servers of this protocol have got wrong. Each has channels of its own.
var pusherMistakes = map[string]func(t *testing.T, a, b *Node){
	"no data in subscription_succeeded": func(t *testing.T, a, _ *Node) {
		c := connectPusher(t, a)
		for _, channel := range []string{"m1", "private-m1", "private-encrypted-m1"} {
			equal(t, channel, c.subscribe(channel), "{}")
		}
	},
	"member events as objects": func(t *testing.T, a, b *Node) {
		ada, bob := connectPusher(t, a), connectPusher(t, b)
		ada.subscribe("presence-m2", pusherMember("ada"))
		bob.subscribe("presence-m2", `{"user_id": 12345678901234567890, "user_info": {"name": "B\u00f6b"}}`)
		ada.expectData("pusher_internal:member_added", "presence-m2", `{"user_id":"12345678901234567890","user_info":{"name":"B\u00f6b"}}`)
		bob.send("pusher:unsubscribe", Fields{"channel": "presence-m2"})
		ada.expectData("pusher_internal:member_removed", "presence-m2", `{"user_id":"12345678901234567890"}`)
		bob.expectNothing()
	},
	"member events for each tab": func(t *testing.T, a, b *Node) {
		ada, tabs := connectPusher(t, a), []*pusherClient{connectPusher(t, a), connectPusher(t, b), connectPusher(t, b)}
		ada.subscribe("presence-m3", pusherMember("ada"))
		for _, tab := range tabs {
			contains(t, tab.subscribe("presence-m3", pusherMember("bob")), `"count":2`)
			tab.expectNothing()
		}
		ada.expect("pusher_internal:member_added", "presence-m3")
		equal(t, "users", pusherGet(t, a, "/channels/presence-m3/users"), `200 {"users":[{"id":"ada"},{"id":"bob"}]}`)
		tabs[0].close()
		tabs[1].close()
		tabs[2].whisper("presence-m3", "client-still", "here")
		ada.expect("client-still", "presence-m3")
		tabs[2].close()
		ada.expect("pusher_internal:member_removed", "presence-m3")
		ada.expectNothing()
	},
	"members and exclusion on one node only": func(t *testing.T, a, b *Node) {
		ada, bob := connectPusher(t, a), connectPusher(t, b)
		ada.subscribe("presence-m4", `{"user_id":"ada","user_info":true}`)
		equal(t, "members", bob.subscribe("presence-m4", pusherMember("bob")), `{"presence":{"ids":["ada","bob"],"hash":{"ada":true,"bob":null},"count":2}}`)
		ada.expectData("pusher_internal:member_added", "presence-m4", `{"user_id":"bob","user_info":null}`)
		var batch []Fields
		for i, socket := range []string{bob.socket, ada.socket, "1.1"} {
			batch = append(batch, Fields{"channel": "presence-m4", "name": "e", "data": fmt.Sprint(i), "socket_id": socket})
		}
		equal(t, "answer", pusherPost(t, a, "/batch_events", Fields{"batch": batch}), "200 {}")
		for c, data := range map[*pusherClient]string{ada: "0", bob: "1"} {
			c.expectData("e", "presence-m4", data)
			c.expectData("e", "presence-m4", "2")
		}
	},
	"whispers from strangers, and forged internal events": func(t *testing.T, a, _ *Node) {
		member, stranger := connectPusher(t, a), connectPusher(t, a)
		member.subscribe("private-m5")
		member.subscribe("m5")
		stranger.whisper("private-m5", "client-x", "{}")
		stranger.expectError("4009", "not subscribed")
		stranger.subscribe("m5")
		stranger.whisper("m5", "client-x", "{}")
		stranger.expectError("4009", "private or presence")
		stranger.subscribe("private-m5")
		for _, event := range []string{"pusher_internal:member_added", "pusher:error", `App\Events\Paid`} {
			stranger.whisper("private-m5", event, "{}")
			stranger.expectError("null", "unknown")
		}
		stranger.send("pusher:unsubscribe", Fields{"channel": "private-m5"})
		stranger.whisper("private-m5", "client-x", "{}")
		stranger.expectError("4009", "not subscribed")
		member.expectNothing()
	},
	"data that is a string": func(t *testing.T, a, b *Node) {
		java, js := connectPusher(t, a), connectPusher(t, b)
		java.subscribe("private-m6")
		js.subscribe("private-m6")
		java.whisper("private-m6", "client-x", "not JSON")
		equal(t, "frame", js.next().text, `{"event":"client-x","channel":"private-m6","data":"not JSON"}`)
		js.sendText("{\"event\":\"client-y\",\"channel\":\"private-m6\",\"user_id\":\"forged\",\"data\":{\"n\":\n1.0}}")
		f := java.next()
		equal(t, "user_id", f.UserID, "")
		var data string
		testkit.Check(t, json.Unmarshal(f.Data, &data))
		equal(t, "data", data, "{\"n\":\n1.0}")
		for _, ping := range []string{`,"data":""`, `,"data":null`, `,"data":[]`, ""} {
			js.sendText(`{"event":"pusher:ping"` + ping + "}")
			js.expectData("pusher:pong", "", "{}")
		}
	},
	"channel_data on a private channel": func(t *testing.T, a, _ *Node) {
		equal(t, "answer", connectPusher(t, a).subscribe("private-m7", `{ "user_id": 1, "user_info": {"name": "a\/b"} }`), "{}")
	},
	"presence without channel_data": func(t *testing.T, a, b *Node) {
		c, other := connectPusher(t, a), connectPusher(t, b)
		c.ask("presence-m8")
		c.expectRefusal("presence-m8", "4009", "signed in")
		c.signIn(`{"id":"m8","user_info":{"name":"Em"}}`)
		equal(t, "members", c.subscribe("presence-m8"), `{"presence":{"ids":["m8"],"hash":{"m8":{"name":"Em"}},"count":1}}`)
		other.subscribe("presence-m8", pusherMember("other"))
		c.whisper("presence-m8", "client-x", "1")
		equal(t, "frame", other.next().text, `{"event":"client-x","channel":"presence-m8","data":"1","user_id":"m8"}`)
	},
	"a # in a user's channel": func(t *testing.T, a, b *Node) {
		const channel = "#server-to-user-m9|x y"
		owner := connectPusher(t, a).signIn(`{"id":"m9|x y"}`)
		owner.subscribe(channel)
		strangers := []*pusherClient{connectPusher(t, a), connectPusher(t, a).signIn(`{"id":"m9"}`)}
		for _, c := range strangers {
			c.ask(channel)
			c.expectRefusal(channel, "4009", "its own user")
		}
		pusherTrigger(t, b, channel, "note", "hi")
		owner.expectData("note", channel, "hi")
		equal(t, "terminating", pusherPost(t, b, "/users/m9|x y/terminate_connections", Fields{}), "200 {}")
		owner.expectError("4009", "")
		owner.expectClose(4009)
		for _, c := range strangers {
			c.expectNothing()
		}
	},
	"cached events without a channel, and misses without data": func(t *testing.T, a, b *Node) {
		for _, channel := range []string{"cache-m10", "private-cache-m10", "private-encrypted-cache-m10", "presence-cache-m10"} {
			first, late := connectPusher(t, a), connectPusher(t, a)
			first.subscribe(channel, pusherMember("ada"))
			first.expectData("pusher:cache_miss", channel, "{}")
			equal(t, "no cache", pusherGet(t, a, "/channels/"+channel+"?info=cache"), `200 {"occupied":true,"cache":null}`)
			for _, data := range []string{"old", "new"} {
				pusherTrigger(t, b, channel, "price", data)
				first.expectData("price", channel, data)
			}
			if channel == "private-cache-m10" {
				first.whisper(channel, "client-x", "never cached")
				first.expectNothing()
			}
			late.subscribe(channel, pusherMember("ada"))
			late.expectData("price", channel, "new")
			late.expectNothing()
			var answer struct{ Cache struct{ TTL int } }
			text := pusherGet(t, b, "/channels/"+channel+"?info=cache")
			if contains(t, text, `"cache":{"data":"new"`); json.Unmarshal([]byte(text[4:]), &answer) != nil || answer.Cache.TTL < 1700 || answer.Cache.TTL > 1800 {
				t.Fatalf("got %s, want about 30 minutes", text)
			}
		}
	},
	"ignoring info": func(t *testing.T, a, b *Node) {
		for _, n := range []*Node{a, b} {
			c := connectPusher(t, n)
			c.subscribe("presence-m11", pusherMember("ada"))
			c.subscribe("m11")
		}
		const both = "user_count,subscription_count"
		equal(t, "a trigger", pusherPost(t, a, "/events", Fields{"channels": []string{"presence-m11", "m11", "m11-empty"}, "name": "e", "data": "", "info": both}),
			`200 {"channels":{"m11":{"subscription_count":2},"m11-empty":{"subscription_count":0},"presence-m11":{"user_count":1,"subscription_count":2}}}`)
		item := func(channel, info string) Fields {
			return Fields{"channel": channel, "name": "e", "data": "", "info": info}
		}
		equal(t, "a batch", pusherPost(t, a, "/batch_events", Fields{"batch": []Fields{item("m11", ""), item("presence-m11", "user_count"), item("m11", both)}}),
			`200 {"batch":[{},{"user_count":1},{"subscription_count":2}]}`)
		for route, want := range map[string]string{
			"/channels?filter_by_prefix=presence-m11&info=user_count": `200 {"channels":{"presence-m11":{"user_count":1}}}`,
			"/channels?filter_by_prefix=m11":                          `200 {"channels":{"m11":{}}}`,
			"/channels?filter_by_prefix=none":                         `200 {"channels":{}}`,
			"/channels/presence-m11?info=" + both:                     `200 {"occupied":true,"user_count":1,"subscription_count":2}`,
			"/channels/m11-empty":                                     `200 {"occupied":false}`,
			"/channels/presence-m11-empty/users":                      `200 {"users":[]}`,
		} {
			equal(t, route, pusherGet(t, b, route), want)
		}
		for _, route := range []string{"/channels?info=user_count", "/channels/m11?info=user_count", "/channels/m11/users", "/channels?info=cache", "/channels/a b"} {
			equal(t, route, pusherGet(t, b, route)[:3], "400")
		}
	},
	"a path's prefix in the signature": func(t *testing.T, a, _ *Node) {
		c := dialPusher(t, a, "/realtime/app/"+pusherKey+"?protocol=7").greeted()
		c.subscribe("m12")
		// As Laravel writes it.
		call := newPusherCall(http.MethodPost, "/events", `{"name":"App\\Events\\Shipped","data":"{\"to\":\"a\\\/b \\u00e9\"}","channel":"m12"}`).sign(pusherSecret)
		call.path = "/realtime" + call.path
		equal(t, "answer", call.send(t, a), "200 {}")
		c.expectData(`App\Events\Shipped`, "m12", `{"to":"a\/b \u00e9"}`)
	},
	"endless reconnects after a failed authentication": func(t *testing.T, a, _ *Node) {
		c := connectPusher(t, a)
		c.secret = "another secret"
		c.ask("private-m13")
		c.expectRefusal("private-m13", "4009", "invalid signature")
		pusherTrigger(t, a, "private-m13", "e", "secret")
		c.expectNothing()
		c.askToSignIn(`{"id":"m13"}`)
		c.expectError("4009", "invalid signature")
		c.expectClose(4009)
	},
}

func avoidPusherMistakes(t *testing.T, a, b *Node) {
	for _, name := range slices.Sorted(maps.Keys(pusherMistakes)) {
		t.Run(name, func(t *testing.T) { pusherMistakes[name](t, a, b) })
	}
}

func TestPusherAcrossNodes(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, pusherFlags("--reactors=2", "--client-rate=0")...)
	avoidPusherMistakes(t, nodes[0], nodes[1])
	t.Run("member lists agree with later events", func(t *testing.T) { churnPusherMembers(t, nodes) })
}

func TestPusherOnAnEmbeddedCluster(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	nodes := StartCluster(t, pusherFlags()...).Nodes
	avoidPusherMistakes(t, nodes[0], nodes[2])

	ada, bob := connectPusher(t, nodes[0]), connectPusher(t, nodes[1])
	ada.subscribe("presence-r", pusherMember("ada"))
	bob.subscribe("presence-r", pusherMember("bob"))
	ada.expect("pusher_internal:member_added", "presence-r")
	nodes[1].Kill()
	ada.expectData("pusher_internal:member_removed", "presence-r", pusherMember("bob"))
	ada.expectGap("presence-r") // the node may have taken events with it
}

// churnPusherMembers has clients come and go at once. None may be told of an arrival that its
// list has, or of a departure that it lacks, and all must end with the same list.
func churnPusherMembers(t *testing.T, nodes []*Node) {
	const channel = "presence-churn"
	random := rand.New(rand.NewPCG(1, 2))
	clients := make([]*pusherClient, 12)
	for i := range clients {
		clients[i] = connectPusher(t, nodes[i%2])
	}
	for range 10 {
		for _, i := range random.Perm(len(clients)) {
			clients[i].send("pusher:unsubscribe", Fields{"channel": channel})
			clients[i].ask(channel, pusherMember(fmt.Sprint(i)))
		}
	}
	for i, c := range clients {
		var members []string
		for lists := 0; lists < 10 || len(members) < len(clients); {
			var text string
			var data struct {
				User     string `json:"user_id"`
				Presence struct{ IDs []string }
			}
			f := c.next()
			testkit.Check(t, json.Unmarshal(f.Data, &text))
			testkit.Check(t, json.Unmarshal([]byte(text), &data))
			switch known := slices.Index(members, data.User); {
			case f.Event == "pusher_internal:subscription_succeeded" && slices.Contains(data.Presence.IDs, fmt.Sprint(i)):
				members, lists = data.Presence.IDs, lists+1
			case f.Event == "pusher_internal:member_added" && known < 0 && lists > 0:
				members = append(members, data.User)
			case f.Event == "pusher_internal:member_removed" && known >= 0:
				members = slices.Delete(members, known, known+1)
			default:
				t.Fatalf("client %d knows of %v, and got %s", i, members, f.text)
			}
		}
	}
}

func TestPusherOverTLSOnEveryModel(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		certificate := testkit.NewCertificate(t)
		n := startSecure(t, certificate, pusherFlags(model, "--compression", "--history-size=0")...)
		avoidPusherMistakes(t, n, n)
		const channel = "presence-cache-r"
		long := strings.Repeat("é", 5120)
		pusherTrigger(t, n, channel, "e", long)

		// That connection was kept alive, and so this upgrade comes on it first.
		ada, bob := connectPusher(t, n), connectPusher(t, n)
		for id, c := range []*pusherClient{ada, bob} {
			c.subscribe(channel, pusherMember(fmt.Sprint(id)))
			c.expectData("e", channel, long)
		}
		ada.expect("pusher_internal:member_added", channel)
		ada.whisper(channel, "client-x", long)
		bob.expectData("client-x", channel, long)
		ada.expectNothing()

		backend := testkit.DialTLS(t, n.Address, certificate.Client)
		for _, secret := range []string{pusherSecret, pusherSecret, "another"} {
			backend.Write([]byte("GET " + newPusherCall(http.MethodGet, "/channels", "").sign(secret).target() + " HTTP/1.1\r\nHost: h\r\n\r\n"))
			status, _, _ := backend.Response()
			equal(t, "accepted", status == http.StatusOK, secret == pusherSecret)
		}
		backend.ExpectEOF()

		bob.close()
		ada.expect("pusher_internal:member_removed", channel)
		n.Stop()
		ada.expectClose(4200)
	})
}
