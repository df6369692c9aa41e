package admin_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestServerJoinsAndRemovesAUserEverywhere(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	ungranted := fields{"read": nil, "write": nil}
	tabs := []*gatewaytest.Client{a.Connect("ada", ungranted), b.Connect("ada", ungranted)}
	for range 2 {
		a.expect("PUT /rooms/r/members/ada", "", `{"connections":2}`)
	}
	tabs[1].OK("hello", fields{"token": gatewaytest.Token("ada", ungranted)})
	a.Publish("r", "1")
	for _, tab := range tabs {
		if joined := tab.Expect("joined"); joined.Room != "r" || joined.Cursor == "" {
			t.Errorf("got %v", joined)
		}
		tab.ExpectData("1")
	}
	a.expect("DELETE /rooms/r/members/ada", "", `{"connections":2}`)
	a.expect("DELETE /rooms/r/members/ada", "", `{"connections":0}`)
	b.expectKeys("/rooms/r/members?")
	a.Publish("r", "2")
	for _, tab := range tabs {
		tab.Expect("left")
		tab.ExpectNothing()
	}
}

func TestKickHasActedEverywhereWhenItAnswers(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	one, near, far, bystander := b.Connect("ada"), a.Connect("ada"), b.Connect("ada"), b.Connect("bob")
	a.expect("DELETE /connections/"+one.Hello.Conn, "", `{"connections":1}`)
	b.expectKeys("/connections?", idsOf(near, far, bystander)...)
	a.expect("DELETE /users/ada/connections?revoke=false", "", `{"connections":2}`)
	b.expectKeys("/connections?", bystander.Hello.Conn)
	for _, c := range []*gatewaytest.Client{one, near, far} {
		c.ExpectClose(closeKicked)
	}
	b.Connect("ada", fields{"iat": 1})
}

func TestRevocationRefusesOldTokensOnly(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	far, old := b.Connect("ada"), gatewaytest.Token("ada")
	a.expect("DELETE /users/ada/connections?revoke=True", "", `{"connections":1}`)
	fresh := b.Connect("ada")
	far.ExpectClose(closeKicked)
	b.expectRefusedHello(old, closeUnauthorized)
	a.expectRefusedHello(gatewaytest.Token("ada", fields{"iat": nil}), closeUnauthorized)
	fresh.Refused("unauthorized", "hello", fields{"token": old})
	b.Connect("bob", fields{"iat": 1})
	a.expectKeys("/bans?")

	a.expect("DELETE /users/ada/revocation", "", `{}`)
	b.Dial().OK("hello", fields{"token": old})
}

func TestBanHasActedEverywhereWhenItAnswers(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	near, far := a.Connect("eve"), b.Connect("eve")
	a.expect("PUT /users/eve/ban", `{"reason":"spam","until":"2099-01-31t13:00:00+01:00"}`, `{}`)
	b.expectKeys("/connections?")
	if cause := b.expectRefusedHello(gatewaytest.Token("eve"), closeBanned); !strings.Contains(cause, "spam") {
		t.Errorf("the cause is %q", cause)
	}
	near.ExpectClose(closeBanned)
	far.ExpectClose(closeBanned)
	if bans := string(b.ok("GET /bans", "")); !strings.Contains(bans, `"user":"eve","reason":"spam"`) || !strings.Contains(bans, `"until":"2099-01-31T12:00:00Z"`) {
		t.Errorf("got %s", bans)
	}
	a.expect("DELETE /users/eve/ban", "", `{}`)
	b.Connect("eve")
	b.expectKeys("/bans?")
}

func TestRoomBanEndsReadingAndWritingThere(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	eve, bystander := b.Connect("eve"), b.Connect("bob")
	cursor := eve.Join("r").Cursor
	eve.Join("other")
	bystander.Join("r")
	a.expect("PUT /rooms/r/bans/eve", "", `{}`)
	a.Publish("r", `"secret"`)
	bystander.ExpectData(`"secret"`)
	if left := eve.Expect("left"); left.Room != "r" || left.Reason != "banned" {
		t.Errorf("got %v", left)
	}
	for _, c := range []*gatewaytest.Client{eve, a.Connect("eve")} {
		c.Refused("forbidden", "join", fields{"room": "r", "since": cursor})
		c.Refused("forbidden", "join", fields{"room": "r", "last": 10})
		c.Refused("forbidden", "history", fields{"room": "r"})
		c.Refused("forbidden", "presence", fields{"room": "r"})
		c.Refused("forbidden", "publish", fields{"room": "r", "data": 1})
		c.Refused("forbidden", "publish", fields{"room": "r", "data": 1, "volatile": true})
		c.ExpectNothing()
	}
	b.refused("PUT /rooms/r/members/eve", "", http.StatusForbidden, "forbidden", "banned")
	eve.Publish("other", 2)
	eve.ExpectData("2")

	a.expect("DELETE /rooms/r/bans/eve", "", `{}`)
	eve.Join("r", fields{"since": cursor})
	eve.ExpectData(`"secret"`)
}

func TestJoinThatRacesABanDoesNotStay(t *testing.T) {
	t.Parallel()
	a, b := startPair(t, "--client-rate", "0")
	eve, witness := b.Connect("eve"), b.Connect("bob")
	for round := range 12 {
		room := fmt.Sprint("r", round)
		// Joins that open the room, load its roster or resume each wait for the bus at another step.
		first := a.Publish(room, "0")
		join := []fields{{}, {"presence": true}, {"last": 5}, {"since": first}}[round%4]
		join["room"] = room
		banned := a.inBackground("PUT /rooms/" + room + "/bans/eve")
		for racing := true; racing; racing = len(banned) == 0 {
			eve.Send("leave", fields{"room": room})
			eve.Call("join", join)
		}
		testkit.Check(t, <-banned)
		witness.Join(room, fields{"since": first})
		a.Publish(room, `"secret"`)
		witness.ExpectData(`"secret"`)
		b.expectKeys("/rooms/"+room+"/members?", "bob")
		if frames := eve.Rest(); slices.ContainsFunc(frames, func(f gatewaytest.Frame) bool { return string(f.Data) == `"secret"` }) {
			t.Fatalf("after %v, got %v", join, frames)
		}
	}
}

func TestHelloThatRacesABanOrRevocationDoesNotStay(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	for round, request := range []string{"PUT /users/%s/ban", "PUT /users/%s/ban", "PUT /users/%s/ban", "DELETE /users/%s/connections?revoke=true"} {
		user := fmt.Sprint("eve", round)
		token, done := gatewaytest.Token(user), a.inBackground(fmt.Sprintf(request, user))
		for refused := false; !refused && len(done) == 0; {
			refused = b.Dial().Call("hello", fields{"token": token}).Op == "error"
		}
		testkit.Check(t, <-done)
		b.expectKeys("/connections?")
	}
}

// inBackground makes a request that must be confirmed by every node.
func (g gateway) inBackground(request string) chan error {
	done := make(chan error, 1)
	go func() {
		response, err := g.try(request, "")
		if err == nil && (response.Status != http.StatusOK || strings.Contains(string(response.Body), "missing_nodes")) {
			err = fmt.Errorf("%s: %d %s", request, response.Status, response.Body)
		}
		done <- err
	}()
	return done
}

// banAndRevokeSome returns a check that a gateway enforces what it did.
func (g gateway) banAndRevokeSome() (check func(gateway)) {
	revoked := gatewaytest.Token("mal")
	for _, request := range []string{
		"PUT /users/eve/ban", "PUT /rooms/r/bans/bob", "PUT /users/ada/ban", "DELETE /users/ada/ban", "DELETE /users/mal/connections?revoke=true",
	} {
		g.ok(request, "")
	}
	return func(g gateway) {
		g.expectRefusedHello(gatewaytest.Token("eve"), closeBanned)
		g.expectRefusedHello(revoked, closeUnauthorized)
		g.Connect("bob").Refused("forbidden", "join", fields{"room": "r"})
		g.Connect("ada").Join("r")
		g.Connect("mal")
		g.expectKeys("/bans?", "bob r", "eve")
	}
}

func TestSanctionsSurviveARestart(t *testing.T) {
	t.Parallel()
	for _, size := range []string{"1000", "0"} {
		g := start(t, "--history-size", size)
		check := g.banAndRevokeSome()
		g.Kill()
		g.Start()
		check(g)
	}
}

func TestSanctionsBindANodeThatComesLater(t *testing.T) {
	t.Parallel()
	nats := gatewaytest.NewNATS(t).Start()
	check := start(t, "--nats-url", nats.URL()).banAndRevokeSome()
	check(start(t, "--nats-url", nats.URL()))
}

// Here the store has three copies, and a node must not trust one that lags.
func TestBansHoldAtOnceInAnEmbeddedCluster(t *testing.T) {
	t.Parallel()
	var nodes []gateway
	for _, n := range gatewaytest.StartCluster(t).Nodes {
		nodes = append(nodes, watch(t, n))
	}
	for round := range 9 {
		caller, others := nodes[round%3], []gateway{nodes[(round+1)%3], nodes[(round+2)%3]}
		caller.expect("PUT /users/eve/ban", "", `{}`)
		for _, g := range others {
			g.expectKeys("/connections?")
			g.expectRefusedHello(gatewaytest.Token("eve"), closeBanned)
		}
		caller.expect("DELETE /users/eve/ban", "", `{}`)
		for _, g := range others {
			g.Connect("eve")
		}
	}
}

func TestNodeThatMissedABanEnforcesItWhenItIsBack(t *testing.T) {
	t.Parallel()
	nats := gatewaytest.NewNATS(t).Start()
	link := gatewaytest.StartProxy(t, nats.Address())
	a, b := start(t, "--nats-url", nats.URL()), start(t, "--nats-url", "nats://"+link.Address)
	gatewaytest.AwaitCluster(a.Node, b.Node)
	eve := b.Connect("eve")
	link.Cut()
	a.expect("PUT /users/eve/ban", "", `{"missing_nodes":["`+b.Name+`"]}`)
	eve.ExpectNothing()
	link.Mend()
	eve.ExpectClose(closeBanned)
}

func TestBansLapse(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	until := time.Now().Add(4 * time.Second)
	terms := `{"until":"` + until.Format(time.RFC3339Nano) + `"}`
	a.ok("PUT /users/eve/ban", terms)
	a.ok("PUT /rooms/r/bans/bob", terms)
	bob := b.Connect("bob")
	pending := map[string]func() bool{
		"the ban":      func() bool { return b.Dial().Call("hello", fields{"token": gatewaytest.Token("eve")}).Op == "ok" },
		"the room ban": func() bool { return bob.Call("join", fields{"room": "r"}).Op == "ok" },
		"the listing":  func() bool { return len(b.page("/bans").Items) == 0 },
	}
	testkit.Eventually(t, "all to lapse", func() bool {
		for what, lapsed := range pending {
			if lapsed() {
				if delete(pending, what); time.Now().Before(until) {
					t.Errorf("%s lapsed %v early", what, time.Until(until))
				}
			}
		}
		return len(pending) == 0
	})
}
