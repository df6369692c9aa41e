package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// startWithProvider runs a node whose --jwks-url is answered by a handler.
func startWithProvider(t *testing.T, answer func(http.ResponseWriter)) *Node {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { answer(w) }))
	t.Cleanup(provider.Close)
	return Start(t, "--history-size=0", "--jwks-url", provider.URL, "--jwt-audience=*")
}

func edJWK(key ed25519.PrivateKey, members string) string {
	return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","x":%q,%s}`, base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey)), members)
}

func TestAKeyNeedsOnlyItsOwnMembers(t *testing.T) {
	t.Parallel()
	set := []string{`null`, `"a key"`, `[]`, `{"kty":7}`, `{"kty":"RSA","kid":"broken","n":5,"e":"AQAB"}`, `{"kty":"RSA","n":"AA","e":"AA"}`}
	var good, bad []Fields
	add := func(list *[]Fields, members, header string) {
		key := newEd25519()
		set = append(set, edJWK(key, members))
		*list = append(*list, signText(t, jwt.SigningMethodEdDSA, key, header, `"sub":"ada"`))
	}
	for _, members := range []string{
		`"x5c":"MIIB"`, `"x5c":["not a certificate"]`, `"x5t":1,"x5u":{}`, `"key_ops":"verify"`, `"use":["sig"]`, `"alg":null,"use":""`,
		`"n":1,"y":false,"d":[]`, `"X":"AA","KID":"other","Use":"enc"`, `"alg":"EdDSA"`, `"alg":"Ed25519"`,
	} {
		add(&good, `"kid":"k",`+members, `{"alg":"EdDSA","kid":"k"}`)
	}
	add(&good, `"kid":"k","alg":"EdDSA"`, `{"alg":"Ed25519","kid":"k"}`)
	add(&good, `"kid":"k","alg":"Ed25519"`, `{"alg":"Ed25519","kid":"k"}`)
	add(&good, `"kid":7`, `{"alg":"EdDSA","kid":7}`)
	add(&good, `"kid":7`, `{"alg":"EdDSA","kid":"7"}`)
	for _, members := range []string{`"kid":"other"`, `"use":"enc"`, `"use":["enc"]`, `"use":1`, `"alg":"RS256"`, `"alg":1`} {
		add(&bad, members, `{"alg":"EdDSA","kid":"k"}`)
	}
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Check(t, err)
	set = append(set, fmt.Sprintf(`{"kty":"RSA","alg":"RS256","e":"AQAB","n":%q,"x5c":"MIIB"}`, base64.RawURLEncoding.EncodeToString(rsaKey.N.Bytes())))
	good = append(good, signText(t, jwt.SigningMethodRS256, rsaKey, `{"alg":"RS256"}`, `"sub":"ada"`))

	n := startWithProvider(t, func(w http.ResponseWriter) { fmt.Fprint(w, "\ufeff"+`{"keys":[`+strings.Join(set, ",")+`]}`) })
	for _, hello := range good {
		n.Dial().OK("hello", hello)
	}
	var strangers []*Client // who wait for the same fetch
	for i, hello := range bad {
		strangers = append(strangers, n.Dial())
		strangers[i].Send("hello", hello)
	}
	for _, c := range strangers {
		c.ExpectClose(4401)
	}
	n.AwaitLog(`key 5 (\"broken\"): \"n\" is not a string`)
	equal(t, "warnings about keys", strings.Count(n.Log(), "cannot be used"), 1)
}

func TestWhatIsNoKeySetIsNamed(t *testing.T) {
	t.Parallel()
	key := newEd25519()
	hello := signText(t, jwt.SigningMethodEdDSA, key, `{"alg":"EdDSA","kid":"1"}`, `"sub":"ada"`)
	for name, c := range map[string]struct{ answer, cause, cure string }{
		"certificates": {`{"1":"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"}`, "map of certificates", "/service_accounts/v1/jwk/securetoken@"},
		"discovery":    {`{"issuer":"https://id.test","jwks_uri":"https://id.test/keys"}`, "discovery document", "jwks_uri"},
		"one key":      {edJWK(key, `"kid":"1"`), "single key", "keys"},
		"PEM":          {"-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----\n", "PEM", "--jwt-public-key"},
		"a page":       {"<html>", "not a JSON Web Key Set", "--jwks-url"},
		"too large":    {`{"keys":[` + strings.Repeat(" ", 1<<20) + `]}`, "1 MiB", "--jwks-url"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var fetches atomic.Int64
			n := startWithProvider(t, func(w http.ResponseWriter) {
				// An earlier failure must not keep this one out of the log.
				if fetches.Add(1) == 1 {
					w.WriteHeader(http.StatusBadGateway)
				}
				fmt.Fprint(w, c.answer)
			})
			n.AwaitLog("502")
			contains(t, n.Dial().Refused("unavailable", "hello", hello).Message, c.cause, c.cure)
			n.AwaitLog(c.cause)
			contains(t, n.Log(), c.cure)
		})
	}
}
