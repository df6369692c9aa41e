package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

type batchAnswer struct {
	Results      []struct{ Cursor, Code string }
	Code, Detail string
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestBroadcast(t *testing.T) {
	t.Parallel()
	n := Start(t, rules(t, liveRooms))
	ada := n.Connect("ada")
	ada.Join("a")
	ada.Join("live")
	var first, again batchAnswer
	const body = `{"rooms": ["a", "", "live", "\u0062"], "data": { "n": 1.0 }, "user": "bot", "key": "k"}`
	n.API(http.MethodPost, "/broadcast", body, &first)
	equal(t, "the sender", ada.ExpectData(`{ "n": 1.0 }`, `{ "n": 1.0 }`).User, "bot")
	var page struct{ Messages []Frame }
	n.API(http.MethodGet, "/rooms/b/messages", "", &page)
	equal(t, "the results after the first", first.Results[1:], []struct{ Cursor, Code string }{{"", "bad_request"}, {}, {page.Messages[0].Cursor, ""}})
	n.API(http.MethodPost, "/broadcast", body, &again)
	equal(t, "a retry's results", again, first)
	equal(t, "the room that has no keys", ada.Expect("message").Room, "live")
	ada.ExpectNothing()

	ada.Join("room9999")
	n.API(http.MethodPost, "/broadcast", asJSON(Fields{"rooms": roomNames("room", 10_000), "data": 2, "volatile": true}), &again)
	equal(t, "results", len(again.Results), 10_000)
	ada.ExpectData("2")

	var state json.RawMessage
	n.API(http.MethodPost, "/broadcast", `{"rooms":["a","b"],"slot":"banner","data":3}`, nil)
	n.API(http.MethodGet, "/rooms/b/state", "", &state)
	contains(t, string(state), `"slot":"banner"`, `"data":3`)

	for body, cause := range map[string]string{
		`{"data":1}`:                    `\"rooms\" is missing`,
		`{"rooms":"a","data":1}`:        "must be an array",
		`{"rooms":["a",7],"data":1}`:    "rooms[1]",
		`{"rooms":["\ud800"],"data":1}`: "Unicode",
		`{"rooms":["a"]}`:               `\"data\" is missing`,
		`{"room":"a","data":1}`:         "unknown field",
	} {
		refusedWith(t, n, http.StatusBadRequest, "/broadcast", body, cause)
	}
	refusedWith(t, n, http.StatusRequestEntityTooLarge, "/broadcast", asJSON(Fields{"rooms": roomNames("r", 10_001), "data": 1}), "10000")
	ada.ExpectNothing()
}

func askOnline(n *Node, users ...string) string {
	var answer json.RawMessage
	n.API(http.MethodPost, "/online", asJSON(Fields{"users": append([]string{}, users...)}), &answer)
	return string(answer)
}

func TestOnlineAsksEveryNode(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2)
	many := roomNames(strings.Repeat("u", 195), 10_000)
	nodes[0].Connect("ada")
	for _, user := range []string{"ada", "bob", many[9999]} {
		nodes[1].Connect(user)
	}
	for _, n := range nodes {
		equal(t, "a few", askOnline(n, "bob", "ad", "ada", "bob"), `{"online":["bob","ada"]}`)
		equal(t, "many", askOnline(n, many...), `{"online":["`+many[9999]+`"]}`)
		equal(t, "none", askOnline(n), `{"online":[]}`)
	}
	refusedWith(t, nodes[0], http.StatusBadRequest, "/online", `{"users":["ada",""]}`, "users[1]")
	refusedWith(t, nodes[0], http.StatusRequestEntityTooLarge, "/online", asJSON(Fields{"users": append(many, "ada")}), "10000")

	nodes[1].Freeze()
	defer nodes[1].Signal(syscall.SIGCONT)
	equal(t, "without a node", askOnline(nodes[0], "bob", "ada"), `{"online":["ada"],"missing_nodes":["b"]}`)
}

func TestBackendCallsBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	flags := append(startInbox(t).flags, "--nats-url", NewNATS(t).Start().URL())
	old := New(t, flags...).UseFirstRelease().Start()
	today := Start(t, flags...)
	AwaitCluster(old, today)
	old.Connect("online-there")
	equal(t, "a few users", askOnline(today, "online-there", "nobody"), `{"online":["online-there"]}`)
	equal(t, "many users", askOnline(today, append(roomNames("nobody", 200), "online-there")...), `{"online":["online-there"]}`)
	refusedWith(t, today, http.StatusServiceUnavailable, "/rooms/r/messages", `{"data":1,"confirm_ms":1000}`, "first release")
}
