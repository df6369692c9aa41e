package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// connectBinary says hello with "binary".
func connectBinary(n *Node, user string, options ...websocket.DialOptions) *Client {
	c := n.Dial(options...)
	c.Hello = c.OK("hello", Fields{"token": Token(user), "binary": true})
	return c
}

func sendBinary(t *testing.T, c *Client, header string, data []byte) {
	t.Helper()
	testkit.Check(t, c.Conn.Write(t.Context(), websocket.MessageBinary, append([]byte(header+"\n"), data...)))
}

func inBase64(data []byte) string {
	return `"encoding":"base64","data":"` + base64.StdEncoding.EncodeToString(data) + `"`
}

// hasBytes requires a binary frame if the client asked for those, and else base64.
func hasBytes(t *testing.T, c *Client, f Frame, want []byte) {
	t.Helper()
	if !strings.Contains(c.Hello.Text, `"binary":true`) {
		contains(t, f.Text, inBase64(want))
		equal(t, "whether the frame is binary", f.Bytes != nil, false)
		return
	}
	lacks(t, f.Text, `"data"`, `"encoding"`)
	if f.Bytes == nil || !bytes.Equal(f.Bytes, want) {
		t.Fatalf("%v has the bytes %.100q, want %.100q", f, f.Bytes, want)
	}
}

var someBytes = bytes.Repeat([]byte("\x00\xff\n{\"\xc3"), 100)

func TestBinaryFramesOnEveryModel(t *testing.T) {
	eachModel(t, func(t *testing.T, modelFlag string) {
		n := Start(t, modelFlag, "--compression", "--history-size=0")
		compressed := websocket.DialOptions{CompressionMode: websocket.CompressionNoContextTakeover}
		late := n.Connect("late")
		members := []*Client{connectBinary(n, "ada"), connectBinary(n, "bob", compressed), n.Connect("cy"), n.Dial(compressed), late}
		members[3].OK("hello", Fields{"token": Token("di")})
		for _, c := range members {
			c.Join("r")
		}
		late.Hello = late.OK("hello", Fields{"token": Token("late"), "binary": true})
		for _, sender := range []*Client{members[0], members[1], late} {
			for _, data := range [][]byte{someBytes, {}} {
				sendBinary(t, sender, `{"op":"publish","room":"r"}`, data)
				sender.SendText(`{"op":"publish","room":"r","data":"text"}`)
				for _, c := range members {
					hasBytes(t, c, c.Expect("message"), data)
					equal(t, "whether JSON came in a binary frame", c.ExpectData(`"text"`).Bytes != nil, false)
				}
			}
		}
		sendBinary(t, members[2], `{"op":"publish","room":"r"}`, someBytes)
		members[2].ExpectClose(websocket.StatusUnsupportedData)
		members[0].ExpectNothing()
	})
}

func TestBinaryDataAcrossNodes(t *testing.T) {
	t.Parallel()
	in := startInbox(t, rules(t, liveRooms), "--webhook-events=message.published")
	nodes := StartOn(t, NewNATS(t).Start(), 2, in.flags...)
	members := []*Client{connectBinary(nodes[1], "ada"), nodes[1].Connect("ada")}
	expect := func(op string, want []byte) {
		t.Helper()
		for _, c := range members {
			hasBytes(t, c, c.Expect(op), want)
		}
	}
	start := members[0].Join("r").Cursor
	members[1].Join("r")
	for _, c := range members {
		c.Join("live")
	}
	for _, data := range [][]byte{someBytes, {}} {
		for _, room := range []string{"r", "live"} {
			nodes[0].API(http.MethodPost, "/rooms/"+room+"/messages", "{"+inBase64(data)+"}", nil)
			expect("message", data)
		}
		nodes[0].API(http.MethodPost, "/users/ada/messages", "{"+inBase64(data)+"}", nil)
		expect("direct", data)
	}
	nodes[0].API(http.MethodPost, "/messages", `{"messages":[{"room":"r","volatile":true,`+inBase64(someBytes)+`}]}`, nil)
	expect("message", someBytes)
	nodes[0].Connect("bob").OK("publish", Fields{"room": "r", "encoding": "base64", "data": "AP8"})
	expect("message", []byte{0, 0xff})
	in.expect(`message.published bobr"AP8="`)

	// The first node still has the messages in memory, and the second has to read the store.
	nodes[1].Stop()
	nodes[1].Start()
	stored := [][]byte{someBytes, {}, {0, 0xff}}
	for _, n := range nodes {
		c := connectBinary(n, "cy")
		resume(t, c, "r", start, true)
		for _, data := range stored {
			hasBytes(t, c, c.Expect("message"), data)
		}
		var rest json.RawMessage
		n.API(http.MethodGet, "/rooms/r/messages", "", &rest)
		for _, data := range stored {
			contains(t, c.OK("history", Fields{"room": "r"}).Text, inBase64(data))
			contains(t, string(rest), inBase64(data))
		}
	}

	backup, err := nodes[0].Try(http.MethodGet, "/api/v1/backup", "")
	testkit.Check(t, err)
	restored := Start(t)
	restored.API(http.MethodPost, "/restore", string(backup.Body), nil)
	page := restored.Connect("di").OK("history", Fields{"room": "r"})
	contains(t, page.Text, inBase64(stored[0]), inBase64(stored[1]), inBase64(stored[2]))
}

func TestBinaryLimitsAndFaults(t *testing.T) {
	t.Parallel()
	const maxMessage, clientQueue = 32 << 10, 128 << 10
	n := Start(t, "--max-message=32KiB", "--client-queue=128KiB")
	c := connectBinary(n, "ada")
	post := func(body string) Response {
		response, err := n.Try(http.MethodPost, "/api/v1/rooms/r/messages", body)
		testkit.Check(t, err)
		return response
	}
	equal(t, "the largest", post("{"+inBase64(make([]byte, maxMessage))+"}").Status, http.StatusOK)
	equal(t, "one byte more", post("{"+inBase64(make([]byte, maxMessage+1))+"}").Status, http.StatusRequestEntityTooLarge)
	for fields, cause := range map[string]string{
		`"encoding":"hex","data":"00"`: "encoding", `"encoding":"base64","data":"_-8="`: "not base64",
		`"encoding":"base64","data":[0]`: "must be a string", `"encoding":"base64"`: "missing", `"encoding":1,"data":""`: "encoding",
	} {
		response := post("{" + fields + "}")
		equal(t, fields, response.Status, http.StatusBadRequest)
		contains(t, string(response.Body), cause)
		c.SendText(`{"op":"publish","room":"r",` + fields + "}")
		contains(t, c.Expect("error").Text, "bad_request", cause)
	}
	for frame, cause := range map[string]string{
		`{"op":"publish","room":"r"}`: "line feed", `{"op":"publish","room":"r","data":1}` + "\n": "after the line feed",
		"{\"op\":\"publish\",\"room\":\"\xff\"}\n": "UTF-8", `{"op":"leave","room":"r"}` + "\n": "text frame", "\n": "not JSON",
	} {
		// The publish makes the frame wait for its turn.
		id := c.Send("publish", Fields{"room": "other", "data": 1})
		testkit.Check(t, c.Conn.Write(t.Context(), websocket.MessageBinary, []byte(frame)))
		c.Reply(id)
		contains(t, c.Expect("error").Text, "bad_request", cause)
	}

	start := n.Connect("bob").Join("pages").Cursor
	var cursors []string
	for i := range 20 {
		sendBinary(t, c, fmt.Sprintf(`{"op":"publish","id":%d,"room":"pages"}`, 1000+i), make([]byte, 10_000))
		cursors = append(cursors, c.Reply(int64(1000+i)).Cursor)
	}
	newest := c.OK("history", Fields{"room": "pages"})
	equal(t, "the newest page's end", newest.Messages[len(newest.Messages)-1].Cursor, cursors[19])
	var paged []string
	for page := (Frame{More: true}); page.More; start = paged[len(paged)-1] {
		page = c.OK("history", Fields{"room": "pages", "after": start})
		if size := max(len(page.Text), len(newest.Text)); size > clientQueue/2 {
			t.Fatalf("a page has %d bytes", size)
		}
		for _, m := range page.Messages {
			paged = append(paged, m.Cursor)
		}
	}
	equal(t, "the pages", paged, cursors)
}

func TestBinaryDataAndStatusBesideTheFirstRelease(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	server := NewNATS(t).Start()
	old := New(t, "--nats-url", server.URL(), "--node-name=old").UseFirstRelease().Start()
	today := Start(t, "--nats-url", server.URL(), "--node-name=today", rules(t, statusRooms))
	AwaitCluster(old, today)
	ada, watcher := connectBinary(today, "ada"), old.Connect("watcher")
	ada.OK("status", Fields{"status": "away"})
	ada.Join("team")
	watcher.Join("team", Fields{"presence": true}) // from a snapshot
	expectPresence(t, watcher, "online", "watcher")
	ada.OK("status", Fields{"status": Fields{"on": "leave"}})
	ada.OK("hello", Fields{"token": Token("ada", Fields{"info": 1})})
	contains(t, watcher.OK("presence", Fields{"room": "team"}).Text, `"count":2,"users":[{"user":"ada"},{"user":"watcher"}]`)

	for _, volatile := range []bool{false, true} {
		refusal := ada.Refused("unavailable", "publish", Fields{"room": "team", "volatile": volatile, "encoding": "base64", "data": "AP8="})
		contains(t, refusal.Message, "first release")
	}
	response, err := today.Try(http.MethodPost, "/api/v1/users/watcher/messages", "{"+inBase64(someBytes)+"}")
	testkit.Check(t, err)
	contains(t, string(response.Body), "first release")
	watcher.ExpectNothing()
	ada.Close()
	expectPresence(t, watcher, "offline", "ada")

	source := Start(t)
	source.API(http.MethodPost, "/rooms/r/messages", "{"+inBase64(someBytes)+"}", nil)
	backup, err := source.Try(http.MethodGet, "/api/v1/backup", "")
	testkit.Check(t, err)
	for n, cause := range map[*Node]string{old: "has format 2", today: "first release"} {
		response, err := n.Try(http.MethodPost, "/api/v1/restore", string(backup.Body))
		testkit.Check(t, err)
		contains(t, string(response.Body), cause)
	}
}

func TestEveryKindOfWriteTakesBytes(t *testing.T) {
	t.Parallel()
	replacement := []byte("\xfe\nfrom the hook")
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		question, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"allow":%t,%s}`, strings.Contains(string(question), inBase64(someBytes)), inBase64(replacement))
	}))
	t.Cleanup(hook.Close)
	n := Start(t, "--dev", rules(t, "[[rooms]]\nmatch = 'hooked'\npublish-hook = true\n"), "--auth-hook-url", hook.URL, "--hook-secret", hookSecret)
	late := n.Connect("late")
	members := []*Client{connectBinary(n, "ada"), n.Connect("bob"), late}
	for _, c := range members {
		joinMany(t, c, []any{Fields{"room": "r", "state": true}, Fields{"room": "hooked"}})
		c.Expect("synced")
	}
	late.Hello = late.OK("hello", Fields{"token": Token("late"), "binary": true})
	expect := func(op string, want []byte) (f Frame) {
		t.Helper()
		for _, c := range members {
			f = c.Expect(op)
			hasBytes(t, c, f, want)
		}
		return f
	}
	ada := members[0]
	sendBinary(t, ada, `{"op":"publish","room":"r"}`, someBytes)
	target := expect("message", someBytes).Cursor
	// These bytes would clear a slot if they were taken for JSON.
	for _, data := range [][]byte{someBytes, {}, []byte("null")} {
		sendBinary(t, ada, `{"op":"edit","room":"r","target":"`+target+`"}`, data)
		expect("edited", data)
		n.API(http.MethodPut, "/rooms/r/messages/"+target, "{"+inBase64(data)+"}", nil)
		expect("edited", data)
		contains(t, ada.OK("history", Fields{"room": "r"}).Text, inBase64(data))
		sendBinary(t, ada, `{"op":"publish","room":"r","slot":"a"}`, data)
		expect("state", data)
		var slots json.RawMessage
		n.API(http.MethodGet, "/rooms/r/state", "", &slots)
		contains(t, string(slots), inBase64(data))
		n.API(http.MethodPost, "/broadcast", `{"rooms":["r"],`+inBase64(data)+"}", nil)
		expect("message", data)
	}
	sendBinary(t, ada, `{"op":"publish","room":"hooked"}`, someBytes)
	expect("message", replacement)
}

func TestTheLargestBinaryMessageHasItsWebhook(t *testing.T) {
	t.Parallel()
	in := startInbox(t, "--webhook-events=message.published", "--max-message=1MiB", "--client-queue=4MiB")
	c, data := connectBinary(Start(t, in.flags...), "ada"), bytes.Repeat([]byte{0xfb}, 1<<20-100)
	sendBinary(t, c, `{"op":"publish","id":7,"room":"r"}`, data)
	equal(t, "the reply", c.Reply(7).Op, "ok")
	in.expect(`message.published adar"` + base64.StdEncoding.EncodeToString(data) + `"`)
}
