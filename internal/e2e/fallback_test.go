package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func publishFrame(room, data string) string {
	return TextFrames(fmt.Sprintf(`{"op":"publish","room":%q,"data":%s}`, room, data))
}

func TestABatchActsOnlyForTheStreamWhoseKeyItHas(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, "--log-level=debug")
	home, other := nodes[0], nodes[1]
	ada, bob := home.ConnectDuplex("ada"), home.ConnectDuplex("bob", Fields{"write": nil})
	ada.Join("r")
	var listed any
	home.API(http.MethodGet, "/connections", "", &listed)
	for _, via := range nodes {
		ada.Via, bob.Via = via, via
		// The first half of a key says only which node has the stream.
		guessed := ada.Key[:len(ada.Key)/2] + bob.Key[len(bob.Key)/2:]
		equal(t, "a guessed key", via.PostBatch(guessed, ada.Batches, publishFrame("r", "0")), http.StatusGone)
		equal(t, "a connection's id", via.PostBatch(ada.Hello.Conn, ada.Batches, publishFrame("r", "0")), http.StatusBadRequest)
		equal(t, "a key of no node", via.PostBatch(strings.Repeat("0", len(ada.Key)), 0, publishFrame("r", "0")), http.StatusServiceUnavailable)
		equal(t, "a batch out of turn", via.PostBatch(ada.Key, ada.Batches+1, publishFrame("r", "0")), http.StatusConflict)
		bob.Refused("forbidden", "publish", Fields{"room": "r", "data": 0})

		ada.SendFrames(publishFrame("r", "1") + publishFrame("r", "2"))
		for _, again := range nodes {
			equal(t, "a repeat", again.PostBatch(ada.Key, ada.Batches-1, publishFrame("r", "0")), http.StatusNoContent)
		}
		inChunks := io.MultiReader(strings.NewReader(fmt.Sprintf("%s %d\n%s", ada.Key, ada.Batches, publishFrame("r", "3"))))
		equal(t, "a batch without a length", via.Events(http.MethodPost, "", inChunks).Status, http.StatusNoContent)
		ada.Batches++
		equal(t, "the sender", ada.ExpectData("1", "2", "3").User, "ada")
		ada.ExpectNothing()
		bob.ExpectNothing()
	}
	lacks(t, fmt.Sprint(listed)+home.Log()+other.Log(), ada.Key[len(ada.Key)/2:])

	ada.SendFrames(publishFrame("r", "4") + "c0\n")
	ada.ExpectClose(1000)
	equal(t, "a stream that has ended", other.PostBatch(ada.Key, ada.Batches, ""), http.StatusGone)
	listen(other, "cy", "room=r&last=7").ExpectData("1", "2", "3", "1", "2", "3", "4")
	home.Kill()
	equal(t, "a stream whose node is dead", other.PostBatch(bob.Key, bob.Batches, ""), http.StatusServiceUnavailable)
}

func TestADuplexStreamHasAWebSocketsLimits(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	hook := startBackend(t, func(w http.ResponseWriter, r *http.Request, _ call) {
		select {
		case <-release:
			fmt.Fprint(w, `{"allow":true}`)
		case <-r.Context().Done():
		}
	})
	n := Start(t, rules(t, askBackend), "--auth-hook-url", hook, "--hook-secret", hookSecret, "--client-rate=10")
	for frames, code := range map[string]websocket.StatusCode{
		"x1\na": 1002, "t9\nshort": 1002, "t1\n\xff": 1002, "b1\na": 1002,
		TextFrames(strings.Repeat(" ", 70_000)): 1009, TextFrames(strings.Repeat(" ", 200_000)): 1009,
	} {
		s := n.ConnectDuplex("ada")
		s.SendFrames(frames)
		s.ExpectClose(code)
	}
	s := n.Duplex()
	s.Refused("unauthorized", "join", Fields{"room": "r"})

	s = n.Duplex()
	s.OK("hello", Fields{"token": Token("ada"), "binary": true})
	s.Join("r")
	const bytes = `{"op":"publish","room":"r"}` + "\n\x00\xff\n"
	s.SendFrames(fmt.Sprintf("b%d\n%s", len(bytes), bytes))
	contains(t, s.ExpectData(`"AP8K"`).Text, `"encoding":"base64"`)
	large := TextFrames(`{"op":"ping"}` + strings.Repeat(" ", 40_000))
	equal(t, "a batch that is too large", n.PostBatch(s.Key, s.Batches, large+large), http.StatusRequestEntityTooLarge)
	s.SendFrames(strings.Repeat(TextFrames(`{"op":"publish","room":"other","data":1,"volatile":true}`), 100))
	equal(t, "a flood", s.Await("error").Code, "rate_limited")

	// While a request waits, only so much may wait behind it.
	s = n.ConnectDuplex("bob", noGrants)
	joining := s.Send("join", Fields{"room": "r"})
	s.SendFrames(large)
	s.SendFrames(large)
	equal(t, "a batch for a stream that is busy", n.PostBatch(s.Key, s.Batches, large), http.StatusTooManyRequests)
	close(release)
	s.Reply(joining)
	s.ExpectNothing()
}

func TestADuplexStreamMustAnswerPings(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	n := Start(t, "--heartbeat=1s", "--history-size=0")
	alive, silent := n.ConnectDuplex("ada"), n.ConnectDuplex("bob")
	for deadline := time.Now().Add(testkit.Patience); n.Metric(`roomcast_limits_total{cause="ping_timeout"}`) == 0 && time.Now().Before(deadline); {
		alive.Await("ping")
		alive.SendFrames("")
	}
	silent.ExpectClose(4003)
	alive.OK("ping", nil)
}

// checkStreamsBeside is for a cluster in the middle of an upgrade.
func checkStreamsBeside(t *testing.T, old, today *Node) {
	const room = "streamed"
	member, duplex := old.Connect("socket"), today.ConnectDuplex("streamer")
	member.Join(room)
	cursor := member.Publish(room, 1)
	duplex.Publish(room, 2)
	member.ExpectData("1", "2")
	s := listen(today, "streamer", "room="+room, "Last-Event-ID", cursor)
	old.Publish(room, "3")
	s.ExpectData("2", "3")

	// The first release has neither streams nor batches, and says so in a way that clients try again after.
	equal(t, "a stream", old.Events(http.MethodGet, "duplex", nil).Status, http.StatusNotFound)
	if status := old.PostBatch(duplex.Key, duplex.Batches, ""); status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
		t.Fatalf("a batch got %d", status)
	}
	contains(t, mixedPair{from: old}.ask(t, http.MethodDelete, "/users/streamer/connections", ""), `"connections":2`)
	s.ExpectClose(4410)
	duplex.ExpectClose(4410)
	member.Close()
}

// The script checks what its clients get. This kills the node that has most of them.
func TestTheFallbackLosesNothingBehindNginxWhileANodeIsKilled(t *testing.T) {
	t.Parallel()
	node := testkit.NeedProgram(t, "node")
	nodes := StartOn(t, NewNATS(t).Start(), 3, "--dev", "--client-rate=0", "--history-size=10000")
	front := startEditedNginx(t, map[string]string{
		" ssl http2;": ";", "least_conn;": "", "location / {": "location / { if ($http_upgrade) { return 403; }",
	}, nodes...)
	ctx, cancel := context.WithTimeout(t.Context(), 3*testkit.Patience)
	defer cancel()
	script := exec.CommandContext(ctx, node, "testdata/fallback.mjs", front.URL())
	script.Env, script.Stderr = append(os.Environ(), "NODE_OPTIONS="+webSocketOption()), t.Output()
	output, err := script.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, script.Start())
	lines := bufio.NewScanner(output)
	lines.Scan()
	equal(t, "the script's first line", lines.Text(), "under way")

	victim := nodes[0]
	for _, n := range nodes {
		if n.Metric(`roomcast_stream_batches_total{result="accepted"}`) == 0 {
			t.Errorf("nginx gave %s no batch", n.Name)
		}
		if n.Metric("roomcast_connections") > victim.Metric("roomcast_connections") {
			victim = n
		}
	}
	victim.Kill()
	lines.Scan()
	testkit.Check(t, script.Wait())
	t.Log(lines.Text())
}
