package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// mixedPair is two nodes of different releases. One acts, and the other must see the effect.
type mixedPair struct {
	from, to *Node
	// id goes into the names of rooms and users, since both directions share a cluster.
	id string
}

func TestTheFirstReleaseSharesAClusterWithThisOne(t *testing.T) {
	// It runs alone, because a batch does not wait for a reader that is starved of CPU for seconds.
	nodes := NewCluster(t, rules(t, liveRooms), "--client-queue=256KiB", "--client-rate=0").StartMixed().Nodes
	old, today := nodes[0], nodes[2]
	testkit.Eventually(t, "the store to settle after the upgrade", func() bool {
		return !slices.ContainsFunc(nodes, func(n *Node) bool { return n.Metric("roomcast_store_up") != 1 })
	})
	pairs := []mixedPair{{old, today, "-old-to-new"}, {today, old, "-new-to-old"}}
	// These are not subtests, because a node fails the test that started it.
	for _, p := range pairs {
		t.Log("direction", p.id)
		p.checkMessages(t)
		p.checkResume(t)
		p.checkPresence(t)
		p.checkListings(t)
		p.checkActions(t)
		p.checkBans(t)
		p.checkPacing(t)
	}
	checkStreamsBeside(t, old, today)
	pairs[1].checkHealth(t)
	for _, p := range pairs {
		p.checkDrain(t)
	}
}

// ask makes a call that every node must answer, and returns the body.
func (p mixedPair) ask(t *testing.T, method, path, body string) string {
	t.Helper()
	var answer json.RawMessage
	p.from.API(method, path, body, &answer)
	lacks(t, string(answer), "missing")
	return string(answer)
}

func (p mixedPair) checkMessages(t *testing.T) {
	sender, member := p.from.Connect("sender"+p.id), p.to.Connect("member"+p.id)
	for _, c := range []struct {
		room             string
		volatile, stored bool
	}{{"stored", false, true}, {"stored", true, false}, {"live", false, false}, {"live", true, false}} {
		room := c.room + p.id
		sender.Join(room)
		member.Join(room)
		cursor := sender.OK("publish", Fields{"room": room, "data": Fields{"text": "é"}, "volatile": c.volatile}).Cursor
		got := member.ExpectData(`{"text":"é"}`)
		equal(t, "whether it was stored", cursor != "", c.stored)
		equal(t, "cursor and user", []string{got.Cursor, got.User}, []string{cursor, "sender" + p.id})
		equal(t, "the frame on the two releases", got.Text, sender.Expect("message").Text)
	}
	keyed := Fields{"room": "keyed" + p.id, "data": 1, "key": "k"}
	equal(t, "a repeat's cursor", p.to.Connect("sender"+p.id).OK("publish", keyed).Cursor, sender.OK("publish", keyed).Cursor)
}

func (p mixedPair) checkResume(t *testing.T) {
	room, sender := "resumed"+p.id, p.from.Connect("sender"+p.id)
	cursors := []string{p.from.Connect("early").Join(room).Cursor}
	cursors = append(cursors, publishAll(t, sender, room, numbers(1, 3)...)...)
	for i, since := range cursors {
		c := p.to.Connect("member" + p.id)
		resume(t, c, room, since, true)
		for j := i + 1; j <= 3; j++ {
			equal(t, "a replayed cursor", c.ExpectData(fmt.Sprint(j)).Cursor, cursors[j])
		}
		c.ExpectNothing()
	}
	history := Fields{"room": room, "after": cursors[1]}
	equal(t, "history", p.to.Connect("reader").OK("history", history).Text, p.from.Connect("reader").OK("history", history).Text)
}

func (p mixedPair) checkPresence(t *testing.T) {
	room, info := "present"+p.id, Fields{"info": Fields{"name": "Ada"}}
	early, watcher := p.from.Connect("early", info), p.to.Connect("watcher")
	early.Join(room)
	watcher.Join(room, Fields{"presence": true})
	expectPresence(t, watcher, "online", "watcher")
	contains(t, watcher.OK("presence", Fields{"room": room}).Text, `"count":2`, `{"user":"early","info":{"name":"Ada"}}`)
	p.from.Connect("late", info).Join(room)
	equal(t, "info", string(expectPresence(t, watcher, "online", "late").Info), `{"name":"Ada"}`)
	early.Close()
	expectPresence(t, watcher, "offline", "early")
}

func (p mixedPair) checkListings(t *testing.T) {
	room, user := "listed"+p.id, "listed"+p.id
	far := p.to.Connect(user)
	for _, c := range []*Client{far, p.from.Connect(user), p.to.Connect("other")} {
		c.Join(room)
	}
	// The user is on both nodes and counts once, which takes a second call.
	contains(t, p.ask(t, http.MethodGet, "/rooms?prefix="+room, ""), `[{"room":"`+room+`","connections":3,"users":2}]`)
	contains(t, p.ask(t, http.MethodGet, "/rooms/"+room+"/members", ""), `"count":2`)
	listed := p.ask(t, http.MethodGet, "/connections?user="+user+"&room="+room+"&node="+p.to.Name, "")
	// Between the two parts, only this release names the dialect.
	contains(t, listed, fmt.Sprintf(`[{"id":%q,"user":%q,`, far.Hello.Conn, user))
	contains(t, listed, fmt.Sprintf(`,"node":%q,"rooms":[%q],"address":"127.`, p.to.Name, room))
	equal(t, "connections listed", strings.Count(listed, `"id"`), 1)
	lacks(t, listed, `"0001-`)

	var list struct {
		Items []struct {
			Name, Version                             string
			Model                                     string    `json:"io_model"`
			Started                                   time.Time `json:"started_at"`
			Connections, Rooms, Goroutines, Publishes int
			Deliveries                                int
			Reactors                                  []struct{}
		}
	}
	testkit.Check(t, json.Unmarshal([]byte(p.ask(t, http.MethodGet, "/nodes", "")), &list))
	equal(t, "nodes", len(list.Items), 3)
	n := list.Items[p.to.Name[0]-'a']
	if n.Name != p.to.Name || n.Version == "" || n.Model == "" || n.Started.IsZero() ||
		min(n.Connections, n.Rooms, n.Goroutines, n.Publishes, n.Deliveries, len(n.Reactors)) == 0 {
		t.Fatalf("a field was lost between the releases: %+v", n)
	}
}

// checkHealth asks today's release for what only it reports.
func (p mixedPair) checkHealth(t *testing.T) {
	nodes := p.ask(t, http.MethodGet, "/nodes", "")
	lacks(t, nodes, "absent_nodes")
	lacks(t, nodes, `"uptime_ms":0,`)
	equal(t, "nodes that report their status", strings.Count(nodes, `"status"`), 1)
	contains(t, p.ask(t, http.MethodGet, "/rooms/resumed"+p.id+"/storage", ""), `"messages":3,`)
	testkit.Eventually(t, "the store to have all its copies", func() bool {
		return strings.Contains(p.ask(t, http.MethodGet, "/store", ""), `"status":"up"`)
	})
}

func (p mixedPair) checkActions(t *testing.T) {
	room, user := "added"+p.id, "acted"+p.id
	one, other := p.to.Connect(user), p.to.Connect(user)
	contains(t, p.ask(t, http.MethodDelete, "/connections/"+other.Hello.Conn, ""), `"connections":1`)
	other.ExpectClose(4410)
	contains(t, p.ask(t, http.MethodPost, "/users/"+user+"/messages", `{"data":[1]}`), `"connections":1`)
	if direct := one.Expect("direct"); string(direct.Data) != "[1]" || direct.TS == 0 {
		t.Fatalf("got %v", direct)
	}
	contains(t, p.ask(t, http.MethodPut, "/rooms/"+room+"/members/"+user, ""), `"connections":1`)
	equal(t, "the room joined", one.Expect("joined").Room, room)
	contains(t, p.ask(t, http.MethodDelete, "/rooms/"+room+"/members/"+user, ""), `"connections":1`)
	equal(t, "the reason", one.Expect("left").Reason, "removed")
	contains(t, p.ask(t, http.MethodDelete, "/users/"+user+"/connections", ""), `"connections":1`)
	one.ExpectClose(4410)
}

func (p mixedPair) checkBans(t *testing.T) {
	room, user := "barred"+p.id, "banned"+p.id
	c := p.to.Connect(user)
	c.Join(room)
	p.ask(t, http.MethodPut, "/rooms/"+room+"/bans/"+user, `{}`)
	c.Refused("forbidden", "join", Fields{"room": room})
	equal(t, "the reason", c.Expect("left").Reason, "banned")
	p.ask(t, http.MethodDelete, "/rooms/"+room+"/bans/"+user, "")
	c.Join(room)

	p.ask(t, http.MethodPut, "/users/"+user+"/ban", `{"reason":"spam","until":"2099-01-31T12:00:00Z"}`)
	c.ExpectClose(4403)
	listed := p.ask(t, http.MethodGet, "/bans", "")
	contains(t, listed, user, `"reason":"spam"`, `"until":"2099-01-31T12:00:00Z"`)
	equal(t, "bans on the two releases", mixedPair{from: p.to}.ask(t, http.MethodGet, "/bans", ""), listed)
	p.ask(t, http.MethodDelete, "/users/"+user+"/ban", "")

	hello := Fields{"token": Token(user, Fields{"iat": time.Now().Unix() - 5})}
	p.to.Dial().OK("hello", hello)
	contains(t, p.ask(t, http.MethodDelete, "/users/"+user+"/connections?revoke=true", ""), `"connections":1`)
	p.to.Dial().Refused("unauthorized", "hello", hello)
	p.ask(t, http.MethodDelete, "/users/"+user+"/revocation", "")
	p.to.Dial().OK("hello", hello)
}

// checkPacing sends a slow reader far more than its queue and its socket hold.
// The room has no history, so only the other node's answers can save it.
func (p mixedPair) checkPacing(t *testing.T) {
	room := "live-paced" + p.id
	member := rawMember(t, p.to, "slow", room)
	testkit.Check(t, member.Conn.SetReadBuffer(128<<10))
	data := padded(1, 800, 8<<10)
	opening := `{"room":"` + room + `","data":`
	batch := `{"messages":[` + opening + strings.Join(data, "},"+opening) + `}]}`
	answered := make(chan Response, 1)
	go func() {
		response, _ := p.from.Try(http.MethodPost, "/api/v1/messages", batch)
		answered <- response
	}()
	for i, want := range data {
		contains(t, string(member.Read().Payload), want)
		if i%8 == 0 {
			time.Sleep(20 * time.Millisecond) // its pace, not a wait for anything
		}
	}
	response := testkit.Receive(t, "the batch's answer", answered)
	equal(t, "status", response.Status, http.StatusOK)
	lacks(t, string(response.Body), "code")
}

func (p mixedPair) checkDrain(t *testing.T) {
	c := p.to.Connect("drained")
	p.ask(t, http.MethodPost, "/nodes/"+p.to.Name+"/drain", "")
	equal(t, "readiness", p.to.Status(p.to.URL()+"/readyz"), http.StatusServiceUnavailable)
	c.ExpectClose(4000)
}
