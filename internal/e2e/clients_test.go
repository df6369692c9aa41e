package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// Each scenario here runs against both the Go client and client.js, the latter over each of its transports,
// so that they keep the same promises.

const scenarioRules = `
[[rooms]]
match = "live:*"
history = false
write = "backend"
[[rooms]]
match = "short:*"
history-size = 2
[[rooms]]
match = "*"
write = "backend"
edit = true
status = true
slots = "any"
`

// scenarioGateway serves many scenarios at once.
type scenarioGateway struct {
	*Node
	// beforeWrite has, by room, what the auth hook does once before it allows a write.
	beforeWrite sync.Map
	// unconfirmed has the rooms and cursors that the webhook has named.
	unconfirmed sync.Map
}

// scenario is one run with one client. Its user and room are its own.
type scenario struct {
	*testing.T
	gateway    *scenarioGateway
	drive      driver
	link       *Proxy
	user, room string
}

func bothClients(t *testing.T) map[string]driver {
	node, path := startNode(t), root+"/web/client.js"
	return map[string]driver{"Go": driveGo, "JS": node.driver(script{path, "websocket"}), "SSE": node.driver(script{path, "sse"})}
}

func runScenarios(t *testing.T, drivers map[string]driver, scenarios map[string]func(*scenario), flags ...string) {
	g := new(scenarioGateway)
	hook := startBackend(t, func(w http.ResponseWriter, _ *http.Request, c call) {
		if c.Type == "message.unconfirmed" {
			g.unconfirmed.Store(c.Data.Room+c.Data.Cursor, true)
		} else if action, set := g.beforeWrite.LoadAndDelete(c.Room); set {
			action.(func())()
		}
		fmt.Fprint(w, `{"allow":true}`)
	})
	g.Node = StartOn(t, NewNATS(t).Start(), 1, append(flags, rules(t, scenarioRules), "--hook-secret", hookSecret,
		"--auth-hook-url", hook, "--webhook-url", hook, "--webhook-events", "message.unconfirmed")...)[0]
	tests := map[string]func(*testing.T){}
	for name, run := range scenarios {
		for language, drive := range drivers {
			id := fmt.Sprint(language, len(tests))
			tests[name+"/"+language] = func(t *testing.T) {
				run(&scenario{T: t, gateway: g, drive: drive, link: StartProxy(t, g.Address), user: "user" + id, room: "room" + id})
			}
		}
	}
	testkit.Concurrently(t, tests)
}

func (s *scenario) url() string { return "ws://" + s.link.Address + "/ws" }

// connect goes through s.link.
func (s *scenario) connect(claims ...Fields) *driven {
	s.Helper()
	return s.connectWith(login{URL: s.url(), Token: Token(s.user, claims...)})
}

func (s *scenario) connectWith(l login) *driven {
	s.Helper()
	c := s.drive(s.T, l)
	equal(s.T, "the first event", c.firstOutcome(), "connected")
	return c
}

// api calls the admin API, and fails this scenario's test and not the gateway's.
func (s *scenario) api(method, path, body string) string {
	s.Helper()
	response, err := s.gateway.Try(method, "/api/v1"+path, body)
	if testkit.Check(s.T, err); response.Status != http.StatusOK {
		s.Fatalf("%s %s: %d %s", method, path, response.Status, response.Body)
	}
	return string(response.Body)
}

// publish sends the fields of a message as the backend, and returns its cursor.
func (s *scenario) publish(room, fields string) (cursor string) {
	s.Helper()
	_, cursor, _ = strings.Cut(s.api(http.MethodPost, "/rooms/"+room+"/messages", "{"+fields+"}"), `"cursor":"`)
	cursor, _, _ = strings.Cut(cursor, `"`)
	return cursor
}

// offline cuts the link for as long as meanwhile runs.
func (s *scenario) offline(c *driven, meanwhile func()) {
	s.Helper()
	s.link.Cut()
	c.expectConnection("reconnecting")
	meanwhile()
	s.link.Mend()
	c.expectConnection("connected")
}

// publishLosingAnswer breaks the link after the gateway has taken a publish, and before its answer.
func (s *scenario) publishLosingAnswer(c *driven, room string) clientAnswer {
	s.Helper()
	witness := s.connectWith(login{URL: s.gateway.SocketURL(), Token: Token("witness")})
	witness.ok(clientCommand{Op: "join", Room: room})
	s.gateway.beforeWrite.Store(room, s.link.Swallow)
	answer := c.start(clientCommand{Op: "publish", Room: room, Data: "1"})
	witness.expect("message 1")
	s.link.Mend()
	c.expectConnection("reconnecting", "connected")
	result := testkit.Receive(s.T, "the publish to end", answer)
	s.publish(room, `"data":2`)
	witness.expect("message 2")
	return result
}

// application gives short-lived tokens unless it is down.
func (s *scenario) application(life time.Duration, down *atomic.Bool, given *atomic.Int64) login {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, Token(s.user, Fields{"exp": time.Now().Add(life).Unix()}))
		given.Add(1)
	}))
	s.Cleanup(server.Close)
	return login{URL: s.url(), TokenURL: server.URL}
}

var askTheBackend = Fields{"write": nil}

func TestBothClientsSurviveFailures(t *testing.T) {
	t.Parallel()
	runScenarios(t, bothClients(t), failureScenarios())
}

const cutLink = "a cut link loses nothing"

func failureScenarios() map[string]func(*scenario) {
	return map[string]func(*scenario){
		cutLink: func(s *scenario) {
			c := s.connect()
			s.publish(s.room, `"data":0`)
			s.publish(s.room, `"data":1`)
			c.ok(clientCommand{Op: "join", Room: s.room, Last: 1})
			c.expect("message 1")
			var waiting <-chan clientAnswer
			s.offline(c, func() {
				s.publish(s.room, `"data":2`)
				s.publish(s.room, `"data":"AP8K","encoding":"base64"`)
				waiting = c.start(clientCommand{Op: "publish", Room: s.room, Bytes: []byte{'\n', 0xfe}})
				equal(s.T, "a volatile publish", c.call(clientCommand{Op: "publish", Room: s.room, Data: "9", Volatile: true}).Code, "unavailable")
			})
			equal(s.T, "the publish that waited", testkit.Receive(s.T, "its answer", waiting).Code, "")
			s.publish(s.room, `"data":3`)
			c.expect("message 2", "message bytes:00ff0a", "message bytes:0afe", "message 3")
		},
		"a publish whose answer was lost is stored once": func(s *scenario) {
			c := s.connect(askTheBackend)
			c.ok(clientCommand{Op: "join", Room: s.room})
			answer := s.publishLosingAnswer(c, s.room)
			equal(s.T, "the error", answer.Code, "")
			contains(s.T, s.api(http.MethodGet, "/rooms/"+s.room+"/messages", ""), `"cursor":"`+answer.Cursor+`"`)
			c.expect("message 1", "message 2")
		},
		"without history it is not repeated": func(s *scenario) {
			equal(s.T, "the error", s.publishLosingAnswer(s.connect(askTheBackend), "live:"+s.room).Code, "unavailable")
		},
		"what cannot be resumed is a gap": func(s *scenario) {
			c, short, live := s.connect(), "short:"+s.room, "live:"+s.room
			old := c.ok(clientCommand{Op: "join", Room: short})
			c.ok(clientCommand{Op: "join", Room: live})
			s.offline(c, func() {
				for i := range 5 {
					s.publish(short, fmt.Sprint(`"data":`, i))
				}
			})
			c.expect("gap", "gap")
			s.publish(live, `"data":"live"`)
			c.expect(`message "live"`)
			s.publish(short, `"data":5`)
			c.expect("message 5")

			later := s.connect()
			later.ok(clientCommand{Op: "join", Room: short, Since: old, Last: 1})
			later.expect("gap", "message 5")
		},
		"an expired token is replaced": func(s *scenario) {
			var down atomic.Bool
			var given atomic.Int64
			c := s.connectWith(s.application(4*time.Second, &down, &given))
			c.ok(clientCommand{Op: "join", Room: s.room})
			down.Store(true)
			c.expectConnection("reconnecting")
			s.publish(s.room, `"data":1`)
			down.Store(false)
			c.expectConnection("connected")
			c.expect("message 1")
		},
		"a fixed token that expires ends the client": func(s *scenario) {
			expiry := Fields{"exp": time.Now().Add(5 * time.Second).Unix()}
			c := s.drive(s.T, login{URL: s.url(), Token: Token(s.user, expiry)})
			// On a busy machine the token may expire before the client has started.
			if first := c.firstOutcome(); first != "closed unauthorized" {
				equal(s.T, "the first event", first, "connected")
				c.expectConnection("closed unauthorized")
				equal(s.T, "a later publish", c.call(clientCommand{Op: "publish", Room: s.room, Data: "1"}).Code, "unauthorized")
			}
		},
		"a bad token and a kick end the client": func(s *scenario) {
			equal(s.T, "with a bad token", s.drive(s.T, login{URL: s.url(), Token: Token(s.user) + "x"}).firstOutcome(), "closed unauthorized")
			c := s.connect()
			s.api(http.MethodDelete, "/users/"+s.user+"/connections", "")
			c.expectConnection("closed forbidden")
		},
		"a killed node loses nothing": survivesAKilledNode,
	}
}

func survivesAKilledNode(s *scenario) {
	doomed := Start(s.T, s.gateway.Args...)
	var target atomic.Pointer[Node]
	target.Store(doomed)
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: target.Load().Address}) },
		Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(io.Discard, "", 0),
	})
	s.Cleanup(balancer.Close)
	s.Cleanup(balancer.CloseClientConnections) // or Close would wait for a stream whose goodbye it no longer accepts
	c := s.connectWith(login{URL: balancer.URL + "/ws", Token: Token(s.user)})
	c.ok(clientCommand{Op: "join", Room: s.room})
	var want []string
	for i := range 20 {
		if i == 10 { // so that this publish is sent, and never answered
			doomed.Freeze()
		}
		answer := c.start(clientCommand{Op: "publish", Room: s.room, Data: fmt.Sprint(i)})
		if i == 10 {
			s.publish("other:"+s.room, `"data":0`)
			target.Store(s.gateway.Node)
			doomed.Kill()
		}
		equal(s.T, "a publish's error", testkit.Receive(s.T, "its answer", answer).Code, "")
		want = append(want, fmt.Sprint("message ", i))
	}
	s.publish(s.room, `"data":"end"`)
	c.expect(append(want, `message "end"`)...)
	c.expectConnection("reconnecting", "connected")
}

func TestBothClientsKeepEachFeatureAcrossAReconnect(t *testing.T) {
	t.Parallel()
	runScenarios(t, bothClients(t), map[string]func(*scenario){
		"presence and status": func(s *scenario) {
			other := func(user string) *driven {
				c := s.connectWith(login{URL: s.gateway.SocketURL(), Token: Token(user + s.room)})
				c.ok(clientCommand{Op: "join", Room: s.room})
				return c
			}
			stays, c := other("stays"), s.connect()
			other("goes")
			c.ok(clientCommand{Op: "status", Data: `"busy"`})
			c.ok(clientCommand{Op: "join", Room: s.room, Presence: true})
			c.expectInAnyOrder("online goes"+s.room, "online stays"+s.room, "online "+s.user+` "busy"`)
			s.offline(c, func() {
				s.api(http.MethodDelete, "/rooms/"+s.room+"/members/goes"+s.room, "")
				stays.ok(clientCommand{Op: "status", Data: `"away"`})
				testkit.Eventually(s.T, "the old connection to go", func() bool {
					return !strings.Contains(s.api(http.MethodGet, "/rooms/"+s.room+"/members", ""), s.user)
				})
			})
			c.expectInAnyOrder("offline goes"+s.room, "status stays"+s.room+` "away"`)
			contains(s.T, s.api(http.MethodGet, "/rooms/"+s.room+"/members", ""), `"busy"`)
			c.ok(clientCommand{Op: "status", Data: "null"})
			c.expect("status " + s.user)
		},
		"state": func(s *scenario) {
			c := s.connect()
			for _, slot := range []string{"kept", "changed", "cleared"} {
				c.ok(clientCommand{Op: "publish", Room: s.room, Slot: slot, Data: "1"})
			}
			c.ok(clientCommand{Op: "join", Room: s.room, State: true})
			c.expectInAnyOrder("state kept 1", "state changed 1", "state cleared 1")
			c.expect("synced")
			s.offline(c, func() {
				s.publish(s.room, `"slot":"changed","data":2`)
				s.publish(s.room, `"slot":"cleared","data":null`)
			})
			c.expectInAnyOrder("state changed 2", "state cleared null")
			c.expect("synced")
			c.ok(clientCommand{Op: "publish", Room: s.room, Slot: "kept", Data: "null"})
			c.expect("state kept null")
		},
		"edits and deletes": func(s *scenario) {
			c := s.connect()
			c.ok(clientCommand{Op: "join", Room: s.room})
			mine, theirs := c.ok(clientCommand{Op: "publish", Room: s.room, Data: "1"}), s.publish(s.room, `"data":2`)
			c.ok(clientCommand{Op: "edit", Room: s.room, Target: mine, Data: "10"})
			c.expect("message 1", "message 2", "edited 10")
			equal(s.T, "deleting another's message", c.call(clientCommand{Op: "delete", Room: s.room, Target: theirs}).Code, "forbidden")
			s.offline(c, func() { s.api(http.MethodPut, "/rooms/"+s.room+"/messages/"+theirs, `{"data":20}`) })
			c.expect("edited 20")
			c.ok(clientCommand{Op: "delete", Room: s.room, Target: mine})
			c.expect("deleted")
			equal(s.T, "deleting it again", c.call(clientCommand{Op: "delete", Room: s.room, Target: mine}).Code, "not_found")
			s.api(http.MethodDelete, "/rooms/"+s.room+"/messages", "")
			c.expect("purged")
		},
		"many rooms": func(s *scenario) {
			// Joined one at a time, these would take longer than a test waits.
			const count = 180
			c := s.connect()
			var answers []<-chan clientAnswer
			var rooms, want []string
			for i := range count {
				answers = append(answers, c.start(clientCommand{Op: "join", Room: fmt.Sprint(s.room, "-", i)}))
				rooms, want = append(rooms, fmt.Sprintf(`"%s-%d"`, s.room, i)), append(want, "message 1")
			}
			for _, answer := range answers {
				equal(s.T, "a join's error", testkit.Receive(s.T, "a join", answer).Code, "")
			}
			s.offline(c, func() { s.api(http.MethodPost, "/broadcast", `{"rooms":[`+strings.Join(rooms, ",")+`],"data":1}`) })
			c.expect(want...)
		},
		"what the backend does to a user": func(s *scenario) {
			c := s.connect(Fields{"read": nil})
			equal(s.T, "a join without the right", c.call(clientCommand{Op: "join", Room: s.room}).Code, "forbidden")
			s.api(http.MethodPost, "/users/"+s.user+"/messages", `{"data":"psst"}`)
			c.expectConnection(`direct "psst"`)
			s.api(http.MethodPut, "/rooms/"+s.room+"/members/"+s.user, "")
			s.publish(s.room, `"data":1`)
			c.expect("message 1")
			s.api(http.MethodDelete, "/rooms/"+s.room+"/members/"+s.user, "")
			c.expect("left removed")

			s.api(http.MethodPut, "/rooms/"+s.room+"/members/"+s.user, "")
			s.publish(s.room, `"data":2`)
			c.expect("message 2")
			s.offline(c, func() {})
			c.expect("left forbidden")
		},
		"more requests than the rate allows": func(s *scenario) {
			c := s.connect()
			var answers []<-chan clientAnswer
			for i := range 15 {
				answers = append(answers, c.start(clientCommand{Op: "publish", Room: s.room, Data: fmt.Sprint(i)}))
			}
			for _, answer := range answers {
				equal(s.T, "a publish's error", testkit.Receive(s.T, "a publish", answer).Code, "")
			}
			equal(s.T, "stored", strings.Count(s.api(http.MethodGet, "/rooms/"+s.room+"/messages", ""), `"data"`), 15)
			large := `"` + strings.Repeat("x", 70_000) + `"`
			equal(s.T, "a large publish", c.call(clientCommand{Op: "publish", Room: s.room, Data: large}).Code, "too_large")
		},
	}, "--client-rate=5")
}

func TestBothClientsKeepTheirDeadlines(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	runScenarios(t, bothClients(t), map[string]func(*scenario){
		"a silent link is replaced": func(s *scenario) {
			c := s.connect()
			c.ok(clientCommand{Op: "join", Room: s.room})
			// Over a link that only loses bytes, the gateway would be the first to close the socket.
			frozen := Start(s.T, s.gateway.Args...)
			silent := s.connectWith(login{URL: frozen.SocketURL(), Token: Token(s.user)})
			frozen.Freeze()
			silent.expectConnection("reconnecting")
			equal(s.T, "events of a connection that only had heartbeats", len(c.connection), 0)
		},
		"a token is renewed on the open connection": func(s *scenario) {
			var down atomic.Bool
			var given atomic.Int64
			c := s.connectWith(s.application(10*time.Second, &down, &given))
			testkit.Eventually(s.T, "the first token to have expired", func() bool { return given.Load() >= 3 })
			c.ok(clientCommand{Op: "publish", Room: s.room, Data: "1"})
			equal(s.T, "reconnects", len(c.connection), 0)
		},
		"a message is confirmed": func(s *scenario) {
			c := s.connect()
			c.ok(clientCommand{Op: "join", Room: s.room})
			seen := s.publish(s.room, `"data":1,"confirm_ms":6000`)
			c.expect("message 1")
			unseen := s.publish(s.room+"-empty", `"data":1,"confirm_ms":8000`)
			testkit.Eventually(s.T, "the later message's webhook", func() bool {
				_, sent := s.gateway.unconfirmed.Load(s.room + "-empty" + unseen)
				return sent
			})
			_, sent := s.gateway.unconfirmed.Load(s.room + seen)
			equal(s.T, "a webhook for the confirmed message", sent, false)
		},
	}, "--heartbeat=1s")
}
