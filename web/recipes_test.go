package web_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func needRecipe(t *testing.T) {
	t.Helper()
	testkit.Long(t)
	needBrowser(t)
}

func TestRecipeTeamChat(t *testing.T) {
	needRecipe(t)
	r := followRecipe(t, "team-chat")
	ada, bob := r.open("ada"), r.open("bob")
	ada.shows("#people", "ada, bob")
	for _, text := range []string{"helo", markup, "oops"} {
		ada.submit("input", text)
	}
	bob.shows("ol span", "ada: helo", "ada: "+markup, "ada: oops")
	ada.shows("#seen", "Seen by bob")
	bob.setHidden(true)
	ada.shows("#people", "ada, bob (away)")

	r.cutOff(bob, ada)
	ada.shows("#people", "ada")
	ada.run(`window.prompt = () => "hello"; document.querySelector("ol li button").click();
		document.querySelector("ol li:last-child button:last-child").click()`)
	ada.shows("ol span", "ada: hello (edited)", "ada: "+markup)
	bob.submit("input", "from the train")
	r.gateway.Publish("team:sales", `{"text":"one"}`)
	second := r.gateway.Publish("team:sales", `{"text":"two"}`)
	r.bringBack(bob)
	for _, p := range []*tab{ada, bob} {
		p.shows("ol span", "ada: hello (edited)", "ada: "+markup, "bob: from the train")
		p.shows("nav button", "team:design", "team:sales (2)")
	}
	ada.shows("#people", "ada, bob (away)")
	r.gateway.API(http.MethodDelete, "/rooms/team:sales/messages/"+second, "", nil)
	ada.shows("nav button", "team:design", "team:sales (1)")

	r.cutOff(bob)
	r.gateway.API(http.MethodDelete, "/rooms/team:design/messages", "", nil)
	ada.shows("ol span")
	ada.submit("input", "a fresh start")
	ada.shows("ol span", "ada: a fresh start")
	r.bringBack(bob)
	bob.shows("ol span", "ada: a fresh start")

	// A message that seems to have failed stays on the page, until it turns out to be stored.
	bob.submit("input", strings.Repeat("x", 70_000))
	bob.shows("#outgoing button", "Retry")
	bob.click("#outgoing button")
	bob.shows("#outgoing button", "Retry")
	bob.run(`crypto.randomUUID = () => "unanswered"`)
	bob.submit("input", strings.Repeat("y", 70_000))
	bob.shows("#outgoing button", "Retry", "Retry")
	r.gateway.API(http.MethodPost, "/rooms/team:design/messages", `{"user":"bob","data":{"text":"y","id":"unanswered"}}`, nil)
	bob.shows("#outgoing button", "Retry")
	bob.run(`onbeforeunload = null`)

	r.post("/remove?user=bob&room=team:design")
	bob.shows("#notice", "You are out of team:design: removed")
	bob.shows("ol span")
	bob.do(chromedp.Reload())
	bob.shows("nav button", "team:sales")
	r.gateway.Connect("bob", gatewaytest.Fields{"read": []string{}}).Refused("forbidden", "join", gatewaytest.Fields{"room": "team:design"})
}

func TestRecipeTicker(t *testing.T) {
	needBrowser(t)
	r := followRecipe(t, "ticker")
	quote := func(symbol, price string) {
		r.gateway.API(http.MethodPost, "/rooms/prices/messages", fmt.Sprintf(`{"slot":%q,"data":%s}`, symbol, price), nil)
	}
	quote("gold", "1")
	quote("tin", "2")
	p := r.open("")
	for _, row := range []string{"tea: 4", "gold: 1", "tin: 2"} {
		p.mentions("ul:not(.stale) li", row)
	}
	r.cutOff(p)
	p.mentions(".stale li", "gold: 1")
	quote("gold", "3")
	quote("tin", "null")
	r.bringBack(p)
	p.mentions("ul:not(.stale) li", "gold: 3")
	testkit.Equal(t, "the number of rows", len(p.texts("li")), 3)

	r.kill("gateway")
	p.mentions(".stale li", "gold: 3")
	late := r.load("")
	late.mentions("#notice", "allowed-origins")
	r.run("start_gateway ticker.toml")
	quote("gold", "4")
	for _, p := range []*tab{p, late} {
		r.bringBack(p)
		p.mentions("ul:not(.stale) li", "gold: 4")
	}
}

func TestRecipeNotifications(t *testing.T) {
	needRecipe(t)
	r := followRecipe(t, "notifications")
	var list []string // newest first, as on the page
	fill := func(count int) {
		for range count {
			list = slices.Insert(list, 0, fmt.Sprint("n", len(list)))
			r.gateway.Publish("inbox:ada", fmt.Sprintf(`{"text":%q}`, list[0]))
		}
	}
	const waiting = "roomcast_confirmations_waiting"
	notify := func(text string) {
		list = slices.Insert(list, 0, text)
		r.post("/notify?user=ada&seconds=600&text=" + text)
		r.gateway.AwaitMetric(waiting, 1)
	}
	fill(150)
	p := r.open("ada")
	p.shows("li", list...)

	r.cutOff(p)
	fill(210) // more than history keeps
	notify("replayed")
	r.bringBack(p)
	p.shows("li", list[:200]...)
	r.gateway.AwaitMetric(waiting, 0)
	p.setHidden(true)
	notify("seen-late")
	p.shows("li", list[:201]...)
	p.setHidden(false)
	r.gateway.AwaitMetric(waiting, 0)

	p.setHidden(true)
	r.post("/notify?user=ada&seconds=1&text=hidden")
	testkit.Eventually(t, "an email", func() bool { return strings.Contains(r.read("output"), "hidden") })
	_, emails, _ := strings.Cut(r.read("output"), "email to ")
	testkit.Equal(t, "the emails", emails, "ada: hidden\n")
}

func TestRecipeStreamedAnswer(t *testing.T) {
	needRecipe(t)
	r := followRecipe(t, "streamed-answer", "GATEWAY_HISTORY_SIZE=500")
	var whole strings.Builder
	for i := range 900 {
		fmt.Fprintf(&whole, "word%d ", i)
	}
	answer := strings.TrimSpace(whole.String())
	online, offline := r.open("ada"), r.open("ada")
	testkit.Eventually(t, "both pages to join", func() bool {
		var list struct{ Items []any }
		r.gateway.API(http.MethodGet, "/connections?room=answer:42", "", &list)
		return len(list.Items) == 2
	})
	r.cutOff(offline, online)
	online.click("button")
	online.mentions("#answer", "word0")
	online.do(chromedp.Reload())
	for i := 0; i < 900; i += 100 {
		online.mentions("#answer", fmt.Sprint("word", i))
	}
	online.shows("#answer", answer)
	offline.shows("#answer", "")
	r.bringBack(offline) // to a gap, since history keeps only a part
	offline.shows("#answer", answer)
	online.do(chromedp.Reload())
	online.shows("#answer", answer)
}

func TestRecipeSharedDocument(t *testing.T) {
	needRecipe(t)
	r := followRecipe(t, "shared-document", "GATEWAY_HISTORY_TTL=2s")
	ada, bob := r.open("ada"), r.open("bob")
	typeAt := func(p *tab, at int, text string) {
		p.await(`!document.querySelector("textarea").disabled`)
		p.run(`const area = document.querySelector("textarea"); area.focus(); area.setSelectionRange(%s, %s)`, at, at)
		p.insert(text)
	}
	reads := func(p *tab, text string) { p.await(`document.querySelector("textarea").value === %s`, text) }
	reader := r.gateway.Connect("cy", gatewaytest.Fields{"read": []string{"doc:plan"}})
	awaitEmptyHistory := func() {
		testkit.Eventually(t, "history to expire", func() bool {
			return len(reader.OK("history", gatewaytest.Fields{"room": "doc:plan"}).Messages) == 0
		})
	}
	typeAt(ada, 0, "plan 😀")
	reads(bob, "plan 😀")

	r.cutOff(bob, ada)
	typeAt(bob, 4, " B")
	typeAt(ada, 0, "our ")
	ada.shows("#saved", "Saved")
	awaitEmptyHistory()
	bob.shows("#saved", "Saving…")
	reads(bob, "plan B 😀")
	r.bringBack(bob)
	reads(ada, "our plan B 😀")
	reads(bob, "our plan B 😀")

	bob.shows("#saved", "Saved")

	// What is typed while the backend is down reaches the snapshot later, in any order.
	r.kill("node")
	for at, letter := range []string{"1", "2", " "} {
		typeAt(ada, at, letter)
		ada.shows("#saved", "Saved")
	}
	r.run("node document.mjs &")
	r.awaitBackend()
	awaitEmptyHistory()
	bob.do(chromedp.Reload())
	reads(bob, "12 our plan B 😀")
}

func TestRecipeModeratedCopy(t *testing.T) {
	needRecipe(t)
	type webhook struct {
		header http.Header
		body   []byte
	}
	var mu sync.Mutex
	webhooks := map[string]webhook{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		mu.Lock()
		defer mu.Unlock()
		webhooks[call.Header.Get("Webhook-Id")] = webhook{call.Header, body}
	}))
	t.Cleanup(collector.Close)
	r := followRecipe(t, "moderated-copy", "GATEWAY_WEBHOOK_URL="+collector.URL)

	p := r.open("ada")
	p.submit("input", "see https://example.com")
	p.shows("#notice", "Links are not allowed here.")
	p.submit("input", "darn it")
	p.shows("#notice", "Posted.")

	want, sent := []string{"ada: **** it"}, 1
	bob := r.gateway.Connect("bob", gatewaytest.Fields{"write": []string{"forum"}})
	change := func(op, target, text string) {
		bob.OK(op, gatewaytest.Fields{"room": "forum", "target": target, "data": map[string]string{"text": text}})
		sent++
	}
	for i := range 20 {
		text := fmt.Sprint("post ", i)
		cursor := bob.Publish("forum", map[string]string{"text": text})
		sent++
		for edit := range i % 3 {
			text = fmt.Sprintf("post %d, edit %d", i, edit)
			change("edit", cursor, text)
		}
		switch i % 5 {
		case 0:
			change("delete", cursor, "")
		case 1:
			r.post("/remove?cursor=" + cursor)
		default:
			want = append(want, "bob: "+text)
		}
	}

	var calls []webhook
	testkit.Eventually(t, "all webhooks", func() bool {
		mu.Lock()
		defer mu.Unlock()
		calls = nil
		for _, call := range webhooks {
			calls = append(calls, call, call)
		}
		return len(webhooks) == sent
	})
	slices.SortFunc(calls, func(a, b webhook) int { return bytes.Compare(a.body, b.body) })
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	for _, call := range calls {
		request, err := http.NewRequest(http.MethodPost, r.app+"/hooks/events", bytes.NewReader(call.body))
		testkit.Check(t, err)
		request.Header = call.header
		response, err := r.gateway.HTTP.Do(request)
		testkit.Check(t, err)
		_ = response.Body.Close()
		testkit.Equal(t, "the answer to a webhook", response.StatusCode, http.StatusOK)
	}
	var rows []struct{ User, Text string }
	testkit.Check(t, json.Unmarshal([]byte(eval[string](p, `fetch("/messages").then((response) => response.text())`)), &rows))
	var copied []string
	for _, row := range rows {
		copied = append(copied, row.User+": "+row.Text)
	}
	testkit.Equal(t, "the copy", copied, want)
}
