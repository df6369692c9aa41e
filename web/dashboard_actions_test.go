package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const (
	consequence = "#consequence"
	warning     = "dialog .notice:not(.error)"
	result      = ".toast"
)

type listedBan struct {
	User, Room, Reason string
	Since, Until       time.Time
}

func bansOn(node *gatewaytest.Node) []listedBan {
	var list struct{ Items []listedBan }
	node.API(http.MethodGet, "/bans", "", &list)
	return list.Items
}

func (p *tab) visit(route string) {
	p.t.Helper()
	p.run(`location.hash = %s`, route)
}

func TestDashboardSaysWhatAnActionDoes(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--config", gatewaytest.File(t, "rules.toml", "[[rooms]]\nmatch = \"lobby\"\nread = \"anyone\""))
	bob, eve := node.Connect("bob"), node.Connect("eve")
	bob.Join("lobby")
	eve.Join("#design")
	p := openDashboard(t, node)
	p.expectInConsole("status of 404")
	p.run(`const now = Date.now; Date.now = () => now() - 3 * 86_400_000`)

	// Spaces and # are dropped, unless the name is in use with them.
	p.visit("#/bans")
	for _, c := range [][3]string{{"bob ", "#lobby", "“bob” from the room “lobby”"}, {" eve", "#design", "“eve” from the room “#design”"}} {
		p.click("#add-ban")
		p.run(`document.querySelector("dialog select").value = "1"`)
		p.write("dialog [name=user]", c[0])
		p.write("dialog [name=room]", c[1])
		p.shows(consequence, "This bans "+c[2]+" for one hour. It removes 1 connection now.")
		p.pressEnter()
		p.shows(result, "Banned "+c[2]+" for one hour. Removed 1 connection.")
	}
	bob.Await("left")
	eve.Await("left")
	first := bansOn(node)[0]
	testkit.Equal(t, "the ban's length, with the browser's clock wrong", first.Until.Sub(first.Since).Round(time.Minute), time.Hour)

	// Enter comes before the warning has been shown, and so only shows it.
	p.click("#add-ban")
	p.run(`const form = document.querySelector("dialog form"); form.user.value = "bob"; form.room.value = "lobby"; form.requestSubmit()`)
	p.mentions(warning, "It replaces their present ban, which ends on")
	testkit.Equal(t, "the ban before the second press", bansOn(node)[0], first)
	p.shows(confirm, "Replace the ban")
	p.click(confirm)
	p.shows(result, "Banned “bob” from the room “lobby” until it is lifted. It replaced the earlier ban.")

	p.click("#add-ban")
	p.submit("dialog [name=user]", "Bob")
	p.shows(result, "Banned “Bob” from the whole gateway until it is lifted. Nobody with exactly this id was connected.")
	p.click(labelled("Unban Bob"))
	p.shows(consequence, "This lifts the ban of “Bob” from the whole gateway.")
	node.API(http.MethodDelete, "/users/Bob/ban", "", nil)
	p.click(confirm)
	p.shows(result, "This ban has already ended, or been lifted.")

	guest := node.Dial()
	guest.OK("hello", nil)
	p.visit("#/connections")
	p.click(`[aria-label^="Ban anon:"]`)
	p.mentions(warning, "A ban cannot hold")
	p.click(confirm)
	p.shows(result, "Closed 1 connection. Nobody was banned.")
	guest.ExpectClose(4410)
	testkit.Equal(t, "the number of bans", len(bansOn(node)), 2)

	p.write(labelled("Exact user id"), "eve ")
	p.shows(names, "eve")
	p.click(labelled("Kick eve"))
	eve.Close()
	p.shows(names)
	p.click(confirm)
	p.shows(result, "That connection had already closed. Nobody was kicked.")

	bob.Join("team")
	p.visit("#/room?name=team")
	p.click(labelled("Remove bob"))
	bob.OK("leave", gatewaytest.Fields{"room": "team"})
	p.click(confirm)
	p.shows(result, "“bob” was no longer in the room, so nobody was removed.")
}

func TestDashboardShowsAndErasesWhatIsStored(t *testing.T) {
	needBrowser(t)
	rules := "[[rooms]]\nmatch = \"notes\"\nhistory-size = 500\nhistory-ttl = \"36h\"\nstate-ttl = \"7d\""
	node := gatewaytest.Start(t, "--config", gatewaytest.File(t, "rules.toml", rules))
	publish := func(room, body string) string {
		var receipt struct{ Cursor string }
		node.API(http.MethodPost, "/rooms/"+room+"/messages", body, &receipt)
		return receipt.Cursor
	}
	const numbers = `[0.12345678901234567891,1e400,1.0,{"2":1,"1":2}]`
	typo := publish("notes", `{"user":"ada","data":{"text":"helo","id":12345678901234567891}}`)
	exact := publish("notes", `{"data":`+numbers+`}`)
	publish("notes", `{"user":"eve","data":"AAH/","encoding":"base64"}`)
	publish("notes", `{"user":"eve","slot":"eve","data":1}`)
	publish("notes", `{"slot":"price","data":4.20}`)
	publish("notices", `{"user":"eve","data":"spam"}`)
	p := openDashboard(t, node)

	p.visit("#/rooms")
	p.click(".empty a")
	p.shows(names, "notes", "notices")
	p.submit(".search input", "#not")
	p.shows("#open-anyway a", "not")
	p.shows(names, "notes", "notices")
	p.submit(".search input", "note")
	p.shows("h1", "#notes")

	p.shows(".facts strong", "3 messages", "The last 500", "2 slots")
	p.shows("#retention span, #slots span", "Each for up to 36 hours", "Each for up to 7 days")
	p.shows(".history .payload", "AAH/", numbers, "helo")
	p.shows(".history .note", "Binary, 3 bytes, shown in base64", "id 12345678901234567891")
	p.shows(".slots .payload", "1", "4.20")
	node.API(http.MethodPut, "/rooms/notes/messages/"+typo, `{"data":"hello"}`, nil)
	p.shows(".history .payload", "AAH/", numbers, "hello")
	p.shows(".history .edited", "edited")
	p.usePhone()
	p.fitsWidth()

	// By keyboard: the dialog starts on Cancel, and the list keeps the focus when its button has gone.
	member := node.Connect("bob")
	member.Join("notes")
	p.run(`document.querySelector(%s).focus()`, fmt.Sprintf("[data-cursor=%q] button", exact))
	p.pressEnter()
	p.mentions(consequence, numbers)
	p.press("Tab")
	p.pressEnter()
	p.shows(result, "Deleted the message.")
	member.Await("deleted")
	p.shows(".history .payload", "AAH/", "hello")
	p.await(`document.activeElement === document.querySelector(".history").parentElement`)

	p.click(labelled("Erase user eve"))
	p.mentions(consequence, "They are not banned")
	p.click(confirm)
	p.shows(result, "Erased 2 messages of “eve”, and any slot values.")
	p.shows(".facts strong", "1 message", "The last 500", "1 slot")
	p.shows(".history .payload, .slots .payload", "hello", "4.20")

	p.click("#purge")
	p.mentions(consequence, "1 message and 1 slot")
	p.click(confirm)
	p.shows(".facts strong", "0 messages", "The last 500", "0 slots")

	p.visit("#/bans")
	p.click("#erase-user")
	p.submit("dialog [name=user]", "eve ")
	p.mentions(result, "No stored message was from exactly “eve”")
	p.visit("#/rooms?stored=true")
	p.shows(".empty strong", "No room has history")
}

func TestDashboardCountsEveryMessageAndNamesDialects(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--pusher-app-id", "1", "--pusher-key", "key", "--pusher-secret", "a-pusher-secret-for-tests")
	node.Connect("ada").Join("lobby")
	p := openDashboard(t, node)

	// The page's next reading is held back until the node's rate for the last second is zero again.
	p.run(`const pass = fetch, held = new Promise((resolve) => (window.release = resolve));
		window.fetch = (url, init) => (url.includes("/nodes") ? ((window.waiting = true), held) : Promise.resolve()).then(() => pass(url, init))`)
	p.await(`window.waiting`)
	node.API(http.MethodPost, "/messages", `{"messages":[`+strings.Repeat(`{"room":"lobby","data":1},`, 499)+`{"room":"lobby","data":1}]}`, nil)
	testkit.Eventually(t, "the burst to be over", func() bool {
		var list struct{ Items []map[string]any }
		node.API(http.MethodGet, "/nodes", "", &list)
		return list.Items[0]["deliveries"] == 500.0 && list.Items[0]["publishes_per_second"] == 0.0
	})
	p.run(`release()`)
	p.mentions("#publishes_per_second-summary", "500 in")
	p.mentions("#deliveries_per_second-summary", "500 in")

	pusher, _, err := websocket.Dial(t.Context(), "ws://"+node.Address+"/app/key?protocol=7", nil) //nolint:bodyclose // Dial closes it
	testkit.Check(t, err)
	defer func() { _ = pusher.CloseNow() }()
	p.visit("#/connections")
	p.shows("td .tag", "native", "pusher")
	stream, err := node.HTTP.Get(node.URL() + "/events?room=lobby&token=" + gatewaytest.Token("bob"))
	testkit.Check(t, err)
	defer stream.Body.Close()
	p.shows("td .tag", "native", "pusher", "sse")
	p.usePhone()
	p.shows(".phone-line", "native · "+node.Name, "pusher · "+node.Name, "sse · "+node.Name)
}
