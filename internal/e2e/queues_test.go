package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// The tests here offer a queue twice what it can serve. Its capacity is set by a
// delay that the test makes, so that it is the same on every machine.

// offer calls send count times at a steady rate, whatever became of earlier calls.
func offer(count, perSecond int, send func(i int)) {
	began := time.Now()
	for i := range count {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		send(i)
	}
}

func connectMany(n *Node, count int, claims ...Fields) (crowd []*Client) {
	for i := range count {
		crowd = append(crowd, n.Connect(fmt.Sprint("user", i), claims...))
	}
	return crowd
}

// countOK takes each client's next frame, which must be an ok or say unavailable.
func countOK(t *testing.T, crowd []*Client) (count int) {
	t.Helper()
	for _, c := range crowd {
		if f := c.Next(); f.Op == "ok" {
			count++
		} else {
			equal(t, "the refusal", f.Code, "unavailable")
		}
	}
	return count
}

func atLeast(t *testing.T, what string, got, want int) {
	t.Helper()
	if t.Logf("%s: %d", what, got); got < want {
		t.Fatalf("want at least %d", want)
	}
}

func TestOverloadedAuthHookKeepsAnswering(t *testing.T) {
	t.Parallel()
	const seconds = 6
	capacity := size(80, 320) // a second, from 64 calls at once
	var calls atomic.Int64
	url := startBackend(t, func(w http.ResponseWriter, _ *http.Request, _ call) {
		calls.Add(1)
		time.Sleep(64 * time.Second / time.Duration(capacity))
		fmt.Fprint(w, `{"allow":true}`)
	})
	n := Start(t, "--history-size=0", rules(t, askBackend), "--auth-hook-url", url, "--hook-secret", hookSecret)
	crowd := connectMany(n, 2*capacity*seconds, noGrants)
	offer(len(crowd), 2*capacity, func(i int) { crowd[i].Send("join", Fields{"room": "r"}) })
	early, late := countOK(t, crowd[:len(crowd)/2]), countOK(t, crowd[len(crowd)/2:])
	atLeast(t, "joins in the second half", late, capacity*seconds/4)
	equal(t, "calls to the backend, of which none may be in vain", int(calls.Load()), early+late)
	equal(t, "questions turned away", int(n.Metric(`roomcast_auth_hook_calls_total{result="failed"}`)), len(crowd)-early-late)
	n.Connect("afterwards", noGrants).Join("r")
}

func TestOverloadedWebhooksAreEachSentOnce(t *testing.T) {
	t.Parallel()
	const capacity, count = 80, 480 // from 16 calls at once
	var calls atomic.Int64
	url := startBackend(t, func(http.ResponseWriter, *http.Request, call) {
		calls.Add(1)
		time.Sleep(16 * time.Second / capacity)
	})
	n := Start(t, "--client-rate=0", "--webhook-url", url, "--webhook-events=message.published", "--hook-secret", hookSecret)
	c := n.Connect("ada")
	offer(count, 2*capacity, func(i int) { c.Send("publish", Fields{"room": "r", "data": i}) })
	n.AwaitMetric(`roomcast_webhook_attempts_total{result="delivered"}`, count)
	equal(t, "calls", calls.Load(), count)
}

// A fetch of the keys takes a second, and one starts every three seconds. So there are a
// hundred times more hellos than could each have a fetch of their own.
func TestHellosShareFetchesOfKeys(t *testing.T) {
	t.Parallel()
	var keys [2]*ecdsa.PrivateKey
	var set jwkset.JWKSMarshal
	for i := range keys {
		var err error
		keys[i], err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		testkit.Check(t, err)
	}
	public, err := jwkset.NewJWKFromKey(keys[0].Public(), jwkset.JWKOptions{})
	testkit.Check(t, err)
	set.Keys = append(set.Keys, public.Marshal())
	var fetches atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		time.Sleep(time.Second)
		_ = json.NewEncoder(w).Encode(set)
	}))
	t.Cleanup(provider.Close)
	n := Start(t, "--history-size=0", "--jwks-url", provider.URL, "--jwt-audience=*")
	began, crowd := time.Now(), make([]*Client, 200)
	offer(len(crowd), 66, func(i int) {
		token, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"sub": fmt.Sprint(i), "exp": began.Add(time.Hour).Unix()}).SignedString(keys[i%2])
		testkit.Check(t, err)
		crowd[i] = n.Dial()
		crowd[i].Send("hello", Fields{"token": token})
	})
	for i, c := range crowd {
		equal(t, "the code of the answer", c.Next().Code, []string{"", "unauthorized"}[i%2])
	}
	if most := int64(time.Since(began)/(3*time.Second)) + 2; fetches.Load() > most {
		t.Fatalf("%d fetches, want at most %d", fetches.Load(), most)
	}
}

// A node reads the bans one request at a time, which over this link takes 40 ms or more.
func TestBansAtOnceAreAllConfirmed(t *testing.T) {
	t.Parallel()
	const capacity, count = 25, 250
	server := NewNATS(t).Start()
	link := StartProxy(t, server.Address())
	near, far := New(t, "--nats-url", server.URL(), "--history-size=0"), New(t, "--nats-url", link.Address, "--history-size=0")
	AwaitCluster(near.Start(), far.Start())
	crowd := connectMany(far, count)
	link.Delay(20 * time.Millisecond)
	var confirmed atomic.Int64
	var calls sync.WaitGroup
	offer(count, 2*capacity, func(i int) {
		calls.Go(func() {
			var answer struct {
				Missing []string `json:"missing_nodes"`
			}
			r, err := near.Try(http.MethodPut, fmt.Sprintf("/api/v1/users/user%d/ban", i), "{}")
			if err == nil && r.Status/100 == 2 && json.Unmarshal(r.Body, &answer) == nil && len(answer.Missing) == 0 {
				confirmed.Add(1)
			}
		})
	})
	calls.Wait()
	equal(t, "bans that both nodes confirmed", confirmed.Load(), count)
	for _, c := range crowd {
		equal(t, "the last frame", c.Expect("error").Code, "forbidden")
	}
}

// Twice the 1,024 that may wait for net/http are open at once, each with a
// request that is not finished.
func TestUnfinishedRequestsForFilesHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	for range 2048 {
		testkit.DialTCP(t, n.Address).Write([]byte("GET /healthz HTTP/1.1\r\nHost: gateway\r\nContent-Length: 1\r\n\r\n"))
	}
	for range 100 {
		equal(t, "the status", n.Status(n.URL()+"/healthz"), http.StatusOK)
	}
	n.Connect("ada").Join("r")
}

// Each token that is verified brings two more, which is twice the capacity of any
// machine. Trying it against many keys makes that capacity small.
func TestOverloadedWorkersKeepVerifyingTokens(t *testing.T) {
	t.Parallel()
	var key *ecdsa.PrivateKey
	var file []byte
	for range 150 {
		var err error
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		testkit.Check(t, err)
		public, err := x509.MarshalPKIXPublicKey(key.Public())
		testkit.Check(t, err)
		file = append(file, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})...)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"sub": "ada", "exp": time.Now().Add(time.Hour).Unix()}).SignedString(key)
	testkit.Check(t, err)
	n := New(t, "--history-size=0", "--workers=2", "--max-connections-per-user=0", "--jwt-public-key", File(t, "keys.pem", string(file)))
	n.Env = []string{"GOMAXPROCS=1"}
	n.Start()

	ctx, cancel := context.WithCancel(t.Context())
	var hellos sync.WaitGroup
	defer func() { cancel(); hellos.Wait() }()
	answers := make(chan string)
	hello := func() {
		var answer []byte
		conn, err := n.TryDial(ctx)
		if err == nil {
			defer func() { _ = conn.CloseNow() }()
			_ = conn.Write(ctx, websocket.MessageText, []byte(`{"op":"hello","id":1,"token":"`+token+`"}`)) // a failure shows in the read
			_, answer, err = conn.Read(ctx)
		}
		select {
		case answers <- fmt.Sprint(string(answer), err):
		case <-ctx.Done():
		}
	}
	for range 16 {
		hellos.Go(hello)
	}
	for refused, verifiedSince := 0, 0; verifiedSince < 50; {
		answer := testkit.Receive(t, "an answer", answers)
		if !strings.Contains(answer, `"op":"ok"`) {
			contains(t, answer, `"unavailable"`, "tokens")
			refused++
			continue
		}
		hellos.Go(hello)
		hellos.Go(hello)
		if refused > 0 {
			verifiedSince++
		}
	}
}
