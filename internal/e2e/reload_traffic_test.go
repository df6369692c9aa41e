package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// configMap is a directory that is updated as the kubelet does it: each file is a
// link through ..data, which is itself a link that a rename replaces.
type configMap struct {
	t     *testing.T
	dir   string
	files map[string]string
}

func newConfigMap(t *testing.T, files map[string]string) *configMap {
	m := &configMap{t, t.TempDir(), files}
	for name := range files {
		testkit.Check(t, os.Symlink("..data/"+name, m.path(name)))
	}
	m.update()
	return m
}

func (m *configMap) path(name string) string { return filepath.Join(m.dir, name) }

// update takes names, each followed by its new content.
func (m *configMap) update(changes ...string) {
	for change := range slices.Chunk(changes, 2) {
		m.files[change[0]] = change[1]
	}
	former, _ := os.Readlink(m.path("..data"))
	next, err := os.MkdirTemp(m.dir, "..version")
	testkit.Check(m.t, err)
	for name, content := range m.files {
		testkit.Check(m.t, os.WriteFile(filepath.Join(next, name), []byte(content), 0o600))
	}
	testkit.Check(m.t, os.Symlink(next, m.path("..next")))
	testkit.Check(m.t, os.Rename(m.path("..next"), m.path("..data")))
	testkit.Check(m.t, os.RemoveAll(former))
}

// keepPublishing has a client on each node publish rising numbers to some rooms, which a member on each
// node reads. check stops that, and fails the test unless every member got every message once, and nothing else.
// In the first room, they must also be in order.
func keepPublishing(t *testing.T, nodes []*Node, rooms ...string) (check func()) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	var members, senders []*Client
	for i, n := range nodes {
		members, senders = append(members, n.Connect("member")), append(senders, n.Connect(fmt.Sprint("sender", i)))
		for _, room := range rooms {
			members[i].Join(room)
		}
	}
	sent := make([]int, len(nodes))
	for i, sender := range senders {
		running.Go(func() {
			for ; flow.Sleep(ctx, 10*time.Millisecond); sent[i]++ {
				for _, room := range rooms {
					request := fmt.Appendf(nil, `{"op":"publish","room":%q,"data":%d,"volatile":%t}`, room, sent[i], room != rooms[0] && sent[i]%4 == 0)
					if err := sender.Conn.Write(context.Background(), websocket.MessageText, request); err != nil {
						t.Errorf("a sender was cut off: %v", err)
						return
					}
				}
			}
		})
	}
	return func() {
		t.Helper()
		stop()
		running.Wait()
		total := 0
		for i, sender := range senders {
			sender.ExpectNothing()
			total += sent[i] * len(rooms)
		}
		for _, member := range members {
			seen, inOrder := map[string]bool{}, map[string]int{}
			for range total {
				m := member.Expect("message")
				name := fmt.Sprint(m.Room, m.User, ":", string(m.Data))
				if seen[name] || m.Room == rooms[0] && string(m.Data) != fmt.Sprint(inOrder[m.User]) {
					t.Fatalf("%v came twice, or out of order", m)
				}
				if seen[name] = true; m.Room == rooms[0] {
					inOrder[m.User]++
				}
			}
			member.ExpectNothing()
		}
	}
}

func TestReloadsUnderTrafficCloseNothingAndLoseNothing(t *testing.T) {
	t.Parallel()
	const newJWTSecret, newHookSecret = "another-secret-for-tests, of 32 bytes or more", "whsec_YW5vdGhlciBrZXkgdGhhdCBzaWducyBob29rcw=="
	var backendsSecret atomic.Value
	var signatures atomic.Int64
	backendsSecret.Store(hookSecret)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verifier, _ := standardwebhooks.NewWebhook(backendsSecret.Load().(string))
		if body, err := io.ReadAll(r.Body); err == nil && verifier.Verify(body, r.Header) != nil {
			t.Errorf("the backend cannot verify %s", body)
		} else if strings.Contains(string(body), "prober") {
			signatures.Store(int64(len(strings.Fields(r.Header.Get("webhook-signature")))))
		}
		_, _ = io.WriteString(w, allow)
	}))
	t.Cleanup(backend.Close)

	rules := func(read string, size int) string {
		return fmt.Sprintf("[[rooms]]\nmatch = \"hooked*\"\npublish-hook = true\n[[rooms]]\nmatch = \"kept\"\nhistory-size = %d\n[[rooms]]\nmatch = \"chat\"\nread = %q\n", size, read)
	}
	files := newConfigMap(t, map[string]string{"toml": rules("users", 5), "jwt": JWTSecret, "jwt-extra": "", "hook": hookSecret, "hook-extra": ""})
	nats := NewNATS(t).Start()
	var nodes []*Node
	for range 2 {
		n := New(t, "--nats-url", nats.URL(), "--client-rate", "0", "--config", files.path("toml"), "--auth-hook-url", backend.URL,
			"--jwt-secret-file", files.path("jwt"), "--jwt-extra-secret-file", files.path("jwt-extra"),
			"--hook-secret-file", files.path("hook"), "--hook-extra-secret-file", files.path("hook-extra"))
		n.Env, nodes = []string{"GATEWAY_JWT_SECRET="}, append(nodes, n)
		n.Launch()
	}
	AwaitCluster(nodes...)
	a, b := nodes[0], nodes[1]
	change := func(changes ...string) {
		t.Helper()
		files.update(changes...)
		a.Reload()
		b.Reload()
	}
	guest, prober := b.Connect("guest", Fields{"read": nil}), a.Connect("prober")
	check := keepPublishing(t, nodes, "hooked", "chat")

	t.Log("a rule is tightened, and loosened")
	guest.Join("chat")
	change("toml", rules("granted", 5))
	left := guest.Await("left")
	testkit.Equal(t, "the push", left.Room+" "+left.Reason, "chat forbidden")
	guest.Rest()
	guest.Refused("forbidden", "join", Fields{"room": "chat"})
	guest.ExpectNothing()
	change("toml", rules("users", 5))
	guest.Join("chat")
	guest.Await("message")

	t.Log("retention is raised, and lowered")
	for i := range 10 {
		if a.Publish("kept", fmt.Sprint(i)); i == 4 {
			change("toml", rules("users", 8))
		}
	}
	testkit.Equal(t, "messages", len(storedData(b, "kept")), 8)
	change("toml", rules("users", 2))
	testkit.Equal(t, "messages", strings.Join(storedData(b, "kept"), " "), "8 9")

	t.Log("a file is half written")
	whole := rules("users", 2)
	for cause, half := range map[string]string{"line 9": whole[:len(whole)-4], "is empty": ""} {
		testkit.Check(t, os.WriteFile(files.path("toml"), []byte(half), 0o600))
		testkit.Equal(t, "applied", b.TryReload(), false)
		b.AwaitLog(cause)
	}
	guest.Join("chat")

	t.Log("both secrets are rotated")
	oldToken, newToken := Fields{"token": Token("ada")}, Fields{"token": sign(t, jwt.SigningMethodHS256, []byte(newJWTSecret), "")}
	expectRefusedHello(t, a, newToken, 4401, "signature")
	change("jwt-extra", "\ufeff"+strings.Repeat("x", 32)+"\r\n\r\n "+newJWTSecret+"\r\n", "hook-extra", newHookSecret+"\n")
	a.Dial().OK("hello", oldToken)
	a.Dial().OK("hello", newToken)
	backendsSecret.Store(newHookSecret)
	prober.Publish("hooked:probe", 1)
	testkit.Equal(t, "signatures", signatures.Load(), 2)
	change("jwt", newJWTSecret, "jwt-extra", "", "hook", newHookSecret, "hook-extra", "")
	expectRefusedHello(t, b, oldToken, 4401, "signature")
	b.Dial().OK("hello", newToken)
	prober.Publish("hooked:probe", 2)
	testkit.Equal(t, "signatures", signatures.Load(), 1)

	check()
	for _, n := range nodes {
		if log := n.Log(); strings.Contains(log, newJWTSecret) || strings.Contains(log, newHookSecret) {
			t.Error("a secret is in the log")
		}
	}
}

// storedData returns the data of a room's messages.
func storedData(n *Node, room string) (data []string) {
	var page struct {
		Messages []struct{ Data json.RawMessage }
	}
	n.API(http.MethodGet, "/rooms/"+room+"/messages", "", &page)
	for _, m := range page.Messages {
		data = append(data, string(m.Data))
	}
	return data
}

func TestMembersLoseNothingWhileHistoryIsTurnedOffAndOn(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, start func(args ...string) []*Node) {
		rules := func(swapped bool) string {
			return fmt.Sprintf("[[rooms]]\nmatch = \"stored\"\nhistory = %t\n[[rooms]]\nmatch = \"live\"\nhistory = %t\n", !swapped, swapped)
		}
		path := File(t, "c.toml", rules(false))
		nodes := start("--config", path, "--client-rate", "0")
		last := nodes[len(nodes)-1]
		check := keepPublishing(t, nodes, "steady", "stored", "live")
		for _, swapped := range []bool{true, false, true} {
			testkit.Check(t, os.WriteFile(path, []byte(rules(swapped)), 0o600))
			for _, n := range nodes {
				n.Reload()
			}
			c := last.Connect("newcomer")
			testkit.Equal(t, "a cursor in stored", c.Join("stored", Fields{"last": 1}).Cursor != "", !swapped)
			testkit.Equal(t, "a cursor in live", c.Join("live").Cursor != "", swapped)
			c.Close()
		}
		check()

		member := last.Connect("member")
		member.Join("live")
		member.Join("stored")
		cursor := nodes[0].Publish("live", "1")
		testkit.Equal(t, "the push's cursor", member.ExpectData("1").Cursor, cursor)
		testkit.Equal(t, "the cursors without history", nodes[0].Publish("stored", "2")+member.ExpectData("2").Cursor, "")
		nodes[0].Publish("live", "3")
		back := last.Connect("back")
		testkit.Equal(t, "recovered", *back.Join("live", Fields{"since": cursor}).Recovered, true)
		back.ExpectData("3")
	}
	t.Run("alone", func(t *testing.T) { run(t, func(args ...string) []*Node { return []*Node{Start(t, args...)} }) })
	t.Run("on one NATS", func(t *testing.T) {
		run(t, func(args ...string) []*Node { return StartOn(t, NewNATS(t).Start(), 2, args...) })
	})
	t.Run("in a cluster", func(t *testing.T) {
		testkit.Long(t)
		run(t, func(args ...string) []*Node { return StartCluster(t, args...).Nodes })
	})
}
