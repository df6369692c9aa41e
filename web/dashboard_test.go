package web_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const (
	names   = "tbody .name bdi"
	confirm = "dialog .primary"
)

func openDashboard(t *testing.T, node *gatewaytest.Node) *tab {
	t.Helper()
	p := openTab(t, node.AdminURL()+"/#key="+gatewaytest.AdminKey)
	p.shows("#health", "Live")
	return p
}

func labelled(label string) string { return fmt.Sprintf("[aria-label=%q]", label) }

func TestDashboardSignsIn(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.New(t, "--dev")
	node.Env = []string{"GATEWAY_ADMIN_KEY="}
	node.Start().AwaitLog("#key=")
	link := regexp.MustCompile(`http://\S+#key=(\S+)`).FindStringSubmatch(node.Log())

	p := openTab(t, link[0])
	p.expectInConsole("status of 401")
	p.shows("#health", "Live")
	if address := eval[string](p, "location.href"); strings.Contains(address, link[1]) {
		t.Errorf("the key is still in the address %s", address)
	}
	p.do(chromedp.Reload())
	p.shows("#health", "Live")
	for route, text := range map[string]string{"rooms": "Nobody is in a room", "connections": "Nobody is connected", "bans": "Nobody is banned"} {
		p.click(`#tabs [href="#/` + route + `"]`)
		p.shows(".empty strong", text)
	}

	p.click("#sign-out")
	p.do(chromedp.Reload())
	p.submit("#key", "wrong-ключ")
	p.mentions("#sign-in-error", "does not accept")
	p.submit("#key", link[1])
	p.shows("#health", "Live")
	p.run(`location.hash = "#key=stale"`)
	p.mentions("#sign-in-error", "does not accept")
}

func TestDashboardModeratesAChat(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	room := markup + "/a?b"
	chat, p := openChat(t, node.URL(), markup), openDashboard(t, node)
	chat.submit("#join-name", room)
	chat.shows("#room-name", room)
	chat.say(markup)

	p.click(`#tabs [href="#/rooms"]`)
	p.shows(names, room, "lobby")
	p.write(".search input", "<img")
	p.shows(names, room)
	p.click(names)
	p.shows("h1", "#"+room)
	p.shows(names, markup)
	p.write("#publish-data", "from the desk")
	p.click("#publish")
	chat.shows(messages, markup, "from the desk")
	p.shows(".history .payload", "from the desk", markup)
	p.await(`document.querySelector("#publish-data").value === ""`)
	p.run(`document.querySelector("#publish-format").value = "JSON"`)
	p.write("#publish-data", `1,"user":"ada"`)
	p.click("#publish")
	p.mentions(".publish .notice", "not JSON")
	p.write("#publish-data", `{"id":12345678901234567891}`)
	p.click("#publish")
	p.shows(".history .payload", `{"id":12345678901234567891}`, "from the desk", markup)

	p.click(labelled("Ban " + markup))
	p.click(confirm)
	chat.mentions("#room-error", "banned from this room")
	p.shows("dialog")
	p.click(`#tabs [href="#/bans"]`)
	p.click(labelled("Unban " + markup))
	p.click(confirm)
	p.shows(".empty strong", "Nobody is banned")
	chat.click("#room-error button")
	chat.shows(people, markup)

	p.click(`#tabs [href="#/connections"]`)
	p.click(labelled("Kick " + markup))
	p.click("dialog [type=button]")
	p.shows("dialog")
	chat.say("not kicked")
	chat.mentions(`[data-status="sent"]`, "not kicked")
	p.click(labelled("Kick " + markup))
	p.click(confirm)
	chat.mentions("#sign-in-error", "disconnected you")
	p.shows(names)

	chat.pressEnter()
	p.click(labelled("Ban " + markup))
	p.submit("dialog [name=reason]", "spam "+markup)
	chat.shows("#sign-in-error", "You are banned: spam "+markup+".")
	p.click(`#tabs [href="#/bans"]`)
	p.shows("td.prose", "spam "+markup)
	p.click(labelled("Unban " + markup))
	p.click(confirm)
	p.shows(names)
	chat.pressEnter()
	chat.shows(people, markup)

	p.click("#add-ban")
	p.submit("dialog [name=user]", "..")
	p.mentions("dialog .notice", "cannot be")
}

func TestDashboardPagesLongLists(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t)
	var users []string
	for i := range 110 {
		users = append(users, fmt.Sprintf("user-%03d", i))
		node.Connect(users[i]).Join("lobby")
	}
	publishNumbers(node, "lobby", 1, 40)
	p := openDashboard(t, node)
	p.shows("#connections", "110")

	p.click(`#tabs [href="#/connections"]`)
	for page := range slices.Chunk(users, 50) {
		if p.shows(names, page...); len(page) == 50 {
			p.click(".pager button:last-child")
		}
	}
	p.write(labelled("Exact user id"), "user-007")
	p.shows(names, "user-007")
	p.do(chromedp.Reload())
	p.shows(names, "user-007")

	p.click(".tags a")
	p.shows("#occupancy", "110 users on 110 connections")
	p.shows(names, users[:50]...)
	p.write(labelled("Exact user id"), "user-099")
	p.shows(names, "user-099")
	p.click(labelled("Remove user-099"))
	p.click(confirm)
	p.shows(".members .empty strong", "No such member")
	p.click(".history ~ .pager button:last-child")
	oldest := numbers(1, 10)
	slices.Reverse(oldest)
	p.shows(".history .payload", oldest...)

	p.usePhone()
	p.fitsWidth()
	for route, title := range map[string]string{"": "Overview", "rooms": "Rooms", "connections": "Connections"} {
		p.click(`#tabs [href="#/` + route + `"]`)
		p.shows("h1", title)
		p.await(`document.querySelector("tbody tr, .reactor")`)
		p.fitsWidth()
	}
}

func TestDashboardWatchesNodes(t *testing.T) {
	needBrowser(t)
	nodes := gatewaytest.StartOn(t, gatewaytest.NewNATS(t).Start(), 2, "--reactors=2")
	a, b := nodes[0], nodes[1]
	for _, user := range []string{"ada", "bob"} {
		b.Connect(user).Join("lobby")
	}
	p := openDashboard(t, a)
	p.expectInConsole("Failed to load resource")
	p.shows(".node .tag", "reactors", "reactors")
	p.shows(`[data-node="b"] .reactor > :nth-child(4)`, "1 connection", "1 connection")
	p.shows("#connections", "2")
	p.until("a rate of deliveries", func() bool {
		a.Publish("lobby", "1")
		return p.texts("#deliveries_per_second")[0] != "0"
	})
	p.await(`[...document.querySelectorAll(".plot canvas")].filter((canvas) => canvas.width > 100).length === 3`)

	b.Signal(syscall.SIGSTOP)
	p.shows(".node .chip", "Serving", "Missing")
	p.mentions("#cluster-problem", "No answer from b")
	b.Signal(syscall.SIGCONT)
	p.shows(".node .chip", "Serving", "Serving")

	p.click(labelled("Drain b"))
	p.click(confirm)
	p.shows(".node .chip", "Serving", "Draining")
	p.shows("#connections", "0")
	b.Stop()
	p.shows(".node .chip", "Serving", "Gone")

	a.Kill()
	p.shows("#health", "Offline")
	p.click(`#tabs [href="#/rooms"]`)
	p.mentions(".list .notice", "does not answer")
	a.Start()
	p.shows(".empty strong", "Nobody is in a room")
	p.shows("#cluster-problem")
}
