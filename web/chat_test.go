package web_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const (
	messages     = "#messages .payload"
	people       = "#people-list bdi"
	roomNames    = "#rooms bdi"
	agree        = "dialog .primary"
	refuse       = "dialog [autofocus]"
	socketFailed = `WebSocket connection to .* failed|/events\?duplex`
)

// openChat signs in with a name or a token.
func openChat(t *testing.T, address, credential string) *tab {
	t.Helper()
	p := openTab(t, address)
	p.submit("#credential", credential)
	p.await(`document.querySelector("#status")?.dataset.state === "connected"`)
	return p
}

func (p *tab) say(text string) {
	p.t.Helper()
	p.submit("#draft", text)
}

func (p *tab) enter(room string) {
	p.t.Helper()
	p.submit("#join-name", room)
	p.shows("#room-name", room)
}

// answer presses one of a dialog's buttons, once the dialog has said something.
func (p *tab) answer(question, button string) {
	p.t.Helper()
	p.mentions("dialog", question)
	p.click(button)
	p.await(`!document.querySelector("dialog")`)
}

func (p *tab) hasDraft(text string) {
	p.t.Helper()
	p.await(`draft.checkVisibility() && draft.value === %s`, text)
}

func (p *tab) hasFocusOn(selector string) {
	p.t.Helper()
	p.await(`document.activeElement.matches(%s)`, selector)
}

func storedTexts(node *gatewaytest.Node, room string) (texts []string) {
	var page struct {
		Messages []struct{ Data struct{ Text string } }
	}
	node.API(http.MethodGet, "/rooms/"+room+"/messages?limit=1000", "", &page)
	for _, m := range page.Messages {
		texts = append(texts, m.Data.Text)
	}
	return texts
}

func (p *tab) scrollToFirst(text string) {
	p.t.Helper()
	p.until("the first message", func() bool {
		p.run(`scroller.scrollTop = 0`)
		return p.texts(messages)[0] == text
	})
}

// publishNumbers has the backend send each number from first to last as a message's text.
func publishNumbers(node *gatewaytest.Node, room string, first, last int) {
	for batch := range slices.Chunk(numbers(first, last), 1000) {
		for i, n := range batch {
			batch[i] = fmt.Sprintf(`{"room":%q,"data":{"text":%q}}`, room, n)
		}
		node.API(http.MethodPost, "/messages", `{"messages":[`+strings.Join(batch, ",")+`]}`, nil)
	}
}

func numbers(first, last int) (texts []string) {
	for n := first; n <= last; n++ {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}

func TestTwoUsersChat(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	ada, other := openChat(t, node.URL(), "ada"), openChat(t, node.URL(), markup)
	ada.shows(people, "ada", markup)
	ada.mentions("#beginning", "No messages yet")

	other.insert(markup) // the field has the focus already
	ada.shows("#typing", markup+" is typing…")
	other.pressEnter()
	ada.shows(messages, markup)
	ada.shows("#typing", "")
	ada.shows(".byline bdi", markup)
	other.shows(`[data-status="sent"] .payload`, markup)

	ada.write("#draft", "one")
	ada.press("Shift+Enter")
	ada.insert("二")
	ada.pressEnter()
	other.shows(messages, markup, "one\n二")

	for _, data := range []string{`"plain"`, `null`, `{"text":7}`, `{"typing":true}`, `[1,"<b>"]`} {
		node.Publish("lobby", data)
	}
	ada.shows(messages, markup, "one\n二", "plain", "null", `{"text":7}`, `{"typing":true}`, `[1,"<b>"]`)

	// A second room, reached by its link, counts what is unread in the first.
	room := markup + " a/b&c+d#e%"
	ada.submit("#join-name", room)
	ada.shows("#room-name", room)
	other.say("first")
	other.say("second")
	ada.shows("#rooms .unread", "2", "")
	ada.await(`document.title.startsWith("(2) ")`)
	ada.reload()
	ada.shows("#rooms .unread", "2", "")
	ada.say(strings.Repeat("wide", 100))
	other.run(`location.href = %s`, eval[string](ada, "location.href"))
	other.shows(messages, strings.Repeat("wide", 100))

	ada.usePhone()
	ada.shows("#rooms bdi")
	ada.fitsWidth()
	ada.click("#show-rooms")
	ada.click("#rooms a")
	ada.shows("#room-name", "lobby")
	ada.shows("#rooms bdi")
	ada.await(`document.title === "lobby · Roomcast"`)
	other.click("#sign-out")
	ada.shows("#people-badge", "1")
}

func TestChatLeavesEnterToAnInputMethod(t *testing.T) {
	needBrowser(t)
	p := openChat(t, gatewaytest.Start(t, "--dev").URL(), "ada")
	p.write("#draft", "one")
	p.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, composing := chromedp.Call(ctx, input.ImeSetComposition, input.ImeSetCompositionParams{Text: "に", SelectionStart: 1, SelectionEnd: 1})
		_, pressing := chromedp.Call(ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "Enter", WindowsVirtualKeyCode: 13})
		return errors.Join(composing, pressing)
	}))
	p.insert("二")
	p.pressEnter()
	p.shows(messages, "one二")
}

func TestChatSurvivesAKilledGateway(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	ada, bob := openChat(t, node.URL(), "ada"), openChat(t, node.URL(), "bob")
	tabs := []*tab{ada, bob}
	var want []string
	for i, p := range tabs {
		p.expectInConsole(socketFailed)
		p.shows("#people-title", "Online · 2")
		// They keep talking, so that the kill finds messages at every stage.
		p.run(`window.sent = 0;
			window.talking = setInterval(() => {
				if (sent === 60) return;
				draft.value = %s + "-" + sent++;
				composer.requestSubmit();
			}, 25)`, i)
	}
	for _, p := range tabs {
		p.await(`document.querySelectorAll("#messages .message:not(.own)").length >= 5`)
	}
	node.Kill()
	for i, p := range tabs {
		p.mentions("#link-state", "Reconnecting")
		p.shows(people)
		p.await("sent === 60")
		p.say(fmt.Sprint(i, "-offline"))
		p.mentions(`[data-status="sending"]`, "offline")
		for _, suffix := range append(numbers(0, 59), "offline") {
			want = append(want, fmt.Sprint(i, "-", suffix))
		}
	}
	node.Start()

	var stored []string
	testkit.Eventually(t, "all messages to be stored", func() bool {
		stored = storedTexts(node, "lobby")
		return slices.Contains(stored, "0-offline") && slices.Contains(stored, "1-offline")
	})
	bySender := slices.SortedStableFunc(slices.Values(stored), func(a, b string) int { return int(a[0]) - int(b[0]) })
	if !slices.Equal(bySender, want) {
		t.Fatalf("stored %q,\nwant each once and in its sender's order", stored)
	}
	for _, p := range tabs {
		p.shows(`[data-status="sending"], [data-status="failed"], #link-state`)
		p.scrollToFirst(stored[0])
		p.shows(messages, stored...)
		p.shows(".note")
		p.shows("#people-title", "Online · 2")
	}
}

func TestChatWithTokens(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--chat-page")
	p := openTab(t, node.URL())
	p.shows("#sign-in label span", "Token")
	p.submit("#credential", "not a token")
	p.mentions("#sign-in-error", "token")

	p.submit("#credential", gatewaytest.Token("u1", gatewaytest.Fields{"read": []string{"lobby"}, "write": nil, "info": gatewaytest.Fields{"name": "Ada"}}))
	p.shows(people, "Ada")
	p.say("hello")
	p.mentions(`[data-status="failed"]`, "lobby")
	p.click(".retry")
	node.AwaitMetric(`roomcast_request_errors_total{code="forbidden"}`, 3) // with the typing signal
	// The refusal may still be on its way, and the row that it redraws would lose a mouse's click.
	p.until("the message to be discarded", func() bool {
		p.run(`document.querySelector(".retry + button")?.click()`)
		return len(p.texts(messages)) == 0
	})

	p.submit("#join-name", "secret")
	p.mentions("#room-error", "secret")
	p.shows("#composer")
	node.API(http.MethodPut, "/rooms/invited/members/u1", "", nil)
	p.shows("#rooms bdi", "lobby", "secret", "invited")
	node.Publish("invited", `"welcome"`)
	p.click("#rooms li:last-child a")
	p.shows(messages, "welcome")
	node.API(http.MethodPost, "/users/u1/messages", `{"data":"psst"}`, nil)
	p.shows(".toast", "psst")

	p.say("refused too")
	p.shows(`[data-status="failed"] .payload`, "refused too")
	node.API(http.MethodDelete, "/users/u1/connections", "", nil)
	p.mentions("#sign-in-error", "1 message of yours may not have been sent")
	p.submit("#credential", gatewaytest.Token("u1", gatewaytest.Fields{"exp": time.Now().Add(2 * time.Second).Unix()}))
	p.mentions("#sign-in-error", "expired")
}

func TestChatRetriesAFailedMessage(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev", "--history-size=0")
	link := gatewaytest.StartProxy(t, node.Address)
	p := openChat(t, "http://"+link.Address, "ada")
	p.expectInConsole(socketFailed)
	p.shows(people, "ada")
	link.Swallow()
	p.say("hello")
	p.shows(`[data-status="sending"] .payload`, "hello")
	link.Mend()
	// Without history the client cannot know whether it arrived, and leaves the choice to the user.
	p.shows(".note", "Some messages may have been missed")
	p.click(`[data-status="failed"] .retry`)
	p.shows(`[data-status="sent"] .payload`, "hello")
	p.shows(messages, "hello")
}

func TestChatScrollsThroughALongRoom(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	room := "busy room"
	publishNumbers(node, room, 1, 300)
	p := openChat(t, node.URL()+"/#room="+url.QueryEscape(room), "ada")
	p.shows(messages, numbers(251, 300)...)

	// Older messages load above, and what is being read stays where it is.
	p.run(`scroller.scrollTop = 0;
		window.read = document.querySelector(%s);
		window.readAt = read.getBoundingClientRect().top`, messages)
	const held = `read.isConnected && Math.abs(read.getBoundingClientRect().top - readAt) <= 2`
	p.shows(messages, numbers(201, 300)...)
	p.await(held)
	publishNumbers(node, room, 301, 303)
	p.shows("#latest", "3 new messages")
	p.await(held)

	p.scrollToFirst("1")
	p.shows(messages, numbers(1, 150)...)
	p.mentions("#beginning", "no earlier messages")
	p.until("the last message", func() bool {
		p.run(`scroller.scrollTop = scroller.scrollHeight`)
		return len(p.texts("#latest")) == 0
	})
	p.shows(messages, numbers(254, 303)...)

	publishNumbers(node, room, 304, 10_303)
	p.shows(messages, numbers(10_254, 10_303)...)
	p.await(`scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2`)
	p.await(`document.querySelectorAll("*").length < 1000`)

	// History has the last 1,000, and a page that has just loaded holds 50 of them.
	p.reload()
	p.shows(messages, numbers(10_254, 10_303)...)
	p.press("Home")
	p.shows(messages, numbers(9304, 9453)...)
	p.await(`scroller.scrollTop === 0`)
	p.press("End")
	p.shows(messages, numbers(10_254, 10_303)...)
	p.await(`scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2`)
	p.say("still here")
	p.shows(`[data-status="sent"] .payload`, "still here")
}

func TestChatReloadsAfterAGap(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev", "--history-size=5")
	link := gatewaytest.StartProxy(t, node.Address)
	p := openChat(t, "http://"+link.Address, "ada")
	p.expectInConsole(socketFailed)
	publishNumbers(node, "lobby", 1, 1)
	p.shows(messages, "1")
	link.Cut()
	node.AwaitMetric("roomcast_connections", 0)
	node.API(http.MethodDelete, "/rooms/lobby/messages", "", nil)
	publishNumbers(node, "lobby", 2, 20)
	link.Mend()
	p.shows(messages, numbers(16, 20)...)
	p.shows(".note", "Some messages may have been missed")
}
