// Package e2e tests the real binary from outside, with real sockets and NATS
// servers, and with a WebSocket library that the gateway does not use.
package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/poller"
)

func TestMain(m *testing.M) {
	// Most tests wait for a timer or a peer, so more can run than there are cores. -parallel still wins.
	_ = flag.Set("test.parallel", "7")
	testkit.Main(m)
}

// eachModel runs a test for every I/O model. It is given the flag that selects it.
func eachModel(t *testing.T, test func(t *testing.T, modelFlag string)) {
	t.Parallel()
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		t.Parallel()
		test(t, "--io-model="+string(model))
	})
}

// rules returns the flag for a configuration file.
func rules(t *testing.T, toml string) string { return "--config=" + File(t, "rules.toml", toml) }

// liveRooms keeps no history in the rooms whose names start with "live".
const liveRooms = "[[rooms]]\nmatch = 'live*'\nhistory = false\n"

// numbers returns first to last, as JSON.
func numbers(first, last int) (texts []string) {
	for i := first; i <= last; i++ {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

// padded returns JSON strings of about a size that start with first to last.
func padded(first, last, size int) []string {
	texts := numbers(first, last)
	for i := range texts {
		texts[i] = `"` + texts[i] + strings.Repeat(".", size) + `"`
	}
	return texts
}

// publishAll pipelines messages, and returns their cursors.
func publishAll(t *testing.T, c *Client, room string, data ...string) (cursors []string) {
	t.Helper()
	var ids []int64
	for _, text := range data {
		ids = append(ids, c.Send("publish", Fields{"room": room, "data": json.RawMessage(text)}))
	}
	for _, id := range ids {
		reply := c.Reply(id)
		if cursors = append(cursors, reply.Cursor); reply.Op != "ok" {
			t.Fatalf("publishing: %v", reply)
		}
	}
	return cursors
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from: %.2000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q should not be in: %.2000s", part, text)
		}
	}
}

// resume joins from a cursor, and requires some answer to whether that worked.
func resume(t *testing.T, c *Client, room, since string, recovered bool) Frame {
	t.Helper()
	reply := c.Join(room, Fields{"since": since})
	if reply.Recovered == nil || *reply.Recovered != recovered || recovered && reply.Cursor != since {
		t.Fatalf("resuming from %q: got %v, want recovered to be %v", since, reply, recovered)
	}
	return reply
}

// rawMember joins a room on a connection that reads only when it is told to.
func rawMember(t *testing.T, n *Node, user, room string, headers ...string) *testkit.RawClient {
	t.Helper()
	c := testkit.DialWebSocket(t, n.Address, "/ws", headers...)
	c.Send(testkit.Text(`{"op":"hello","token":"`+Token(user)+`"}`), testkit.Text(`{"op":"join","id":1,"room":"`+room+`"}`))
	contains(t, string(c.Read().Payload), `"op":"ok"`)
	return c
}
