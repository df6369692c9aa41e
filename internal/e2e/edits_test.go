package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const editRules = `
[[rooms]]
match = "plain"
[[rooms]]
match = "three*"
edit = true
history-size = 3
[[rooms]]
match = "*"
edit = true
`

// changeFrame is a push or a message of history, with the fields that changes add.
type changeFrame struct {
	Op, Room, User, Cursor, Target, Encoding, Slot string
	Data                                           json.RawMessage
	TS, Edited                                     int64
}

func changeOf(t *testing.T, f Frame) (c changeFrame) {
	t.Helper()
	testkit.Check(t, json.Unmarshal([]byte(f.Text), &c))
	return c
}

// String is its op and data, with a * for a message that has been edited.
func (c changeFrame) String() string {
	text := strings.TrimSpace(c.Op + " " + string(c.Data))
	if c.Edited != 0 {
		text += "*"
	}
	return text
}

func expectChanges(t *testing.T, c *Client, want ...string) (got []changeFrame) {
	t.Helper()
	for _, text := range want {
		got = append(got, changeOf(t, c.Next()))
		equal(t, "a push", got[len(got)-1].String(), text)
	}
	c.ExpectNothing()
	return got
}

func currentMessages(n *Node, room string) []changeFrame {
	var page struct{ Messages []changeFrame }
	n.API(http.MethodGet, "/rooms/"+room+"/messages?limit=1000", "", &page)
	return page.Messages
}

func expectCurrent(t *testing.T, n *Node, room string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range currentMessages(n, room) {
		got = append(got, strings.TrimPrefix(m.String(), "message "))
	}
	equal(t, "the history of "+room, got, want)
}

func messagePath(room, cursor string) string { return "/rooms/" + room + "/messages/" + cursor }

func statusOf(t *testing.T, n *Node, method, path, body string) int {
	t.Helper()
	response, err := n.Try(method, "/api/v1"+path, body)
	testkit.Check(t, err)
	return response.Status
}

func TestMembersGetEditsDeletesAndPurges(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, rules(t, editRules))
		ada, bob := n.Connect("ada"), n.Connect("bob")
		start := bob.Join("r").Cursor
		cursors := publishAll(t, ada, "r", "1", "2", "3")
		first := expectChanges(t, bob, "message 1", "message 2", "message 3")[0]

		edit := ada.OK("edit", Fields{"room": "r", "target": cursors[0], "data": 10}).Cursor
		deletion := ada.OK("delete", Fields{"room": "r", "target": cursors[1]}).Cursor
		pushes := expectChanges(t, bob, "edited 10", "deleted")
		equal(t, "their cursors", []string{pushes[0].Target, pushes[0].Cursor, pushes[1].Target, pushes[1].Cursor}, []string{cursors[0], edit, cursors[1], deletion})
		first.Data, first.Edited = []byte("10"), pushes[0].TS
		equal(t, "the edited message", currentMessages(n, "r")[0], first)
		expectCurrent(t, n, "r", "10*", "3")

		resume(t, bob, "r", start, true)
		expectChanges(t, bob, "message 10*", "message 3", "edited 10", "deleted")
		n.API(http.MethodPut, messagePath("r", cursors[0]), `{"data":"AAE=","encoding":"base64"}`, nil)
		equal(t, "the encoding", expectChanges(t, bob, `edited "AAE="`)[0].Encoding, "base64")
		resume(t, bob, "r", cursors[2], true)
		expectChanges(t, bob, "deleted", `edited "AAE="`)

		n.API(http.MethodDelete, "/rooms/r/messages", "", nil)
		purge := expectChanges(t, bob, "purged")[0].Cursor
		resume(t, bob, "r", deletion, false)
		resume(t, bob, "r", purge, true)
		ada.Refused("not_found", "edit", Fields{"room": "r", "target": cursors[0], "data": 1})
		expectCurrent(t, n, "r")
	})
}

func TestTheRulesOfChanges(t *testing.T) {
	t.Parallel()
	n := Start(t, rules(t, editRules))
	t.Run("refusals", func(t *testing.T) {
		ada, bob, reader := n.Connect("ada"), n.Connect("bob"), n.Connect("ada", Fields{"write": nil})
		own, plain, backends := ada.Publish("r", 1), ada.Publish("plain", 1), n.Publish("r", "2")
		edit := ada.OK("edit", Fields{"room": "r", "target": own, "data": 3}).Cursor
		for _, op := range []string{"edit", "delete"} {
			bob.Refused("forbidden", op, Fields{"room": "r", "target": own, "data": 0})
			reader.Refused("forbidden", op, Fields{"room": "r", "target": own, "data": 0})
			ada.Refused("forbidden", op, Fields{"room": "r", "target": backends, "data": 0})
			ada.Refused("forbidden", op, Fields{"room": "plain", "target": plain, "data": 0})
			ada.Refused("bad_request", op, Fields{"room": "r", "data": 0})
			for _, target := range []string{plain, edit, "nonsense"} {
				ada.Refused("not_found", op, Fields{"room": "r", "target": target, "data": 0})
			}
		}
		ada.Refused("bad_request", "edit", Fields{"room": "r", "target": own})
		equal(t, "an edit without data", statusOf(t, n, http.MethodPut, messagePath("r", own), "{}"), http.StatusBadRequest)
		expectCurrent(t, n, "r", "3*", "2")
		n.API(http.MethodDelete, messagePath("plain", plain), "", nil)
		equal(t, "a second delete", statusOf(t, n, http.MethodDelete, messagePath("plain", plain), ""), http.StatusNotFound)
	})
	t.Run("changes take no place in history, and bring nothing back", func(t *testing.T) {
		ada, bob := n.Connect("ada"), n.Connect("bob")
		cursors := publishAll(t, ada, "three", "1", "2", "3", "4")
		ada.Refused("not_found", "delete", Fields{"room": "three", "target": cursors[0]})
		for i := range 70 {
			ada.OK("edit", Fields{"room": "three", "target": cursors[1], "data": 100 + i})
		}
		ada.OK("delete", Fields{"room": "three", "target": cursors[2]})
		expectCurrent(t, n, "three", "169*", "4")
		publishAll(t, ada, "three", "5", "6")
		expectCurrent(t, n, "three", "4", "5", "6")
		resume(t, bob, "three", cursors[3], true)
		expectChanges(t, bob, "edited 169", "deleted", "message 5", "message 6")
	})
	t.Run("a user is erased from every room", func(t *testing.T) {
		eve, bob := n.Connect("eve"), n.Connect("bob")
		bob.Join("e0")
		for i := range 20 {
			room := "e" + strconv.Itoa(i)
			cursors := publishAll(t, eve, room, "1", "2")
			eve.OK("edit", Fields{"room": room, "target": cursors[0], "data": 3})
			n.Publish(room, "4")
		}
		publishAll(t, eve, "three-e", numbers(1, 5)...)
		for _, want := range []int{43, 0} {
			var erased struct{ Messages int }
			n.API(http.MethodDelete, "/users/eve/messages", "", &erased)
			equal(t, "the count", erased.Messages, want)
		}
		expectChanges(t, bob, "message 1", "message 2", "edited 3", "message 4", "deleted", "deleted")
		expectCurrent(t, n, "e19", "4")
		expectCurrent(t, n, "three-e")
	})
	t.Run("a replay under way gives the text as it is by then", func(t *testing.T) {
		const count = 100
		var last string
		for i := range count {
			last = n.Publish("slow", fmt.Sprintf(`"old %d %s"`, i, strings.Repeat("x", 60_000)))
		}
		conn, err := n.TryDial(t.Context())
		testkit.Check(t, err)
		defer func() { _ = conn.CloseNow() }()
		next := func() (c changeFrame) {
			_, text, err := conn.Read(t.Context())
			testkit.Check(t, errors.Join(err, json.Unmarshal(text, &c)))
			return c
		}
		for _, request := range []string{`{"op":"hello","id":1,"token":"` + Token("bob") + `"}`, `{"op":"join","id":2,"room":"slow","last":100}`} {
			testkit.Check(t, conn.Write(t.Context(), websocket.MessageText, []byte(request)))
			equal(t, "the reply", next().Op, "ok")
		}
		n.API(http.MethodPut, messagePath("slow", last), `{"data":"new"}`, nil)
		c := next()
		for c.Cursor != last {
			c = next()
		}
		equal(t, "the last message", fmt.Sprintf("%.30s", c), `message "new"*`)
	})
}

func TestChangesRaceOnTwoNodes(t *testing.T) {
	t.Parallel()
	raceChanges(t, StartOn(t, NewNATS(t).Start(), 2, rules(t, editRules)))
}

func TestChangesRaceInACluster(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	raceChanges(t, StartCluster(t, rules(t, editRules)).Nodes)
}

func TestChangesWaitForTheUpgrade(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	server := NewNATS(t).Start()
	old := New(t, "--nats-url", server.URL()).UseFirstRelease().Start()
	today := Start(t, "--nats-url", server.URL(), rules(t, editRules))
	ada := today.Connect("ada")
	change := Fields{"room": "r", "target": ada.Publish("r", 1), "data": 2}
	contains(t, ada.Refused("unavailable", "edit", change).Message, "first release")
	equal(t, "an erase", statusOf(t, today, http.MethodDelete, "/users/ada/messages", ""), http.StatusServiceUnavailable)
	old.Upgrade()
	awaitEdits(t, today, old)
	ada.OK("edit", change)
	expectCurrent(t, old, "r", "2*")
}

func raceChanges(t *testing.T, nodes []*Node) {
	t.Run("an edit never follows a delete", func(t *testing.T) {
		ada, twin, watcher := nodes[0].Connect("ada"), nodes[1].Connect("ada"), nodes[1].Connect("bob")
		watcher.Join("r")
		for range 30 {
			target := ada.Publish("r", 1)
			edit, deletion := ada.Send("edit", Fields{"room": "r", "target": target, "data": 2}), twin.Send("delete", Fields{"room": "r", "target": target})
			equal(t, "the delete", twin.Reply(deletion).Op, "ok")
			if reply := ada.Reply(edit); reply.Op == "ok" {
				expectChanges(t, watcher, "message 1", "edited 2", "deleted")
			} else {
				equal(t, "the edit", reply.Code, "not_found")
				expectChanges(t, watcher, "message 1", "deleted")
			}
		}
		expectCurrent(t, nodes[0], "r")
	})
	t.Run("an erase takes all that was acknowledged before it", func(t *testing.T) {
		eve := nodes[0].Connect("eve")
		before := publishAll(t, eve, "busy", numbers(1, 20)...)
		var erasing sync.WaitGroup
		var response Response
		var err error
		erasing.Go(func() { response, err = nodes[1].Try(http.MethodDelete, "/api/v1/users/eve/messages", "") })
		for i := range 40 {
			eve.Publish("busy", 100+i)
		}
		erasing.Wait()
		testkit.Check(t, err)
		left := currentMessages(nodes[0], "busy")
		equal(t, "the answer", strings.TrimSpace(string(response.Body)), fmt.Sprintf(`{"messages":%d}`, len(before)+40-len(left)))
		for i, m := range left {
			equal(t, "a message that is left", string(m.Data), strconv.Itoa(140-len(left)+i))
		}
	})
}

// awaitEdits waits until nodes can use their streams in today's format, after an upgrade or a fault.
func awaitEdits(t *testing.T, nodes ...*Node) {
	t.Helper()
	for _, n := range nodes {
		testkit.Eventually(t, "edits to be allowed", func() bool {
			return statusOf(t, n, http.MethodDelete, messagePath("r", "none"), "") == http.StatusNotFound
		})
	}
}
