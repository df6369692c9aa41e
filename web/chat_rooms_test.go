package web_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestChatJoinsItsRoomsAtOnceAndCountsWhatIsUnread(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	publishNumbers(node, "lobby", 1, 3)
	p := openChat(t, node.URL(), "ada")
	p.shows(messages, numbers(1, 3)...)
	p.enter("quiet")
	p.enter("design")
	first := node.Publish("lobby", `"first"`)
	publishNumbers(node, "lobby", 1, 79)
	p.shows("#rooms .unread", "80", "", "")

	p.beforeEachLoad(`window.requests = [];
		const { send } = WebSocket.prototype;
		WebSocket.prototype.send = function (frame) { requests.push(JSON.parse(frame)); send.call(this, frame) }`)
	p.reload()
	p.shows("#rooms .unread", "80", "", "")
	p.await(`requests.filter(({ op }) => op === "join").map(({ rooms }) => rooms?.length).join() === "3"`)
	node.API(http.MethodDelete, "/rooms/lobby/messages/"+first, "", nil)
	p.shows("#rooms .unread", "79", "", "")
	node.Publish("lobby", `"last"`)
	p.shows("#rooms .unread", "80", "", "")

	p.click("#rooms a")
	p.shows(messages, append(numbers(31, 79), "last")...)
	p.shows("#rooms .unread", "", "", "")
	p.enter("design")
	p.reload()
	node.Publish("lobby", `"one more"`)
	p.shows("#rooms .unread", "1", "", "")
}

func TestChatLeavesRooms(t *testing.T) {
	needBrowser(t)
	p := openChat(t, gatewaytest.Start(t, "--dev").URL(), "ada")
	for _, room := range []string{"one", "two", "design"} {
		p.enter(room)
	}
	p.enter("lobby")
	p.submit("#join-name", " #design ")
	p.shows("#room-name", "design")
	p.shows(roomNames, "lobby", "one", "two", "design")

	// As with a hand on a mouse, a frame passes between the two clicks.
	p.click(labelled("Leave one"))
	p.shows(roomNames, "lobby", "two", "design")
	p.run(`document.querySelector(%s).dispatchEvent(new MouseEvent("click", { detail: 2 }))`, labelled("Leave two"))
	p.hasFocusOn("#draft")

	p.run(`document.querySelector(%s).focus()`, labelled("Leave design"))
	p.pressEnter()
	p.shows(roomNames, "lobby", "two")
	p.hasFocusOn("#draft")
	p.run(`window.moved = false; addEventListener("hashchange", () => (moved = true)); history.go(-2)`) // to design
	p.await(`moved && location.hash === "#room=lobby"`)
	p.run(`history.back()`)
	p.shows("#room-name", "two")
	p.shows(roomNames, "lobby", "two")
}

func TestChatFollowsTheBackendsMemberships(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--chat-page")
	p := openChat(t, node.URL(), gatewaytest.Token("ada", gatewaytest.Fields{"read": nil}))
	p.mentions("#room-error", "lobby")
	for _, text := range []string{"first", "again"} {
		node.API(http.MethodPut, "/rooms/lobby/members/ada", "", nil)
		p.shows("#room-error")
		node.Publish("lobby", `"`+text+`"`)
		p.mentions(messages, text)
		node.API(http.MethodDelete, "/rooms/lobby/members/ada", "", nil)
		p.mentions("#room-error", "removed")
	}
}

func TestChatTakesTheManualsToken(t *testing.T) {
	needBrowser(t)
	manual, err := os.ReadFile("../docs/backend.md")
	testkit.Check(t, err)
	command := regexp.MustCompile(`\$\(gateway (token .*)\)`).FindSubmatch(manual)[1]
	token, exit := gatewaytest.Run(t, []string{"GATEWAY_JWT_SECRET=" + gatewaytest.JWTSecret}, strings.Fields(strings.ReplaceAll(string(command), "'", ""))...)
	if exit != 0 {
		t.Fatal(token)
	}
	p := openChat(t, gatewaytest.Start(t, "--chat-page").URL(), strings.TrimSpace(token))
	p.say("hello")
	p.shows(`[data-status="sent"] .payload`, "hello")
	p.shows(people, "ada")
}
