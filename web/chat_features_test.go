package web_test

import (
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const awayPeople = "#people-list .away bdi"

// showsReaders waits until the receipts are these, each as "MESSAGE: Read by NAMES".
func (p *tab) showsReaders(want ...string) {
	p.t.Helper()
	p.until(script("the receipts %s", want), func() bool {
		return slices.Equal(want, eval[[]string](p, `[...document.querySelectorAll(".readers > *")]
			.map((readers) => readers.closest("li").querySelector(".payload").textContent + ": " + readers.ariaLabel)`))
	})
}

func TestChatEditsAndDeletes(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	ada, bob := openChat(t, node.URL(), "ada"), openChat(t, node.URL(), "bob")
	ada.say("thr first")
	ada.say("second")
	bob.shows(messages, "thr first", "second")
	ada.shows(labelled("Edit"), "", "")
	bob.shows(labelled("Edit"))

	ada.write("#draft", "a draft")
	ada.click(labelled("Edit"))
	ada.hasDraft("thr first")
	ada.submit("#draft", markup)
	ada.hasDraft("a draft")
	bob.shows(messages, markup, "second")
	bob.shows(".edited", "edited")
	ada.pressEnter()
	ada.shows(labelled("Edit"), "", "", "")

	// By keyboard alone: edit the last message, think better of it, and delete it.
	ada.press("ArrowUp")
	ada.hasDraft("a draft")
	ada.press("Escape")
	ada.hasDraft("")
	ada.press("Shift+Tab")
	ada.hasFocusOn(labelled("Delete"))
	ada.pressEnter()
	ada.hasFocusOn(refuse)
	ada.press("Tab")
	ada.pressEnter()
	bob.shows(messages, markup, "second")
	ada.hasFocusOn("#draft")
	bob.reload()
	bob.shows(messages, markup, "second")
	bob.shows(".edited", "edited")

	// An edit of a message that has gone is refused, and its text stays.
	ada.press("ArrowUp")
	ada.hasDraft("second")
	node.API(http.MethodDelete, "/rooms/lobby/messages", "", nil)
	bob.shows(messages)
	bob.shows(".note", "Earlier messages were deleted")
	ada.submit("#draft", "too late")
	ada.mentions("#draft-problem", "no longer in the room")
	ada.hasDraft("too late")
}

func TestChatShowsWhoHasReadAndWhoIsAway(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	ada, bob := openChat(t, node.URL(), "ada"), openChat(t, node.URL(), "bob")
	ada.say("one")
	ada.showsReaders("one: Read by bob")
	bob.enter("elsewhere")
	ada.say("two")
	bob.shows("#rooms .unread", "1", "")
	ada.reload()
	ada.shows(messages, "one", "two")
	ada.showsReaders("one: Read by bob")
	bob.enter("lobby")
	ada.showsReaders("two: Read by bob")
	bob.showsReaders()
	ada.click(".message:last-child " + labelled("Delete"))
	ada.answer("Delete this message?", agree)
	ada.showsReaders("one: Read by bob")

	bob.click("#away")
	ada.shows(awayPeople, "bob")
	bob.reload()
	bob.shows(awayPeople, "bob")
	bob.click("#away")
	ada.shows(awayPeople)

	// A hidden tab reads nothing, and is away after a minute, unless its user is busy in another.
	bob.run(`const later = setTimeout;
		window.setTimeout = (action, ms) => later(action, ms === 60_000 ? 0 : ms);
		window.hide = (value) => {
			Object.defineProperty(document, "hidden", { value, configurable: true });
			dispatchEvent(new Event("visibilitychange"));
		};
		hide(true)`)
	ada.shows(awayPeople, "bob")
	ada.say("three")
	bob.await(`document.title.startsWith("(1) ")`)
	ada.showsReaders("one: Read by bob")
	bob.run(`hide(false)`)
	ada.showsReaders("three: Read by bob")
	ada.shows(awayPeople)
	bob.run(`hide(true)`)
	ada.shows(awayPeople, "bob")
	openChat(t, node.URL(), "bob")
	ada.shows(awayPeople)
}

func TestChatOffersWhatARoomsRuleAllows(t *testing.T) {
	needBrowser(t)
	rules := gatewaytest.File(t, "rules.toml", "[[rooms]]\nmatch = 'full'\nedit = true\nslots = 'own'\nstatus = true\n")
	node := gatewaytest.Start(t, "--chat-page", "--config", rules)
	ada, bob := openChat(t, node.URL(), gatewaytest.Token("ada")), openChat(t, node.URL(), gatewaytest.Token("bob"))
	const refusals = `roomcast_request_errors_total{code="forbidden"}`
	ada.say("one")
	node.AwaitMetric(refusals, 3) // a receipt from each, and ada's question about changes
	ada.say("two")
	bob.shows(messages, "one", "two")
	ada.click("#away")
	ada.shows("#away-hidden", "This room does not show who is away.")
	ada.shows(".actions button, .readers > *, .toast, #room-error, " + pending)

	ada.enter("full")
	bob.enter("full")
	ada.say("three")
	ada.shows(".actions button", "", "")
	ada.showsReaders("three: Read by bob")
	bob.shows(awayPeople, "ada")
	ada.shows("#away-hidden")
	if got := node.Metric(refusals); got != 3 {
		t.Errorf("%v requests were refused, want no more after the first 3", got)
	}
}

func TestChatWorksBehindAProxyThatRefusesWebSocket(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	link := gatewaytest.StartProxy(t, node.Address)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: link.Address})
	forward.ErrorLog = log.New(t.Output(), "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			http.Error(w, "no WebSocket here", http.StatusForbidden)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	ada, bob := openChat(t, proxy.URL, "ada"), openChat(t, node.URL(), "bob")
	ada.expectInConsole(socketFailed + "|/events")
	ada.shows("#status", "Connected by HTTP")
	ada.shows(people, "ada", "bob")
	ada.say("helo")
	ada.showsReaders("helo: Read by bob")
	ada.click(labelled("Edit"))
	ada.submit("#draft", "hello")
	ada.hasDraft("")
	bob.shows(messages, "hello")
	ada.click("#away")
	bob.shows(awayPeople, "ada")

	link.Cut()
	ada.mentions("#link-state", "Reconnecting")
	bob.say("missed")
	bob.shows(`[data-status="sent"] .payload`, "missed")
	ada.say("waited")
	link.Mend()
	ada.shows(messages, "hello", "missed", "waited")
	bob.shows(messages, "hello", "missed", "waited")
	bob.shows(awayPeople, "ada")
}
