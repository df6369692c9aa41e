package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// These are the Go client's tests that have no counterpart in client.js.

// patiently returns a context that only a failing test outlasts.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

func dialGo(t *testing.T, address, token string) *client.Client {
	t.Helper()
	c, err := client.Dial(patiently(t), "ws://"+address, &client.Options{Token: token})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func joinGo(t *testing.T, c *client.Client, name string, opts *client.JoinOptions) *client.Room {
	t.Helper()
	room, err := c.Join(patiently(t), name, opts)
	testkit.Check(t, err)
	return room
}

func nextGoEvent(t *testing.T, room *client.Room) client.Event {
	t.Helper()
	for e, err := range room.Events(patiently(t)) {
		if testkit.Check(t, err); e.Kind != client.KindMark {
			return e
		}
	}
	t.Fatal("the events ended")
	return client.Event{}
}

func isError(t *testing.T, err error, want ...error) {
	t.Helper()
	for _, target := range want {
		if !errors.Is(err, target) {
			t.Fatalf("got the error %v, want %v", err, target)
		}
	}
}

// publishNumbers sends 0 to count-1, with some more fields in which %[1]d is the number.
func publishNumbers(t *testing.T, n *Node, room string, count int, fields string) {
	t.Helper()
	for first := 0; first < count; first += 1000 {
		var items []string
		for i := first; i < min(first+1000, count); i++ {
			items = append(items, fmt.Sprintf(`{"room":"`+room+`","data":%[1]d`+fields+`}`, i))
		}
		response, err := n.Try(http.MethodPost, "/api/v1/messages", `{"messages":[`+strings.Join(items, ",")+`]}`)
		testkit.Check(t, err)
		lacks(t, string(response.Body), `"code"`)
	}
}

// caughtUp returns once the client has been sent all that its node has for a room.
func caughtUp(t *testing.T, n *Node, c *client.Client, room string) {
	marker := joinGo(t, c, room+":marker", nil)
	publishNumbers(t, n, room+":marker", 1, "")
	nextGoEvent(t, marker)
}

func TestTheGoClient(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=5000", rules(t, liveRooms))
	const overflow = 2200 // more than twice what waits for a reader
	testkit.Concurrently(t, map[string]func(*testing.T){
		"a slow reader loses no stored message": func(t *testing.T) {
			link := StartProxy(t, n.Address)
			c := dialGo(t, link.Address, Token("ada"))
			room := joinGo(t, c, "slow", nil)
			publishNumbers(t, n, "slow", overflow, "")
			caughtUp(t, n, c, "slow")
			link.Cut() // while it is behind
			link.Mend()
			read := 0
			for e, err := range room.Events(patiently(t)) {
				if testkit.Check(t, err); e.Kind == client.KindMark {
					continue
				}
				equal(t, "an event", wordsOf(e), fmt.Sprint("message ", read))
				equal(t, "the cursor", room.Cursor(), e.Cursor)
				if read%500 == 0 { // its reply has to get past a full queue
					_, err := c.Publish(patiently(t), "slow:answers", read, nil)
					testkit.Check(t, err)
				}
				if read++; read == overflow {
					break
				}
			}
			publishNumbers(t, n, "slow", 1, "")
			equal(t, "a new message", wordsOf(nextGoEvent(t, room)), "message 0")
		},
		"a slow reader of a room without history gets a gap": func(t *testing.T) {
			c := dialGo(t, n.Address, Token("ada"))
			room := joinGo(t, c, "live", nil)
			publishNumbers(t, n, "live", 1100, "")
			caughtUp(t, n, c, "live")
			for i := range 1024 {
				equal(t, "an event", wordsOf(nextGoEvent(t, room)), fmt.Sprint("message ", i))
			}
			equal(t, "the event after the bound", nextGoEvent(t, room).Kind, client.KindGap)
		},
		"state is complete without a reader, and a late one gets each value once": func(t *testing.T) {
			const slots = 1100
			publishNumbers(t, n, "slots", slots, `,"slot":"s%[1]d"`)
			room := joinGo(t, dialGo(t, n.Address, Token("ada")), "slots", &client.JoinOptions{State: true})
			equal(t, "slots", len(room.State()), slots)
			publishNumbers(t, n, "slots", 1, `,"slot":"late"`)
			testkit.Eventually(t, "a change", func() bool { return string(room.State()["late"].Data) == "0" })
			seen := map[string]bool{}
			for e := nextGoEvent(t, room); e.Kind != client.KindSynced; e = nextGoEvent(t, room) {
				equal(t, "a repeat of "+e.Slot, seen[e.Slot], false)
				seen[e.Slot] = true
			}
			equal(t, "slots in events", len(seen), slots+1)
		},
		"direct messages that are not read are dropped, with a gap": func(t *testing.T) {
			c, large := dialGo(t, n.Address, Token("unread")), `{"data":"`+strings.Repeat("x", 60_000)+`"}`
			for i := range 150 {
				_, err := n.Try(http.MethodPost, "/api/v1/users/unread/messages", large)
				if testkit.Check(t, err); i%10 == 9 { // or the gateway would find the client too slow
					caughtUp(t, n, c, fmt.Sprint("unread", i))
				}
			}
			for e, err := range c.Events(patiently(t)) {
				testkit.Check(t, err)
				equal(t, "the first event", e.Kind, client.KindGap)
				break
			}
		},
		"data, history, unread and presence": func(t *testing.T) {
			ctx, c := patiently(t), dialGo(t, n.Address, Token("ada", Fields{"info": "A"}))
			var cursors []string
			for _, data := range []any{json.RawMessage(`{ "a" : 1.0 }`), []byte{}, []byte{0, '\n'}, "<&>", nil} {
				cursor, err := c.Publish(ctx, "data", data, nil)
				testkit.Check(t, err)
				cursors = append(cursors, cursor)
			}
			page, err := c.History(ctx, "data", &client.HistoryOptions{Before: cursors[4], Limit: 3})
			testkit.Check(t, err)
			equal(t, "more", page.More, true)
			room := joinGo(t, c, "data", &client.JoinOptions{Last: 5, Unread: cursors[1], Presence: true})
			equal(t, "unread", room.Unread(), 3)
			var messages []client.Event
			var data []string
			for len(messages) < 5 {
				if e := nextGoEvent(t, room); e.Kind == client.KindMessage {
					messages, data = append(messages, e), append(data, dataWord(e))
				}
			}
			equal(t, "data", data, []string{`{ "a" : 1.0 }`, "bytes:", "bytes:000a", `"<&>"`, "null"})
			equal(t, "history", page.Messages, messages[1:4])
			members, err := c.Presence(ctx, "data")
			testkit.Check(t, err)
			equal(t, "members", members, []client.Member{{User: "ada", Info: []byte(`"A"`)}})
			equal(t, "the room's members", room.Members(), members)
		},
		"bad input is refused, and the connection stays": func(t *testing.T) {
			ctx, c := patiently(t), dialGo(t, n.Address, Token("ada"))
			room := joinGo(t, c, "live:input", nil)
			deep := json.RawMessage(strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000))
			for _, data := range []any{json.RawMessage(`1,"room":"other"`), json.RawMessage("\"\xff\""), deep, func() {}} {
				_, err := c.Publish(ctx, "live:input", data, nil)
				isError(t, err, client.ErrBadRequest)
			}
			for _, opts := range []client.PublishOptions{{Key: "\xff"}, {User: "bob"}, {Key: strings.Repeat("k", 201)}} {
				_, err := c.Publish(ctx, "live:input", 1, &opts)
				isError(t, err, client.ErrBadRequest)
			}
			_, err := c.Join(ctx, "live:input", nil)
			isError(t, err, client.ErrBadRequest)
			_, err = c.Join(ctx, "input", &client.JoinOptions{Since: strings.Repeat("x", 70_000)})
			isError(t, err, client.ErrTooLarge)
			publishNumbers(t, n, "live:input", 1, "")
			equal(t, "the first event, which a reconnect would make a gap", wordsOf(nextGoEvent(t, room)), "message 0")
		},
		"contexts, Leave and Close end what waits": func(t *testing.T) {
			link := StartProxy(t, n.Address)
			c := dialGo(t, link.Address, Token("ada"))
			joinGo(t, c, "left", nil).Leave()
			testkit.Eventually(t, "the gateway to hear of the leave", func() bool {
				members, err := c.Presence(patiently(t), "left")
				return err == nil && len(members) == 0
			})
			room := joinGo(t, c, "left", nil)
			var waiting sync.WaitGroup
			waiting.Go(func() {
				for _, err := range room.Events(t.Context()) {
					if err != nil {
						t.Errorf("the events ended with %v", err)
					}
				}
			})
			link.Swallow()
			briefly := func() context.Context {
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
				t.Cleanup(cancel)
				return ctx
			}
			testkit.Eventually(t, "a publish to be sent before its context ends", func() bool {
				_, err := c.Publish(briefly(), "left", 1, nil)
				isError(t, err, context.DeadlineExceeded)
				return errors.Is(err, client.ErrUnavailable)
			})
			_, err := c.Join(briefly(), "never", nil)
			isError(t, err, context.DeadlineExceeded)
			for _, err := range room.Events(briefly()) {
				isError(t, err, context.DeadlineExceeded)
			}
			ended := make(chan error)
			go func() {
				_, err := c.Publish(t.Context(), "left", 1, nil)
				ended <- err
			}()
			testkit.Check(t, c.Close())
			isError(t, testkit.Receive(t, "the publish to end", ended), client.ErrClosed)
			waiting.Wait()
			_, err = c.Join(t.Context(), "late", nil)
			isError(t, err, client.ErrClosed)
		},
	})
}

func TestTheGoClientRetriesOnlyWhileTheKeyIsRemembered(t *testing.T) {
	t.Parallel()
	var link *Proxy
	ready := make(chan struct{})
	hook := startBackend(t, func(w http.ResponseWriter, _ *http.Request, _ call) {
		<-ready
		link.Cut()
		fmt.Fprint(w, `{"allow":true}`)
	})
	n := Start(t, "--history-ttl=1s", "--auth-hook-url", hook, "--hook-secret", hookSecret, rules(t, "[[rooms]]\nmatch = '*'\nwrite = 'backend'\n"))
	link = StartProxy(t, n.Address)
	close(ready)
	_, err := dialGo(t, link.Address, Token("ada", askTheBackend)).Publish(patiently(t), "lobby", 1, nil)
	isError(t, err, client.ErrUnavailable)
	contains(t, err.Error(), "too late")
}

func TestTheGoClientWorksWithTheFirstRelease(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	link := StartProxy(t, New(t).UseFirstRelease().Start().Address)
	ctx, c := patiently(t), dialGo(t, link.Address, Token("ada"))
	rooms := []*client.Room{joinGo(t, c, "0", nil), joinGo(t, c, "1", nil)}
	link.Cut()
	link.Mend()
	for i, room := range rooms {
		_, err := c.Publish(ctx, fmt.Sprint(i), i, nil)
		testkit.Check(t, err)
		equal(t, "the message", wordsOf(nextGoEvent(t, room)), fmt.Sprint("message ", i))
	}
	_, err := c.Publish(ctx, "0", 1, &client.PublishOptions{Slot: "it would store this as a message"})
	isError(t, err, client.ErrUnavailable)
	_, err = c.Join(ctx, "2", &client.JoinOptions{State: true})
	isError(t, err, client.ErrUnavailable)
}

func TestAGoBackend(t *testing.T) {
	t.Parallel()
	const nextSecret, strangeSecret = "whsec_dGhlIG5leHQga2V5IHRoYXQgc2lnbnMgaG9va3M=", "whsec_bm9ib2R5IHNpZ25zIHdpdGggdGhpcw=="
	type signed struct {
		header http.Header
		body   string
	}
	calls := make(chan signed, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- signed{r.Header, string(body)}
	}))
	t.Cleanup(hook.Close)
	n := Start(t, "--jwt-issuer=app", "--jwt-audience=push", "--hook-secret", hookSecret, "--hook-extra-secret", nextSecret,
		"--webhook-url", hook.URL, "--webhook-events=message.unconfirmed")
	ctx, backend := patiently(t), &client.Backend{URL: n.AdminURL() + "/", Key: AdminKey, HTTPClient: n.HTTP}

	claims := client.Claims{User: "ada", Read: []string{"order/*"}, Info: map[string]int{"n": 1}, Issuer: "app", Audience: "push"}
	token, err := client.MintToken(JWTSecret+"\r\n", claims)
	testkit.Check(t, err)
	c := dialGo(t, n.Address, token)
	room := joinGo(t, c, "order/7?", &client.JoinOptions{Presence: true})
	equal(t, "info", string(nextGoEvent(t, room).Info), `{"n":1}`)
	_, err = c.Publish(ctx, "order/7?", 1, nil)
	isError(t, err, client.ErrForbidden)
	for _, bad := range []client.Claims{{}, {User: "anon:1"}, {User: "ada", Write: []string{"*x"}}, {User: "ada", TTL: 3600}, {User: "ada", Info: strings.Repeat("x", 1024)}} {
		_, err := client.MintToken(JWTSecret, bad)
		isError(t, err, client.ErrBadRequest)
	}
	_, err = client.MintToken("short", claims)
	isError(t, err, client.ErrBadRequest)

	cursor, err := backend.Publish(ctx, "order/7?", []byte{0xff}, &client.PublishOptions{User: "shop", ConfirmWithin: time.Second})
	testkit.Check(t, err)
	e := nextGoEvent(t, room)
	equal(t, "the message", []any{e.Cursor, e.User, dataWord(e), e.Confirm}, []any{cursor, "shop", "bytes:ff", true})
	_, err = backend.Publish(ctx, "lobby", strings.Repeat("x", 70_000), nil)
	isError(t, err, client.ErrTooLarge)
	moved := httptest.NewServer(http.RedirectHandler(n.AdminURL()+"/api/v1/rooms/lobby/messages", http.StatusFound))
	t.Cleanup(moved.Close)
	_, err = (&client.Backend{URL: moved.URL, Key: AdminKey, HTTPClient: n.HTTP}).Publish(ctx, "lobby", 1, nil)
	contains(t, fmt.Sprint(err), "302")

	call := testkit.Receive(t, "the webhook", calls)
	verify := func(body string, secrets ...string) string {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		r.Header = call.header
		verified, err := client.VerifyHook(r, secrets...)
		return string(verified) + codeOf(err)
	}
	contains(t, call.body, cursor)
	for _, secrets := range [][]string{{hookSecret}, {nextSecret}, {strangeSecret, "", nextSecret + "\n"}} {
		equal(t, "a genuine call", verify(call.body, secrets...), call.body)
	}
	equal(t, "under another secret", verify(call.body, strangeSecret), "unauthorized")
	equal(t, "with another body", verify(call.body+" ", hookSecret, nextSecret), "unauthorized")
	equal(t, "with no secret", verify(call.body, ""), "bad_request")
	equal(t, "with a malformed secret", verify(call.body, hookSecret, "not base64"), "bad_request")
}
