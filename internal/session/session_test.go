package session_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
	"github.com/roomcast/roomcast/rooms"
)

var open = session.Options{Dev: true, Rules: access.Rules{Open: true}}

func token(id int, user string, claims ...gatewaytest.Fields) string {
	return fmt.Sprint(id, " token ", gatewaytest.Token(user, claims...))
}

// startHoldingAcks returns a node on which the test answers each stored publish.
func startHoldingAcks(t *testing.T) (*roomstest.Node, chan func(error)) {
	acks := make(chan func(error), 1000)
	return roomstest.Start(t, func(o *rooms.Options) { o.Stored = func(_ rooms.Receipt, done func(error)) { acks <- done } }), acks
}

func TestADialectWithoutJSONChats(t *testing.T) {
	dial := serve(t, roomstest.Start(t), open)
	ada, bob := dial().send("1 name ada", "2 join r").expect("1 ok", "2 ok"), dial().send("- name bob")
	bob.send("- say r <hi", "- say * bad", "1 say live x again", "2 ping").expect("- bad_request", "1 unavailable", "2 ok")
	ada.expect("bob said <hi").send("3 leave r", "4 say r unheard", "5 ping").expect("3 ok", "4 ok", "5 ok")
}

func TestSigningIn(t *testing.T) {
	dial := serve(t, roomstest.Start(t), session.Options{})
	dial().send("1 join r", "2 ping", token(3, "ada"), "4 ping").expect("1 unauthorized", "2 unauthorized", "3 ok", "4 ok")
	for _, request := range []string{"1 token", "1 token forged", "1 name ada"} {
		dial().send(request).expect("1 unauthorized", "end unauthorized")
	}
	dial().send(token(1, "ada", gatewaytest.Fields{"exp": 1})).expect("1 unauthorized", "end token_expired")
	dial().send(token(1, "ada"), token(2, "bob")).expect("1 ok", "2 unauthorized", "end unauthorized")
}

func TestATokensEndClosesTheSessionUnlessItIsRenewed(t *testing.T) {
	dial, brief := serve(t, roomstest.Start(t), session.Options{}), gatewaytest.Fields{"exp": time.Now().Unix() + 3}
	renewed := dial().send(token(1, "ada", brief), token(2, "ada")).expect("1 ok", "2 ok")
	dial().send(token(1, "ada", brief)).expect("1 ok", "- unauthorized", "end token_expired")
	renewed.send("3 ping").expect("3 ok")
}

func TestRightsFollowTheLatestToken(t *testing.T) {
	c := serve(t, roomstest.Start(t), session.Options{})()
	c.send(token(1, "ada"), "2 join a", "3 join b").expect("1 ok", "2 ok", "3 ok")
	c.send(token(4, "ada", gatewaytest.Fields{"read": []string{"a"}, "write": nil})).expect("left b", "4 ok")
	c.send("5 join b", "6 say a x", "7 join a").expect("5 forbidden", "6 forbidden", "7 ok")
}

func TestLaterRequestsWaitForTheBackend(t *testing.T) {
	n, questions := roomstest.Start(t), make(chan func(error), 2)
	member := n.Connect(0, "bob", "live")
	c := serve(t, n, session.Options{
		Dev: true, Rules: access.Rules{List: []access.Rule{{Match: "*", Read: access.Backend, Write: access.Backend}}},
		AskBackend: func(_ access.Action, _, _ string, done func(error)) { questions <- done },
	})()
	c.send("- name ada", "1 say live first", "2 say live second", "3 join live", "4 ping")
	for _, answer := range []error{nil, nil, rooms.Forbidden.Errorf("no")} {
		done := testkit.Receive(t, "a question", questions)
		testkit.Equal(t, "further questions", len(questions), 0)
		done(answer)
	}
	c.expect("1 ok", "2 ok", "3 forbidden", "4 ok")
	member.ExpectData("first", "second")
}

func TestPublishesOverlapAndAreAnsweredInOrder(t *testing.T) {
	n, acks := startHoldingAcks(t)
	c := serve(t, n, open)().send("- name ada", "1 say r a", "2 say r b", "3 say live c", "4 ping", "5 say live d")
	first, second := testkit.Receive(t, "a publish", acks), testkit.Receive(t, "one that overlaps it", acks)
	second(rooms.Unavailable.Errorf("no"))
	first(nil)
	c.expect("1 ok", "2 unavailable", "3 ok", "4 ok", "5 ok")
}

func TestAClientWithAFullPipelineIsNotRead(t *testing.T) {
	const limit = 512
	n, acks := startHoldingAcks(t)
	c := serve(t, n, open)().send("- name ada").send(slices.Repeat([]string{"1 say r x"}, limit+10)...)
	testkit.Eventually(t, "the pipeline to fill", func() bool { return len(acks) >= limit })
	n.Connect(0, "bob", "other") // a round trip to the store, behind any further publish
	testkit.Equal(t, "publishes under way", len(acks), limit)
	for range limit + 10 {
		testkit.Receive(t, "a publish", acks)(nil)
		c.expect("1 ok")
	}
}

func TestADrainAnswersWhatHasBegun(t *testing.T) {
	n, acks := startHoldingAcks(t)
	dial := serve(t, n, open)
	busy, idle := dial().send("- name ada", "1 say r a", "2 ping"), dial().send("1 name bob").expect("1 ok")
	ack := testkit.Receive(t, "the publish", acks)
	n.Hub.Drain(t.Context(), 0)
	idle.expect("end draining")
	dial().expect("- unavailable", "end draining")
	ack(nil)
	busy.expect("1 ok", "end draining")
}

func TestAClientOverItsRateIsRefusedInTurn(t *testing.T) {
	opts := open
	opts.Rate = 1
	serve(t, roomstest.Start(t), opts)().send("1 name ada", "2 ping", "3 ping").expect("1 ok", "2 ok", "3 rate_limited")
}

func TestEachLimitOnConnectionsIsGivenBack(t *testing.T) {
	n := roomstest.Start(t)
	for _, opts := range []session.Options{{MaxConnections: 1}, {MaxPerAddress: 1}, {MaxPerUser: 1}} {
		opts.Dev = true
		dial := serve(t, n, opts)
		first := dial().send("1 name ada").expect("1 ok")
		dial().send("- name ada").expect("- limit_reached", "end overloaded")
		testkit.Check(t, first.Close())
		testkit.Eventually(t, "the place to be free", func() bool { return dial().send("1 name ada").next() == "1 ok" })
	}
}

func TestModerationEndsASessionWithItsReason(t *testing.T) {
	n := roomstest.Start(t)
	dial := serve(t, n, session.Options{MaxPerUser: 1})
	kicked, banned := dial().send(token(1, "ada")).expect("1 ok"), dial().send(token(1, "eve")).expect("1 ok")
	_, err := n.Hub.KickUser(t.Context(), "ada")
	testkit.Check(t, err)
	kicked.expect("- forbidden", "end kicked")
	for _, user := range []string{"eve", "mal"} {
		_, err = n.Hub.Ban(t.Context(), rooms.Ban{User: user})
		testkit.Check(t, err)
	}
	banned.expect("- forbidden", "end banned")
	for range 2 { // a refusal must not use up the user's one place
		dial().send(token(1, "mal")).expect("1 forbidden", "end banned")
	}
}
