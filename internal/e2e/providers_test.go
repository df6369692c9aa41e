package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func newEd25519() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func TestPublicKeys(t *testing.T) {
	t.Parallel()
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Check(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Check(t, err)
	keys := map[jwt.SigningMethod]crypto.Signer{jwt.SigningMethodRS256: rsaKey, jwt.SigningMethodES256: ecKey, jwt.SigningMethodEdDSA: newEd25519()}
	var text string
	for _, key := range keys {
		der, err := x509.MarshalPKIXPublicKey(key.Public())
		testkit.Check(t, err)
		text += string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
	}
	n := New(t, "--history-size=0", "--jwt-public-key", File(t, "keys.pem", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
	n.Env = []string{"GATEWAY_JWT_SECRET="}
	n.Start()
	for method, key := range keys {
		n.Dial().OK("hello", Fields{"token": sign(t, method, key, "")})
	}
	expectRefusedHello(t, n, Fields{"token": sign(t, jwt.SigningMethodEdDSA, newEd25519(), "")}, 4401, "signature")
	for _, secret := range []string{text, " "} {
		expectRefusedHello(t, n, Fields{"token": sign(t, jwt.SigningMethodHS256, []byte(secret), "")}, 4401, "no key for HS256")
	}
}

func TestIdentityProvider(t *testing.T) {
	t.Parallel()
	var published atomic.Value // a key set; empty while the provider is down
	var fetches atomic.Int64
	publish := func(id string, key ed25519.PrivateKey) {
		x := base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey))
		published.Store(fmt.Sprintf(`{"keys":[{"kty":"future"},{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, id, x))
	}
	published.Store("")
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if fetches.Add(1); published.Load() == "" {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, published.Load())
	}))
	t.Cleanup(provider.Close)
	began := time.Now()
	n := Start(t, "--history-size=0", "--jwks-url", provider.URL, "--jwt-audience=chat")
	hello := func(id string, key ed25519.PrivateKey) Fields {
		return Fields{"token": sign(t, jwt.SigningMethodEdDSA, key, id, Fields{"aud": []string{"mail", "chat"}})}
	}
	first, second := newEd25519(), newEd25519()

	early := n.Dial()
	early.Refused("unavailable", "hello", hello("1", first))
	early.ExpectClose(4004)

	publish("1", first)
	member := n.Dial()
	member.OK("hello", hello("1", first))
	expectRefusedHello(t, n, Fields{"token": sign(t, jwt.SigningMethodEdDSA, first, "1", Fields{"aud": "mail"})}, 4401, "audience")

	publish("2", second)
	member.OK("hello", hello("2", second))

	var strangers []*Client
	for i := range 40 {
		strangers = append(strangers, n.Dial())
		strangers[i].Send("hello", hello(fmt.Sprint("unknown", i), first))
	}
	for _, c := range strangers {
		c.ExpectClose(4401)
	}
	if most := 1 + int64(time.Since(began)/(2*time.Second)); fetches.Load() > most {
		t.Fatalf("%d fetches, want at most %d", fetches.Load(), most)
	}

	published.Store("")
	member.Refused("unavailable", "hello", hello("3", first))
	member.OK("hello", hello("2", second))
}
