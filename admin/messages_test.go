package admin_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func (g gateway) history(room, query string) gatewaytest.Frame {
	g.t.Helper()
	return decode[gatewaytest.Frame](g.t, g.ok("GET /rooms/"+room+"/messages?"+query, ""))
}

func (g gateway) expectHistory(room, query string, more bool, data ...string) {
	g.t.Helper()
	var got []string
	history := g.history(room, query)
	for _, m := range history.Messages {
		got = append(got, string(m.Data))
	}
	if !slices.Equal(got, data) || history.More != more {
		g.t.Fatalf("%s?%s: got %q and more %v, want %q and %v", room, query, got, history.More, data, more)
	}
}

func TestDataPassesByteForByte(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	member := b.Connect("ada")
	member.Join("r")
	var published []string
	for _, data := range []string{
		"{ \"b\" : 1,\n\t\"a\":2, \"a\":3 }", `"<b>&amp;</b>` + "\u2028" + `"`, `"\u00e9\/\ud800 é"`, `12345678901234567890123`, `1.0E+2`,
		`null`, `""`, nested(127), `"\"` + strings.Repeat("[", 300) + `"`,
	} {
		a.ok("POST /rooms/r/messages", `{"data": `+data+` }`)
		a.ok("POST /messages", `{"messages":[{"data":`+data+`,"room":"r"}]}`)
		member.ExpectData(data, data)
		a.expect("POST /users/ada/messages", `{"data":`+data+`}`, `{"connections":1}`)
		if direct := member.Expect("direct"); string(direct.Data) != data {
			t.Errorf("got %v, want the data %s", direct, data)
		}
		published = append(published, data, data)
	}
	b.expectHistory("r", "", false, published...)
}

func TestPublishAndHistoryAcrossNodes(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	member := b.Connect("ada")
	member.Join("r")

	first := a.ok("POST /rooms/r/messages", `{"data":1,"key":"k","user":"bot"}`)
	b.expect("POST /rooms/r/messages", `{"data":"again","key":"k"}`, string(first))
	push := member.ExpectData("1")
	b.expect("GET /rooms/r/messages", "", `{"messages":[`+push.Text+`],"more":false}`)
	if push.User != "bot" || push.Cursor != decode[gatewaytest.Frame](t, first).Cursor {
		t.Errorf("%s was delivered as %v", first, push)
	}
	a.expect("POST /rooms/r/messages", `{"data":"fleeting","volatile":true}`, `{}`)
	member.ExpectData(`"fleeting"`)

	batch := decode[results](t, a.ok("POST /messages", `{"messages":[{"room":"r","data":2},{"room":"r*","data":0},{"room":"r"},`+
		`{"room":"r","data":"`+strings.Repeat("x", 64<<10)+`"},{"room":"r","data":3},{"room":"r","data":0,"key":"k"},{"room":"r","data":4}]}`)).Results
	var codes []string
	for _, result := range batch {
		codes = append(codes, result.Code)
	}
	if !slices.Equal(codes, []string{"", "bad_request", "bad_request", "too_large", "", "", ""}) || batch[5].Cursor != push.Cursor {
		t.Fatalf("got %+v", batch)
	}
	if last := member.ExpectData("2", "3", "4"); last.Cursor != batch[6].Cursor || last.User != "" {
		t.Errorf("%+v was delivered as %v", batch[6], last)
	}
	a.expect("POST /messages", `{"messages":[]}`, `{"results":[]}`)

	b.expectHistory("r", "limit=2", true, "3", "4")
	b.expectHistory("r", "limit=5000&before="+batch[4].Cursor, false, "1", "2")
	b.expectHistory("r", "limit=2&after="+push.Cursor, true, "2", "3")

	a.Publish("kept", "5")
	a.expect("DELETE /rooms/r/messages", "", `{}`)
	b.expectHistory("r", "", false)
	b.expectHistory("kept", "", false, "5")
	if history := b.history("r", "after="+push.Cursor); !history.Gap {
		t.Errorf("a cursor from before the purge gave %+v", history)
	}
	if joined := b.Connect("bob").Join("r", fields{"since": push.Cursor}); *joined.Recovered {
		t.Errorf("a cursor from before the purge gave %v", joined)
	}
	a.Publish("r", "6")
	member.Expect("purged")
	member.ExpectData("6")
}

func TestDirectReachesEachOfTheUsersConnections(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	tabs, other := []*gatewaytest.Client{a.Connect("ada"), b.Connect("ada"), b.Connect("ada")}, b.Connect("adam")
	a.expect("POST /users/ada/messages", `{"data":1}`, `{"connections":3}`)
	a.expect("POST /users/nobody/messages", `{"data":2}`, `{"connections":0}`)
	for _, tab := range tabs {
		tab.Expect("direct")
		tab.ExpectNothing()
	}
	other.ExpectNothing()
}

// The batch is far more than the queue and the kernel's buffers together, and the
// member reads more slowly than the gateway could send.
func TestBatchDoesNotOverflowAMemberThatKeepsReading(t *testing.T) {
	t.Parallel()
	rules := gatewaytest.File(t, "rules.toml", "[[rooms]]\nmatch = \"live\"\nhistory = false\n")
	a, b := startPair(t, "--client-queue", "256KiB", "--config", rules)
	const count = 1000
	padding := strings.Repeat("x", 8<<10)
	for room, publisher := range map[string]gateway{"stored": a, "live": b} {
		member := testkit.DialWebSocket(t, a.Address, "/ws")
		testkit.Check(t, member.Conn.SetReadBuffer(128<<10))
		for _, request := range []string{`{"op":"hello","id":1,"token":"` + gatewaytest.Token("ada") + `"}`, `{"op":"join","id":2,"room":"` + room + `"}`} {
			member.Send(testkit.Frame{Op: testkit.OpText, Payload: []byte(request)})
			member.Read()
		}
		answered := make(chan gatewaytest.Response, 1)
		go func() {
			response, _ := publisher.try("POST /messages", batchOf(count, func(i int) string {
				return fmt.Sprintf(`{"room":%q,"data":"%d %s"}`, room, i, padding)
			}))
			answered <- response
		}()
		for i := 0; i < count; {
			switch frame := string(member.Read().Payload); {
			case strings.Contains(frame, `"data":"`+strconv.Itoa(i)+" "):
				if i++; i%8 == 0 {
					time.Sleep(32 * time.Millisecond) // its pace, not a wait for anything
				}
			case !strings.HasPrefix(frame, `{"op":"mark"`):
				t.Fatalf("in %s, got %.200q in place of message %d", room, frame, i)
			}
		}
		if response := testkit.Receive(t, "the answer", answered); response.Status != http.StatusOK || strings.Contains(string(response.Body), "code") {
			t.Fatalf("in %s, got %d %.300s", room, response.Status, response.Body)
		}
	}
}

func TestBackupIsRestoredIntoAnEmptyGateway(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.Publish("drivers/65", `{"a": "<1>"}`)
	old.Publish("drivers/65", "2")
	old.ok("PUT /users/eve/ban", `{"reason":"spam"}`)
	backup := string(old.ok("GET /backup", ""))
	old.refused("POST /restore", backup, http.StatusBadRequest, "bad_request", "already has history")

	a, b := startPair(t)
	eve := b.Connect("eve")
	a.refused("POST /restore", backup[:len(backup)-5], http.StatusBadRequest, "bad_request", "cannot be read")
	a.expect("GET /bans", "", `{"items":[]}`)
	a.expect("POST /restore", backup, `{"messages":2,"bans":1}`)
	b.expect("GET /bans", "", string(old.ok("GET /bans", "")))
	b.expectHistory("drivers%2F65", "", false, `{"a": "<1>"}`, "2")
	eve.ExpectClose(closeBanned)
	for _, g := range []gateway{old, a} {
		if left, _ := filepath.Glob(filepath.Join(g.DataDir, "backup*")); len(left) > 0 {
			t.Errorf("%v is left behind", left)
		}
	}
}
