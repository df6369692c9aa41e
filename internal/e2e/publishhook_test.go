package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/poller"
)

// hookCall is a call that waits for the test to answer it.
type hookCall struct {
	Action, User, Room string
	Data               json.RawMessage
	body               string
	answer             chan<- string
}

// reply takes a body, which a status and a space may precede.
func (c hookCall) reply(answer string) { c.answer <- answer }

const allow = `{"allow":true}`

// manualHook is a backend whose calls the test answers, by the room that they are about.
type manualHook struct {
	t     *testing.T
	url   string
	rooms sync.Map // of chan hookCall
}

func startManualHook(t *testing.T) *manualHook {
	h := &manualHook{t: t}
	verifier, err := standardwebhooks.NewWebhook(hookSecret)
	testkit.Check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		answers := make(chan string, 1)
		c := hookCall{body: string(body), answer: answers}
		if verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &c) != nil {
			t.Errorf("a bad call: %s", body)
		}
		h.calls(c.Room) <- c
		select {
		case answer := <-answers:
			var status int
			if _, err := fmt.Sscanf(answer, "%d ", &status); err == nil {
				w.WriteHeader(status)
				answer = answer[4:]
			}
			_, _ = io.WriteString(w, answer)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func (h *manualHook) calls(room string) chan hookCall {
	calls, _ := h.rooms.LoadOrStore(room, make(chan hookCall, 1000))
	return calls.(chan hookCall)
}

func (h *manualHook) next(room string) hookCall {
	h.t.Helper()
	return testkit.Receive(h.t, "a call about "+room, h.calls(room))
}

// ask makes a request, gives the hook's answer, and returns the call's body and the reply.
func (h *manualHook) ask(c *Client, op string, request Fields, answer string) (string, Frame) {
	h.t.Helper()
	id := c.Send(op, request)
	got := h.next(request["room"].(string))
	got.reply(answer)
	return got.body, c.Reply(id)
}

const hookedRules = `
[[rooms]]
match = "hooked:*"
edit = true
slots = "own"
publish-hook = true

[[rooms]]
match = "asked"
write = "backend"
publish-hook = true
`

func startHooked(t *testing.T, url string, args ...string) *Node {
	return Start(t, append(args, "--config", File(t, "c.toml", hookedRules), "--auth-hook-url", url, "--hook-secret", hookSecret, "--client-rate", "0")...)
}

func TestThePublishHookDecidesOnEachMessage(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startHooked(t, hook.url, "--max-message", "1KiB")
	ada, bob := n.Connect("ada"), n.Connect("bob")
	const room = "hooked:1"
	bob.Join(room)
	plain := Fields{"room": room, "data": 1}

	for request, want := range map[string]string{
		`"data":{"a": "<é>"}`:                  `"data":{"a": "<é>"}`,
		`"data":1,"key":"k\"","volatile":true`: `"key":"k\"","volatile":true,"data":1`,
		`"data":"AP8=","encoding":"base64"`:    `"encoding":"base64","data":"AP8="`,
	} {
		ada.SendText(`{"op":"publish","id":0,"room":"hooked:1",` + request + `}`)
		got := hook.next(room)
		testkit.Equal(t, "the call", got.body, `{"action":"publish","user":"ada","room":"hooked:1",`+want+`}`)
		got.reply(allow)
		testkit.Equal(t, "the reply", ada.Reply(0).Op, "ok")
		if push := bob.Expect("message"); !strings.Contains(want, `"data":`+string(push.Data)) {
			t.Errorf("for %s, got %v", request, push)
		}
	}

	for answer, want := range map[string]string{
		`{"allow":true,"data":{"text": "***"}}`:                     `"data":{"text": "***"}`,
		"\ufeff {\"data\":null, \"allow\": true}\r\n":               `"data":null`,
		`201 {"allow":true,"data":"AP8=","encoding":null}`:          `"data":"AP8="`,
		`{"allow":true,"data":"AP8=","encoding":"base64"}`:          `"encoding":"base64","data":"AP8="`,
		`{"allow":true,"data":"` + strings.Repeat("x", 1022) + `"}`: `"data":"` + strings.Repeat("x", 1022) + `"`,
	} {
		_, reply := hook.ask(ada, "publish", plain, answer)
		push := bob.Expect("message")
		if push.Cursor != reply.Cursor || push.User != "ada" || !strings.HasSuffix(push.Text, fmt.Sprint(push.TS, ",", want, "}")) {
			t.Errorf("after %s, got %v and %v", answer, reply, push)
		}
	}

	for answer, want := range map[string]string{
		`{"allow":false,"reason":"no \"links\", 100%","data":2}`:       `no "links", 100%`,
		`403 {"allow":false,"reason":"muted"}`:                         "muted",
		`{"allow":false,"reason":7}`:                                   "the application does not allow this message",
		`{"allow":false,"reason":"x` + strings.Repeat("é", 600) + `"}`: "x" + strings.Repeat("é", 511),
	} {
		_, reply := hook.ask(ada, "publish", plain, answer)
		testkit.Equal(t, "the refusal", reply.Code+": "+reply.Message, "forbidden: "+want)
	}

	wrong := []string{
		"", "true", `{}`, `{"Allow":true}`, `{"allow":"true"}`, `{"allow":true`, "500 " + allow, "403 " + allow, "401 no", "403 no", `500 {"allow":false}`,
		`{"allow":true,"data":"` + strings.Repeat("x", 1023) + `"}`, "{\"allow\":true,\"data\":\"\xff\"}",
		`{"allow":true,"data":"!","encoding":"base64"}`, `{"allow":true,"data":"00","encoding":"hex"}`, `{"allow":true,"data":"00","encoding":1}`,
		`{"allow":true,"data":` + strings.Repeat("[", 128) + strings.Repeat("]", 128) + `}`, allow + strings.Repeat(" ", 1<<17) + "x",
	}
	for _, answer := range wrong {
		if _, reply := hook.ask(ada, "publish", plain, answer); reply.Code != "unavailable" {
			t.Errorf("after %.60q, got %v", answer, reply)
		}
	}
	bob.ExpectNothing()
	for result, want := range map[string]int{"allowed": 3, "replaced": 5, "denied": 4, "failed": len(wrong), "overloaded": 0} {
		testkit.Equal(t, result, n.Metric(`roomcast_publish_hook_calls_total{result="`+result+`"}`), float64(want))
	}

	keyed := Fields{"room": room, "data": 1, "key": "once"}
	_, first := hook.ask(ada, "publish", keyed, `{"allow":true,"data":"first"}`)
	keyed["retry"] = true
	_, again := hook.ask(ada, "publish", keyed, `{"allow":true,"data":"again"}`)
	testkit.Equal(t, "a retry's cursor", again.Cursor, first.Cursor)
	bob.ExpectData(`"first"`)

	edit := Fields{"room": room, "target": first.Cursor, "data": "rude"}
	body, _ := hook.ask(ada, "edit", edit, `{"allow":true,"data":"polite"}`)
	testkit.Equal(t, "an edit's call", body, `{"action":"edit","user":"ada","room":"hooked:1","target":"`+first.Cursor+`","data":"rude"}`)
	testkit.Equal(t, "the edit", string(bob.Expect("edited").Data), `"polite"`)
	_, refusal := hook.ask(ada, "edit", edit, `{"allow":false,"reason":"too late"}`)
	testkit.Equal(t, "a refused edit", refusal.Message, "too late")

	body, _ = hook.ask(ada, "publish", Fields{"room": room, "slot": "ada", "data": 1}, `{"allow":true,"data":2}`)
	testkit.Equal(t, "a slot's call", body, `{"action":"publish","user":"ada","room":"hooked:1","slot":"ada","data":1}`)
	bob.Join(room, Fields{"state": true})
	testkit.Equal(t, "the slot", string(bob.Expect("state").Data), "2")
	bob.Expect("synced")

	// The hook hears nothing of these.
	bob.Refused("forbidden", "edit", edit)
	bob.Refused("forbidden", "publish", Fields{"room": room, "slot": "ada", "data": 1})
	ada.OK("delete", Fields{"room": room, "target": first.Cursor})
	bob.Expect("deleted")
	n.Connect("eve", Fields{"write": nil}).Refused("forbidden", "publish", plain)
	ada.Refused("bad_request", "publish", Fields{"room": room})
	n.API(http.MethodPut, "/rooms/"+room+"/bans/ada", `{}`, nil)
	ada.Refused("forbidden", "publish", plain)
	ada.Publish("plain", 1)
	n.Publish(room, `"backend"`)
	bob.ExpectData(`"backend"`)
	testkit.Equal(t, "further calls", len(hook.calls(room))+len(hook.calls("plain")), 0)
}

func TestPublishesOverlapAtTheHookAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		hook := startManualHook(t)
		n := startHooked(t, hook.url, "--io-model", string(model), "--history-size", "0")
		ada, bob := n.Connect("ada", Fields{"write": []string{"hooked:*", "plain"}}), n.Connect("bob")
		rooms := []string{"hooked:1", "plain", "asked"}
		for _, room := range rooms {
			bob.Join(room)
		}
		for i := range 12 {
			ada.Send("publish", Fields{"room": rooms[i%3], "data": i})
		}
		ada.Send("ping", nil)
		var open []hookCall
		for len(open) < 4 {
			if c := hook.next("asked"); c.Action == "write" {
				c.reply(allow)
			} else {
				open = append(open, c)
			}
		}
		for range 4 {
			open = append(open, hook.next("hooked:1"))
		}

		hook.ask(bob, "publish", Fields{"room": "hooked:2", "data": 1}, allow)
		bob.Publish("plain", "not held up")
		bob.ExpectData(`"not held up"`)
		bob.ExpectNothing() // also in the room without a hook

		for _, c := range slices.Backward(open) {
			c.reply(fmt.Sprintf(`{"allow":%t}`, string(c.Data) != "3"))
		}
		got := map[string]string{}
		for range 11 {
			m := bob.Expect("message")
			got[m.Room] += " " + string(m.Data)
		}
		testkit.Equal(t, "the messages", fmt.Sprint(got), "map[asked: 2 5 8 11 hooked:1: 0 6 9 plain: 1 4 7 10]")
		for i := range 13 {
			reply := ada.Next()
			if *reply.ID != int64(i+2) || (reply.Op == "ok") == (i == 3) {
				t.Fatalf("reply %d is %v", i, reply)
			}
		}
	})
}

func TestAConnectionHasALimitedShareOfThePublishHook(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startHooked(t, hook.url, "--history-size", "0")
	for want, size := range map[int]int{64: 1, 18: 60_000} {
		room, c := fmt.Sprint("hooked:", want), n.Connect("ada")
		for range want + 1 {
			c.Send("publish", Fields{"room": room, "data": strings.Repeat("x", size)})
		}
		var open []hookCall
		for range want {
			open = append(open, hook.next(room))
		}
		hook.ask(n.Connect("bob"), "publish", Fields{"room": "hooked:bob", "data": 1}, allow)
		testkit.Equal(t, "calls past the limit", len(hook.calls(room)), 0)
		for _, call := range open {
			call.reply(allow)
		}
		hook.next(room).reply(allow)
		for range want + 1 {
			c.Expect("ok")
		}
	}
}

func TestAPublishHookThatIsSilentOrDownLetsNothingThrough(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	hook := startManualHook(t)
	for _, url := range []string{"http://" + Host() + ":20099", hook.url} {
		n := startHooked(t, url, "--history-size", "0", "--dev")
		ada := n.Connect("ada")
		ada.Join("hooked:1")
		ada.Refused("unavailable", "publish", Fields{"room": "hooked:1", "data": 1})
		ada.ExpectNothing()
		n.AwaitLog("the publish hook failed")
	}
	output, exit := Run(t, nil, "check", "--dev", "--config", File(t, "c.toml", hookedRules))
	if exit != 1 || !strings.Contains(output, "--auth-hook-url: it is needed") {
		t.Errorf("without a URL, got %d: %s", exit, output)
	}
}

func TestPublishesAtTheHookOutlastACloseByTheClientButNotAKick(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startHooked(t, hook.url, "--history-size", "0")
	member := n.Connect("member")
	member.Join("hooked:1")
	var open []hookCall
	for _, user := range []string{"kicked", "gone"} {
		c := n.Connect(user)
		for i := range 2 {
			c.Send("publish", Fields{"room": "hooked:1", "data": i})
			open = append(open, hook.next("hooked:1"))
		}
		if user == "gone" {
			c.Close()
		} else {
			n.API(http.MethodDelete, "/users/kicked/connections", "", nil)
		}
		n.AwaitMetric("roomcast_connections", 1)
	}
	for _, c := range open {
		c.reply(allow)
	}
	testkit.Equal(t, "the sender", member.ExpectData("0", "1").User, "gone")
	n.AwaitMetric("roomcast_publish_hook_calls_total", 4)
	member.ExpectNothing()
}

func TestADrainWaitsForThePublishHook(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startHooked(t, hook.url, "--history-size", "0")
	ada, bob := n.Connect("ada"), n.Connect("bob")
	id := ada.Send("publish", Fields{"room": "hooked:1", "data": 1})
	open := hook.next("hooked:1")
	n.Signal(syscall.SIGTERM)
	bob.ExpectClose(4000)
	open.reply(allow)
	testkit.Equal(t, "the reply", ada.Reply(id).Op, "ok")
	ada.ExpectClose(4000)
}

func TestBusyClientsArePacedByThePublishHookAndSpareQuietOnes(t *testing.T) {
	t.Parallel()
	const clients, each = 4, 64
	hook := startManualHook(t)
	n := startHooked(t, hook.url, "--history-size", "0")
	var busy []*Client
	for i := range clients {
		busy = append(busy, n.Connect("busy"))
		for range each {
			busy[i].Send("publish", Fields{"room": "hooked:busy", "data": 1})
		}
	}
	var open []hookCall
	for range 128 {
		open = append(open, hook.next("hooked:busy"))
	}
	_, reply := hook.ask(n.Connect("quiet"), "publish", Fields{"room": "hooked:quiet", "data": 1}, allow)
	if further := len(hook.calls("hooked:busy")); reply.Op != "ok" || further > clients {
		t.Errorf("got %v, with %d further calls open", reply, further)
	}
	for _, c := range open {
		c.reply(allow)
	}
	for range clients*each - len(open) {
		hook.next("hooked:busy").reply(allow)
	}
	for i := range clients * each {
		busy[i/each].Expect("ok")
	}
}

func TestAnOverloadedPublishHookGoesOnServing(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	// The hook serves 128 in each 1.2 s of those that have to wait, and none waits over 2 s.
	const clients = 700
	var calls atomic.Int64
	n := startHooked(t, startBackend(t, func(w http.ResponseWriter, _ *http.Request, _ call) {
		calls.Add(1)
		time.Sleep(1200 * time.Millisecond)
		_, _ = io.WriteString(w, allow)
	}), "--history-size", "0")
	member := n.Connect("member")
	member.Join("hooked:1")
	var crowd []*Client
	for range clients {
		crowd = append(crowd, n.Connect("crowd"))
	}
	request := Fields{"room": "hooked:1", "data": Fields{}}
	for _, c := range crowd {
		c.Send("publish", request)
	}
	allowed := 0
	for _, c := range crowd {
		if reply := c.Next(); reply.Op == "ok" {
			allowed++
		} else if reply.Code != "unavailable" {
			t.Fatalf("got %v", reply)
		}
	}
	if allowed < 256 || allowed == clients {
		t.Errorf("%d of %d were published", allowed, clients)
	}
	testkit.Equal(t, "deliveries", len(member.Rest()), allowed)
	testkit.Equal(t, "calls", calls.Load(), int64(allowed))
	testkit.Equal(t, "refusals", n.Metric(`roomcast_publish_hook_calls_total{result="overloaded"}`), float64(clients-allowed))
	member.OK("publish", request)
}
