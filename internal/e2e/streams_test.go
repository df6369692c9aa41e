package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// listen opens a stream as a user who may read everything.
func listen(n *Node, user, query string, headers ...string) *Stream {
	return n.Listen(query+"&token="+Token(user), headers...)
}

// expectProblem requires a problem body, and returns its detail.
func expectProblem(t *testing.T, r Response, status int, code string) string {
	t.Helper()
	var problem struct {
		Status       int
		Code, Detail string
	}
	equal(t, "the status of "+string(r.Body), r.Status, status)
	equal(t, "the type", r.Header.Get("Content-Type"), "application/problem+json")
	testkit.Check(t, json.Unmarshal(r.Body, &problem))
	equal(t, "the problem", fmt.Sprint(problem.Status, problem.Code), fmt.Sprint(status, code))
	return problem.Detail
}

func rawRequest(n *Node, method, target, body string) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", method, target, n.Address, len(body), body)
}

func TestStreamsOnEveryModel(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		certificate := testkit.NewCertificate(t)
		secure := startSecure(t, certificate, model, "--client-rate=0")
		checkBothFormsOfStream(t, secure, func() *testkit.RawClient { return testkit.DialTLS(t, secure.Address, certificate.Client) })
		plain := Start(t, model, "--client-rate=0")
		checkBothFormsOfStream(t, plain, func() *testkit.RawClient { return testkit.DialTCP(t, plain.Address) })
	})
}

func checkBothFormsOfStream(t *testing.T, n *Node, dial func() *testkit.RawClient) {
	one, two, duplex := listen(n, "one", "room=r"), listen(n, "two", "room=r&room=s"), n.ConnectDuplex("ada")
	duplex.Join("r")
	data := append(padded(1, 2, 60_000), numbers(1, 5)...)
	publishAll(t, duplex.Client, "r", data...)
	for _, s := range []*Stream{one, two, duplex} {
		s.ExpectData(data...)
	}

	// A proxy uses a connection that has carried batches for whatever comes next.
	afterBatches := func() *testkit.RawClient {
		c := dial()
		for range 2 { // without waiting for the first answer
			c.Write(rawRequest(n, http.MethodPost, "/events", fmt.Sprintf("%s %d\n%s", duplex.Key, duplex.Batches, TextFrames(`{"op":"ping"}`))))
			duplex.Batches++
		}
		for range 2 {
			status, _, _ := c.Response()
			equal(t, "a batch", status, http.StatusNoContent)
		}
		return c
	}
	socket, file, stream := afterBatches(), afterBatches(), afterBatches()
	socket.Write([]byte(testkit.UpgradeRequest(n.Address, "/ws")))
	socket.ExpectUpgrade()
	file.Write(rawRequest(n, http.MethodGet, "/readyz", ""))
	status, _, _ := file.Response()
	equal(t, "a page after batches", status, http.StatusOK)
	stream.Write(rawRequest(n, http.MethodGet, "/events?room=r", ""))
	status, _, _ = stream.Response()
	equal(t, "a stream after batches", status, http.StatusUnauthorized)
	for _, c := range []*testkit.RawClient{socket, file, stream, afterBatches()} {
		testkit.Check(t, c.Conn.Close())
	}

	listen(n, "leaver", "room=r").Close()
	n.AwaitMetric(`roomcast_dialect_connections{dialect="sse"}`, 3)
	equal(t, "refusals", n.Metric("roomcast_refusals_total"), 0)
	n.Stop()
	for _, s := range []*Stream{one, two, duplex} {
		s.ExpectClose(4000)
	}
}

func TestListeningStreams(t *testing.T) {
	t.Parallel()
	const page = "https://app.example.com"
	config := roomRule("public", "read = 'anyone'") + roomRule("short", "history-size = 2")
	n := Start(t, rules(t, config), "--allowed-origins", page, "--log-level=debug", "--max-connections-per-user=3", "--client-rate=0", "--client-queue=256KiB")
	// These are not subtests, because a node fails the test that started it.
	checkStreamRefusals(t, n)
	checkStreamOrigins(t, n, page)
	checkStreamOptions(t, n)
	checkNoEventIsForged(t, n)
	checkStreamModeration(t, n)
	checkSlowStream(t, n)
	lacks(t, n.Log(), "eyJ", "hunter2") // with which every token starts
}

func checkStreamRefusals(t *testing.T, n *Node) {
	token := "&token=" + Token("ada")
	var many strings.Builder
	for i := range 251 {
		fmt.Fprintf(&many, "&room=r%d", i)
	}
	for _, c := range []struct {
		query        string
		status       int
		code, detail string
	}{
		{"room=r", 403, "forbidden", `"r"`},
		{"room=r&token=hunter2", 401, "unauthorized", "token"},
		{"room=r&user=ada", 401, "unauthorized", "--dev"},
		{"room=r&token=" + Token("ada", Fields{"exp": time.Now().Add(-time.Hour).Unix()}), 401, "unauthorized", "expired"},
		{"room=r&room=s&token=" + Token("ada", Fields{"read": []string{"r"}}), 403, "forbidden", `"s"`},
		{token, 400, "bad_request", "room"},
		{"room=a*" + token, 400, "bad_request", "*"},
		{"room=a%0Ab" + token, 400, "bad_request", "control"},
		{"room=r&last=-1" + token, 400, "bad_request", "last"},
		{"room=r&state=perhaps" + token, 400, "bad_request", "state"},
		{"room=r&token=hunter2%zz", 400, "bad_request", "URL-encoded"},
		{many.String() + token, 400, "bad_request", "250"},
	} {
		detail := expectProblem(t, n.Events(http.MethodGet, c.query, nil), c.status, c.code)
		contains(t, detail, c.detail)
		lacks(t, detail, "eyJ", "hunter2")
	}
	expectProblem(t, n.Events(http.MethodPut, "room=r", nil), 405, "bad_request")
	n.AwaitMetric("roomcast_connections", 0)

	anonymous, byHeader := n.Listen("room=public"), n.Listen("room=public", "Authorization", "bearer  "+Token("ada"))
	n.Publish("public", "1")
	anonymous.ExpectData("1")
	byHeader.ExpectData("1")
	var listed struct{ Items []struct{ Dialect string } }
	n.API(http.MethodGet, "/connections?user=ada", "", &listed)
	equal(t, "the listing", fmt.Sprint(listed.Items), "[{sse}]")

	n.Connect("ada")
	n.ConnectDuplex("ada")
	expectProblem(t, n.Events(http.MethodGet, "room=r"+token, nil), 429, "limit_reached")
	equal(t, "streams", n.Metric(`roomcast_dialect_connections{dialect="sse"}`), 3)
	equal(t, "WebSockets", n.Metric(`roomcast_dialect_connections{dialect="native"}`), 1)
}

func checkStreamOrigins(t *testing.T, n *Node, page string) {
	for method, status := range map[string]int{http.MethodGet: 200, http.MethodOptions: 204, http.MethodPost: 400} {
		allowed := n.Events(method, "room=public", nil, "Origin", page)
		equal(t, method, allowed.Status, status)
		equal(t, "the origin", allowed.Header.Get("Access-Control-Allow-Origin"), page)
		foreign := n.Events(method, "room=public", nil, "Origin", "https://elsewhere.example.com")
		expectProblem(t, foreign, 403, "forbidden")
		equal(t, "a foreign origin", foreign.Header.Get("Access-Control-Allow-Origin"), "")
	}
	contains(t, n.Events(http.MethodOptions, "", nil, "Origin", page).Header.Get("Access-Control-Allow-Headers"), "Authorization", "Last-Event-ID")
	equal(t, "a page may read its refusal", n.Events(http.MethodGet, "room=r", nil, "Origin", page).Header.Get("Access-Control-Allow-Origin"), page)
}

func checkStreamOptions(t *testing.T, n *Node) {
	for _, data := range numbers(1, 4) {
		n.Publish("short", data)
	}
	s := listen(n, "last", "room=short&last=3")
	contains(t, s.Await("mark").Text, `"truncated":true`)
	s.ExpectData("3", "4")

	n.API(http.MethodPost, "/rooms/prices/messages", `{"slot":"gold","data":7}`, nil)
	s = listen(n, "state", "room=prices&state")
	contains(t, s.Expect("state").Text, `"slot":"gold"`, `"data":7`)
	s.Expect("synced")

	s = listen(n, "watcher", "room=hall&presence=true")
	equal(t, "who came", s.Expect("online").User, "watcher")
	guest := listen(n, "guest", "room=hall")
	equal(t, "who came", s.Expect("online").User, "guest")
	guest.Close()
	equal(t, "who went", s.Expect("offline").User, "guest")
}

func checkNoEventIsForged(t *testing.T, n *Node) {
	const room = `id: x", "room":"other`
	query := "room=" + url.QueryEscape(room)
	one, two, duplex := listen(n, "reader", query), listen(n, "reader", query+"&room=other"), n.ConnectDuplex("data: x")
	duplex.Join(room)
	for sent, want := range map[string]string{
		"[1,\n\n2,\r\r3,\r\n\r\n4]":                    "[1,  2,  3,    4]",
		`"\n\nid: x\nevent: y\ndata: {}\n\n"`:          `"\n\nid: x\nevent: y\ndata: {}\n\n"`,
		"{\"a\":\n\n{\"op\":\"close\",\"code\":4403}}": `{"a":  {"op":"close","code":4403}}`,
	} {
		duplex.SendText(fmt.Sprintf(`{"op":"publish","room":%q,"data":%s}`, room, sent))
		duplex.ExpectData(want)
		got := one.ExpectData(want)
		equal(t, "the id of one room", got.EventID, got.Cursor)
		first, _, _ := strings.Cut(two.ExpectData(want).EventID, ".")
		equal(t, "the id of two rooms", first, got.Cursor)
	}
}

func checkStreamModeration(t *testing.T, n *Node) {
	soon := Fields{"exp": time.Now().Add(4 * time.Second).Unix()}
	expiring, expiringDuplex, renewed := n.Listen("room=m&token="+Token("brief", soon)), n.ConnectDuplex("brief", soon), n.ConnectDuplex("brief", soon)
	renewed.OK("hello", Fields{"token": Token("brief")})

	s := listen(n, "bob", "room=m&room=n")
	n.API(http.MethodPut, "/rooms/m/bans/bob", "{}", nil)
	equal(t, "the reason", s.Expect("left").Reason, "banned")
	n.Publish("m", "1")
	n.Publish("n", "2")
	s.ExpectData("2")
	expectProblem(t, n.Events(http.MethodGet, "room=m&token="+Token("bob"), nil), 403, "forbidden")

	duplex := n.ConnectDuplex("bob")
	n.API(http.MethodPut, "/users/bob/ban", "{}", nil)
	s.ExpectClose(4403)
	duplex.ExpectClose(4403)
	expectProblem(t, n.Events(http.MethodGet, "room=n&token="+Token("bob"), nil), 403, "forbidden")

	s = listen(n, "cy", "room=m")
	n.API(http.MethodDelete, "/users/cy/connections", "", nil)
	s.ExpectClose(4410)

	expiring.ExpectClose(4002)
	expiringDuplex.ExpectClose(4002)
	renewed.ExpectNothing()
}

func checkSlowStream(t *testing.T, n *Node) {
	slow, member := testkit.DialTCP(t, n.Address), n.Connect("quick")
	slow.Write(rawRequest(n, http.MethodGet, "/events?room=r&room=s&token="+Token("slow"), ""))
	testkit.Eventually(t, "the slow member", func() bool {
		var members struct{ Count int }
		n.API(http.MethodGet, "/rooms/s/members", "", &members)
		return members.Count == 1
	})
	member.Join("r")
	publishUntil(t, member, false, func() bool { return n.Metric(`roomcast_limits_total{cause="queue_full"}`) == 1 })
	_, _, body := slow.Response()
	contains(t, body[len(body)-200:], "\n\n"+`data: {"op":"close","code":4001,`)
}

func TestAStreamThatIsNotReadIsClosed(t *testing.T) {
	t.Parallel()
	n := Start(t, "--heartbeat=200ms", "--client-queue=64MiB", "--history-size=0")
	slow, quiet := testkit.DialTCP(t, n.Address), listen(n, "quiet", "room=other")
	slow.Write(rawRequest(n, http.MethodGet, "/events?room=r&token="+Token("slow"), ""))
	testkit.Eventually(t, "the close", func() bool {
		n.Publish("r", padded(1, 1, 60_000)[0])
		return n.Metric(`roomcast_limits_total{cause="stalled"}`) == 1
	})
	quiet.Await("beat")
	n.Publish("other", "1")
	quiet.ExpectData("1")
}

func TestLastEventIDResumesOnAnyNode(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, rules(t, liveRooms))
	a, b := nodes[0], nodes[1]
	// Rooms have no common order, so this returns what came for each.
	read := func(s *Stream, count int) map[string][]string {
		got := map[string][]string{}
		for range count {
			f := s.Expect("message")
			got[f.Room] = append(got[f.Room], string(f.Data))
		}
		return got
	}

	first, rooms := listen(a, "ada", "room=x&room=xy&room=z"), []string{"x", "xy", "z", "xy", "x", "x"}
	first.Await("mark")
	first.Await("mark")
	ids := []string{first.Await("mark").EventID}
	for i, room := range rooms {
		a.Publish(room, fmt.Sprint(i))
		ids = append(ids, first.ExpectData(fmt.Sprint(i)).EventID)
	}
	for had, id := range ids {
		want := map[string][]string{}
		for i := had; i < len(rooms); i++ {
			want[rooms[i]] = append(want[rooms[i]], fmt.Sprint(i))
		}
		s := listen(b, "bob", "room=z&room=x&room=xy&room=x&last=50&since=older", "Last-Event-ID", id)
		equal(t, "what followed "+id, read(s, len(rooms)-had), want)
		b.API(http.MethodPost, "/users/bob/messages", `{"data":1}`, nil)
		s.Expect("direct") // and nothing more before it
		s.Close()
	}

	for _, id := range []string{"nonsense", ids[1]} {
		s := listen(b, "cy", "room=x&room=z&since="+id)
		equal(t, "gaps", s.Expect("gap").Room+s.Expect("gap").Room, "xz")
	}
	live := listen(a, "cy", "room=live")
	a.Publish("live", "1")
	listen(b, "cy", "room=live", "Last-Event-ID", live.ExpectData("1").EventID).Expect("gap")

	// A room that the backend adds lasts only as long as the connection, so it stays out of the id.
	single := listen(a, "di", "room=own")
	cursor := a.Publish("own", "1")
	single.ExpectData("1")
	a.API(http.MethodPut, "/rooms/added/members/di", "", nil)
	single.Expect("joined")
	a.Publish("added", "2")
	equal(t, "the id", single.ExpectData("2").EventID, cursor)
	cursor = a.Publish("own", "3")
	equal(t, "the id", single.ExpectData("3").EventID, cursor)

	duplex := a.ConnectDuplex("ed")
	b.API(http.MethodPost, "/nodes/a/drain", "", nil)
	single.ExpectClose(4000)
	duplex.ExpectClose(4000)
	for _, query := range []string{"duplex", "room=own&token=" + Token("di")} {
		expectProblem(t, a.Events(http.MethodGet, query, nil), 503, "unavailable")
	}
	b.Publish("own", "4")
	listen(b, "di", "room=own", "Last-Event-ID", cursor).ExpectData("4")
}

func TestCurlFollowsARoom(t *testing.T) {
	t.Parallel()
	program := testkit.NeedProgram(t, "curl")
	n := Start(t, "--dev")
	n.Publish("lobby", `"earlier"`)
	curl := exec.CommandContext(t.Context(), program, "-sSN", "--noproxy", "*", "--max-time", "30", n.URL()+"/events?room=lobby&user=ada&last=1")
	output, err := curl.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, curl.Start())
	lines := bufio.NewScanner(output)
	skipTo := func(part string) {
		t.Helper()
		for lines.Scan() && !strings.Contains(lines.Text(), part) {
		}
		contains(t, lines.Text(), "data: {", part)
	}
	skipTo(`"data":"earlier"`)
	n.Publish("lobby", `"later"`)
	skipTo(`"data":"later"`)
	n.Stop()
	skipTo(`"code":4000`)
	testkit.Check(t, curl.Wait())
}

func TestAStreamWaitsForTheAuthHook(t *testing.T) {
	t.Parallel()
	hook := startBackend(t, func(w http.ResponseWriter, _ *http.Request, c call) {
		if c.Room == "down" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintf(w, `{"allow":%v}`, c.Room == "open")
	})
	n := startReloadable(t, askBackend, "--auth-hook-url", hook, "--hook-secret", hookSecret)
	token := "&token=" + Token("ada", noGrants)
	expectProblem(t, n.Events(http.MethodGet, "room=open&room=shut"+token, nil), 403, "forbidden")
	expectProblem(t, n.Events(http.MethodGet, "room=down"+token, nil), 503, "unavailable")
	s := n.Listen("room=open" + token)
	n.Publish("open", "1")
	s.ExpectData("1")
	n.change(roomRule("elsewhere", "read = 'backend'"))
	equal(t, "the reason", s.Expect("left").Reason, "forbidden")
}
