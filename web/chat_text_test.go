package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const pending = `.own:not([data-status="sent"]) .payload`

// loseAnswers makes the page deaf on its present socket from its next stored publish on.
func (p *tab) loseAnswers() {
	p.t.Helper()
	p.run(`const { send } = WebSocket.prototype;
		WebSocket.prototype.send = function (frame) {
			if (frame.includes('"text"')) {
				this.onmessage = null;
				WebSocket.prototype.send = send;
			}
			send.call(this, frame);
		}`)
}

func TestChatFindsOutWhatWasSentAfterALongOutage(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	p := openChat(t, node.URL(), "ada")
	p.expectInConsole(socketFailed)
	p.mentions("#beginning", "No messages yet")
	p.loseAnswers()
	p.say("stored")
	testkit.Eventually(t, "the message to be stored", func() bool { return len(storedTexts(node, "lobby")) == 1 })
	p.run(`const { send } = WebSocket.prototype;
		WebSocket.prototype.send = () => {};
		draft.value = "lost";
		composer.requestSubmit();
		await null;
		WebSocket.prototype.send = send`)
	node.Kill()
	p.mentions("#link-state", "Reconnecting")
	p.run(`const { now } = Date; Date.now = () => now() + 3 * 60_000; dispatchEvent(new Event("online"))`)
	p.shows(`[data-status="checking"] .payload`, "stored", "lost")
	p.shows(".retry")

	node.Start()
	p.shows(`[data-status="failed"] [role="alert"]`, "Not sent.")
	p.shows(`[data-status="sent"] .payload`, "stored")
	p.click(".retry")
	p.shows(`[data-status="sent"] .payload`, "stored", "lost")
	p.shows(pending)
	p.hasFocusOn("#draft")
	if stored := storedTexts(node, "lobby"); !slices.Equal(stored, []string{"stored", "lost"}) {
		t.Errorf("stored %q, want each once", stored)
	}
}

func TestChatHoldsNoOwnMessageBackAfterAGap(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev", "--history-size=5")
	link := gatewaytest.StartProxy(t, node.Address)
	p := openChat(t, "http://"+link.Address, "ada")
	p.expectInConsole(socketFailed)
	p.mentions("#beginning", "No messages yet")
	p.loseAnswers()
	p.say("mine")
	testkit.Eventually(t, "the message to be stored", func() bool { return len(storedTexts(node, "lobby")) == 1 })
	link.Cut()
	node.API(http.MethodDelete, "/rooms/lobby/messages", "", nil)
	publishNumbers(node, "lobby", 1, 20)
	link.Mend()
	p.shows(messages, numbers(16, 20)...)
}

func TestChatKeepsWhatTheUserWrote(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--dev")
	link := gatewaytest.StartProxy(t, node.Address)
	p := openChat(t, "http://"+link.Address, "ada")
	p.expectInConsole(socketFailed)
	p.write("#draft", "for the lobby")
	p.enter("design")
	p.write("#draft", "for design")
	p.reload()
	p.hasDraft("for design")
	p.click(labelled("Leave design"))
	p.answer("You have 1 draft", refuse)
	p.hasDraft("for design")
	p.click(labelled("Leave design"))
	p.answer("You have 1 draft", agree)
	p.hasDraft("for the lobby")

	longest := strings.Repeat("😀 word ", 571) + "end"
	p.submit("#draft", longest+"!?")
	p.mentions("#draft-problem", "2 characters too long")
	p.hasDraft(longest + "!?")
	p.submit("#draft", longest)
	p.shows(`[data-status="sent"] .payload`, longest)
	const clipped = `[...document.querySelectorAll(".payload")].some((text) => text.scrollHeight > text.clientHeight)`
	p.await(clipped)
	p.click(".unfold")
	p.await("!" + clipped)
	p.click("#latest")

	link.Cut()
	p.mentions("#link-state", "Reconnecting")
	p.say("waiting")
	p.click("#sign-out")
	p.answer("1 message of yours may not have been sent", refuse)
	link.Mend()
	p.shows(`[data-status="sent"] .payload`, longest, "waiting")
}

func TestChatKeepsEachUsersSessionApart(t *testing.T) {
	needBrowser(t)
	node := gatewaytest.Start(t, "--chat-page")
	link := gatewaytest.StartProxy(t, node.Address)
	p := openChat(t, "http://"+link.Address, gatewaytest.Token("ada"))
	p.expectInConsole(socketFailed)
	p.enter("private")
	p.mentions("#beginning", "No messages yet")
	link.Cut()
	p.mentions("#link-state", "Reconnecting")
	p.say("waiting")
	p.write("#draft", "half a thought")
	node.API(http.MethodPut, "/users/ada/ban", `{}`, nil)
	link.Mend()
	p.mentions("#sign-in-error", "1 message of yours may not have been sent. You have 1 draft.")
	p.await(`credential.value === "" && location.hash === ""`)
	node.API(http.MethodDelete, "/users/ada/ban", "", nil)

	p.submit("#credential", gatewaytest.Token("bob"))
	p.shows(roomNames, "lobby")
	p.hasDraft("")
	p.click("#sign-out")

	p.submit("#credential", gatewaytest.Token("ada", gatewaytest.Fields{"exp": time.Now().Add(2 * time.Second).Unix()}))
	p.mentions("#sign-in-error", "expired")
	p.submit("#credential", gatewaytest.Token("ada"))
	p.shows(roomNames, "lobby", "private")
	p.hasDraft("half a thought")
	p.click(".retry")
	p.shows(`[data-status="sent"] .payload`, "waiting")
}
