package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/poller"
)

// reloadable is a node with a configuration file.
type reloadable struct {
	*Node
	t    *testing.T
	path string
}

func newReloadable(t *testing.T, toml string, args ...string) reloadable {
	path := File(t, "roomcast.toml", toml)
	return reloadable{New(t, append(args, "--config", path)...), t, path}
}

func startReloadable(t *testing.T, toml string, args ...string) reloadable {
	n := newReloadable(t, toml, args...)
	n.Start()
	return n
}

func (n reloadable) write(toml string) { testkit.Check(n.t, os.WriteFile(n.path, []byte(toml), 0o600)) }

func (n reloadable) change(toml string) {
	n.t.Helper()
	n.write(toml)
	n.Reload()
}

func roomRule(match string, keys ...string) string {
	return fmt.Sprintf("\n[[rooms]]\nmatch = %q\n%s\n", match, strings.Join(keys, "\n"))
}

func TestAReloadEndsWhatMembersMayNoLongerDo(t *testing.T) {
	t.Parallel()
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		n := startReloadable(t, roomRule("*", `read = "anyone"`, `write = "anyone"`), "--io-model", string(model), "--history-size", "0")
		anonymous, user, granted, added := n.Dial(), n.Connect("user", noGrants), n.Connect("granted"), n.Connect("added", noGrants)
		anonymous.OK("hello", nil)
		n.API(http.MethodPut, "/rooms/closed/members/added", "", nil)
		added.Expect("joined")
		for _, c := range []*Client{anonymous, user, granted} {
			c.Join("closed")
			c.Join("hall", Fields{"presence": c == granted})
		}
		user.Publish("hall", 1)
		anonymous.ExpectData("1")
		user.ExpectData("1")
		granted.Rest()

		n.change(roomRule("hall", `read = "users"`, "presence = false"))
		testkit.Equal(t, "the user's", user.Expect("left").Text, `{"op":"left","room":"closed","reason":"forbidden"}`)
		testkit.Equal(t, "the anonymous one's", anonymous.Expect("left").Room+" "+anonymous.Expect("left").Room, "closed hall")
		user.Refused("forbidden", "publish", Fields{"room": "hall", "data": 2})
		granted.Refused("forbidden", "presence", Fields{"room": "hall"})
		expectRefusedHello(t, n.Node, nil, 4401, "no room here is open")
		added.Join("hall") // of which granted is no longer told
		n.Publish("closed", "3")
		granted.ExpectData("3")
		added.ExpectData("3")
		for _, c := range []*Client{anonymous, user, granted, added} {
			c.ExpectNothing()
		}

		n.change(roomRule("hall", `read = "users"`))
		granted.Join("hall", Fields{"presence": true})
		user.OK("leave", Fields{"room": "hall"})
		testkit.Equal(t, "who left", granted.Expect("offline").User, "user")
	})
}

func opensAdminAPI(t *testing.T, n *Node, key string) bool {
	request, err := http.NewRequest(http.MethodGet, n.AdminURL()+"/api/v1/nodes", nil)
	testkit.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := n.HTTP.Do(request)
	testkit.Check(t, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func TestAReloadAppliesKeysOriginsAndTheLogLevelAndNamesTheRest(t *testing.T) {
	t.Parallel()
	keys := File(t, "admin.key", "the-first-admin-key\n")
	n := startReloadable(t, `allowed-origins = ["https://old.example"]`, "--history-size", "0", "--admin-key-file", keys)
	connects := func(origin string) bool {
		conn, err := n.TryDial(t.Context(), websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		return err == nil && conn.CloseNow() == nil
	}
	opens := func(key string) bool { return opensAdminAPI(t, n.Node, key) }
	state := func() string {
		return fmt.Sprint(connects("https://old.example"), connects("https://new.example"), opens("the-first-admin-key"), opens("the-second-admin-key"))
	}
	const stamp = "roomcast_config_last_reload_timestamp_seconds"
	started := n.Metric(stamp)

	next := "allowed-origins = [\"https://new.example\"]\njwt-issuer = \"us\"\nlog-level = \"warn\"\nclient-rate = 1\ndev = true\n"
	testkit.Check(t, os.WriteFile(keys, []byte("the-second-admin-key\n"), 0o600))
	n.write(next + `jwt-extra-secret = ["too-short"]`)
	testkit.Equal(t, "applied", n.TryReload(), false)
	n.AwaitLog(`key \"jwt-extra-secret\": item 1`)
	testkit.Equal(t, "after an invalid file", state(), "true false true false")
	if at := n.Metric(stamp); at <= started || at > float64(time.Now().Unix()+1) || strings.Contains(n.Log(), "too-short") {
		t.Errorf("the reload was at %v and the start at %v, or a secret is in the log", at, started)
	}

	n.change(next)
	testkit.Equal(t, "after a valid one", state(), "false true false true")
	expectRefusedHello(t, n.Node, Fields{"token": Token("ada")}, 4401, "iss")
	n.AwaitLog("settings=client-rate,dev\n")
	testkit.Equal(t, "awaiting a restart", n.Metric("roomcast_config_settings_awaiting_restart"), 2)
	c := n.Connect("ada", noGrants, Fields{"iss": "us"})
	for range 5 {
		c.Refused("forbidden", "join", Fields{"room": "r"}) // neither open to all, nor limited to one a second
	}
	n.Publish("unlogged", "1")

	n.change("# nothing")
	n.AwaitLog("reloaded the configuration")
	testkit.Equal(t, "awaiting a restart", n.Metric("roomcast_config_settings_awaiting_restart"), 0)
	testkit.Equal(t, "a line at info in the log", strings.Contains(n.Log(), "unlogged"), false)
	testkit.Equal(t, "refused", n.Metric(`roomcast_config_reloads_total{result="refused"}`), 1)
}

func TestAReloadGivesAndTakesEditsSlotsAndThePublishHook(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startReloadable(t, "# none", "--hook-secret", hookSecret, "--auth-hook-url", hook.url)
	ada := n.Connect("ada")
	ada.Join("r")
	edit, slot := Fields{"room": "r", "target": ada.Publish("r", 1), "data": 2}, Fields{"room": "r", "slot": "ada", "data": 3}
	n.change(roomRule("r", "edit = true", `slots = "own"`, `state-ttl = "1s"`))
	ada.OK("edit", edit)
	ada.OK("publish", slot)
	testkit.Eventually(t, "the slot to expire", func() bool {
		var state struct{ Items []any }
		n.API(http.MethodGet, "/rooms/r/state", "", &state)
		return len(state.Items) == 0
	})

	n.change(roomRule("r", `slots = "own"`, "publish-hook = true"))
	ada.Refused("forbidden", "edit", edit)
	hooked := ada.Send("publish", slot)
	open := hook.next("r")
	n.change("# none")
	unhooked := ada.Send("publish", Fields{"room": "r", "data": 4})
	open.reply(allow)
	testkit.Equal(t, "the replies", ada.Reply(hooked).Code+" "+ada.Reply(unhooked).Op, "forbidden ok")
	ada.Refused("forbidden", "publish", slot)
}

func TestAReloadShowsAndHidesStatuses(t *testing.T) {
	t.Parallel()
	n := startReloadable(t, "# none", "--history-size", "0")
	ada, bob := n.Connect("ada"), n.Connect("bob")
	ada.Join("r")
	ada.OK("status", Fields{"status": "away"})
	bob.Join("r", Fields{"presence": true})
	bob.Rest()
	for _, shown := range []bool{true, false} {
		n.change(roomRule("r", fmt.Sprint("status = ", shown)))
		testkit.Equal(t, "in the push", strings.Contains(bob.Expect("status").Text, "away"), shown)
		testkit.Equal(t, "in the list", strings.Contains(bob.OK("presence", Fields{"room": "r"}).Text, "away"), shown)
	}
}

func TestAReloadAddsChangesAndRemovesAnIdentityProvider(t *testing.T) {
	t.Parallel()
	provider := func() (toml string, hello Fields) {
		public, private, err := ed25519.GenerateKey(nil)
		testkit.Check(t, err)
		keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public))
		}))
		t.Cleanup(keys.Close)
		return fmt.Sprintf("jwt-audience = \"*\"\njwks-url = %q", keys.URL), Fields{"token": sign(t, jwt.SigningMethodEdDSA, private, "")}
	}
	n := startReloadable(t, "", "--history-size", "0")
	first, firstHello := provider()
	second, secondHello := provider()
	n.change(first)
	n.Dial().OK("hello", firstHello)
	n.change(second)
	expectRefusedHello(t, n.Node, firstHello, 4401, "not signed by")
	n.Dial().OK("hello", secondHello)
	n.change("")
	expectRefusedHello(t, n.Node, secondHello, 4401, "no key for EdDSA")
}

func TestAReloadAddsChangesAndRemovesTheAuthHook(t *testing.T) {
	t.Parallel()
	var denied atomic.Value
	hook := func(name string) string {
		return fmt.Sprintf("auth-hook-url = %q", startBackend(t, func(w http.ResponseWriter, _ *http.Request, c call) {
			if c.User == "unanswered by "+name {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = fmt.Fprintf(w, `{"allow":%t}`, c.User != "denied by "+name && c.User != denied.Load())
		}))
	}
	n := startReloadable(t, roomRule("r", `read = "users"`), "--history-size", "0", "--hook-secret", hookSecret)
	members := map[string]*Client{}
	for _, user := range []string{"ada", "denied by first", "unanswered by first", "denied by second", "unanswered by second"} {
		members[user] = n.Connect(user, noGrants)
		members[user].Join("r")
	}
	expectLeft := func(calls float64, users ...string) {
		t.Helper()
		n.AwaitMetric("roomcast_auth_hook_calls_total", calls)
		for _, user := range users {
			members[user].Expect("left")
		}
		for _, c := range members {
			c.ExpectNothing()
		}
	}
	asks := roomRule("r", `read = "backend"`)
	n.write(asks)
	testkit.Equal(t, "applied without an address", n.TryReload(), false)
	n.change(hook("first") + asks)
	expectLeft(5, "denied by first", "unanswered by first")

	denied.Store("ada")
	n.Reload()
	expectLeft(5) // the same hook is not asked about its members again
	n.Connect("ada", noGrants).Refused("forbidden", "join", Fields{"room": "r"})
	denied.Store("")

	n.change(hook("second") + asks)
	expectLeft(9, "denied by second")
	n.change(roomRule("r", `read = "users"`))
	members["denied by second"].Join("r")
	expectLeft(9)
}

func TestARequestThatWaitsForAHookObeysTheNewRules(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startReloadable(t, roomRule("*", `read = "backend"`, `write = "users"`, "publish-hook = true"),
		"--history-size", "0", "--hook-secret", hookSecret, "--auth-hook-url", hook.url)
	reader, writer := n.Connect("reader", noGrants), n.Connect("writer", noGrants)
	join, publish := reader.Send("join", Fields{"room": "a"}), writer.Send("publish", Fields{"room": "b", "data": 1})
	first, second := hook.next("a"), hook.next("b")
	n.change("# closed")
	first.reply(allow)
	second.reply(allow)
	hook.next("a").reply(allow) // an answer from before a reload does not count
	testkit.Equal(t, "the replies", reader.Reply(join).Code+" "+writer.Reply(publish).Code, "forbidden forbidden")
}

func TestAnEditThatWaitsForAHookObeysTheNewRules(t *testing.T) {
	t.Parallel()
	hook := startManualHook(t)
	n := startReloadable(t, roomRule("*", "edit = true", "publish-hook = true"), "--hook-secret", hookSecret, "--auth-hook-url", hook.url)
	ada := n.Connect("ada")
	_, published := hook.ask(ada, "publish", Fields{"room": "r", "data": 1}, allow)
	edit := ada.Send("edit", Fields{"room": "r", "target": published.Cursor, "data": 2})
	asked := hook.next("r")
	n.change(roomRule("*", "publish-hook = true"))
	asked.reply(allow)
	contains(t, ada.Reply(edit).Text, "forbidden", "edit = true")
	expectCurrent(t, n.Node, "r", "1")
}

func TestWaitingWebhooksGoToAChangedAddress(t *testing.T) {
	t.Parallel()
	failed, delivered := make(chan call, 100), make(chan call, 100)
	address := func(calls chan call, status int) string {
		return fmt.Sprintf("webhook-url = %q", startBackend(t, func(w http.ResponseWriter, _ *http.Request, c call) {
			calls <- c
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "{}")
		}))
	}
	n := startReloadable(t, address(failed, 500), "--hook-secret", hookSecret, "--webhook-events", "message.published")
	n.Connect("ada").Publish("r", 1)
	first := testkit.Receive(t, "an attempt", failed)
	n.change(address(delivered, 200))
	testkit.Equal(t, "the webhook", testkit.Receive(t, "the webhook", delivered).ID, first.ID)
	n.change("# none")
	n.AwaitLog("settings=webhook-url\n")
}

func TestTheStreamsFollowAReloadedTTL(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	nats := NewNATS(t).Start()
	n := startReloadable(t, "# none", "--nats-url", nats.URL(), "--history-ttl", "1m")
	cursor := n.Publish("inbox", "1")
	n.Publish("inbox", "2")
	for _, ttl := range []time.Duration{720 * time.Hour, 90 * time.Second} {
		n.change(roomRule("inbox", fmt.Sprintf("history-ttl = %q", ttl)))
		testkit.Eventually(t, fmt.Sprint("all streams to keep messages for ", ttl), func() bool {
			info, err := nats.Server().Jsz(&server.JSzOptions{Accounts: true, Streams: true, Config: true})
			testkit.Check(t, err)
			streams := slices.DeleteFunc(info.AccountDetails[0].Streams, func(s server.StreamDetail) bool { return s.Config.MaxAge != ttl })
			return len(streams) == bus.Shards
		})
		c := n.Connect("ada")
		testkit.Equal(t, "recovered", *c.Join("inbox", Fields{"since": cursor}).Recovered, true)
		c.ExpectData("2")
	}
}

func TestAHangupDuringTheStartOrADrainIsAReload(t *testing.T) {
	t.Parallel()
	// The node reads its first secret from a pipe, and so waits early in its start.
	pipe := filepath.Join(t.TempDir(), "secret")
	testkit.Check(t, syscall.Mkfifo(pipe, 0o600))
	hook := startManualHook(t)
	n := newReloadable(t, roomRule("*", "publish-hook = true"), "--history-size", "0", "--auth-hook-url", hook.url, "--hook-secret-file", pipe)
	n.Launch()
	var writer *os.File
	testkit.Eventually(t, "the node to open the pipe", func() bool {
		writer, _ = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return writer != nil
	})
	n.Signal(syscall.SIGHUP)
	testkit.Check(t, os.Rename(File(t, "secret", hookSecret), pipe))
	_, err := writer.WriteString(hookSecret)
	testkit.Check(t, errors.Join(err, writer.Close()))
	n.AwaitReady()
	n.AwaitMetric(`roomcast_config_reloads_total{result="applied"}`, 1)

	// An open call to the hook keeps the connection, and then the process, from ending.
	ada := n.Connect("ada")
	id := ada.Send("publish", Fields{"room": "r", "data": 1})
	open := hook.next("r")
	n.API(http.MethodPost, "/nodes/"+n.Name+"/drain", "", nil)
	n.AwaitLog("draining")
	n.Reload()
	n.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the shutdown", func() bool { return strings.Count(n.Log(), "msg=draining") == 2 })
	n.Signal(syscall.SIGHUP)
	open.reply(allow)
	testkit.Equal(t, "the reply", ada.Reply(id).Op, "ok")
	ada.ExpectClose(4000)
	testkit.Equal(t, "the exit code", n.Wait(), 0)
}

func TestAReloadKeepsTheGeneratedAdminKey(t *testing.T) {
	t.Parallel()
	n := New(t, "--dev", "--history-size", "0")
	n.Env = []string{"GATEWAY_ADMIN_KEY="}
	n.Start().AwaitLog("Admin API")
	n.Reload()
	key := regexp.MustCompile(`Admin key +(\S+)`).FindStringSubmatch(n.Log())[1]
	testkit.Equal(t, "the key works", opensAdminAPI(t, n, key), true)
}
