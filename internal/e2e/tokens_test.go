package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func sign(t *testing.T, method jwt.SigningMethod, key any, keyID string, claims ...Fields) string {
	t.Helper()
	all := jwt.MapClaims{"sub": "ada", "exp": time.Now().Add(time.Hour).Unix()}
	for _, some := range claims {
		for name, value := range some {
			all[name] = value
		}
	}
	token := jwt.NewWithClaims(method, all)
	if keyID != "" {
		token.Header["kid"] = keyID
	}
	text, err := token.SignedString(key)
	testkit.Check(t, err)
	return text
}

func expectRefusedHello(t *testing.T, n *Node, hello Fields, code websocket.StatusCode, cause string) {
	t.Helper()
	c := n.Dial()
	contains(t, c.Refused("unauthorized", "hello", hello).Message, cause)
	c.ExpectClose(code)
}

func TestHelloRefusesBadTokensWithTheCause(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--log-level=debug")
	past, future := time.Now().Add(-time.Minute).Unix(), time.Now().Add(time.Hour).Unix()
	for token, cause := range map[string]string{
		"not a token": "malformed",
		sign(t, jwt.SigningMethodHS256, []byte(strings.Repeat("x", 32)), ""):                      "signature",
		sign(t, jwt.SigningMethodHS256, []byte(strings.Repeat("x", 32)), "", Fields{"exp": past}): "signature",
		sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, ""):                      "none",
		Token("ada", Fields{"exp": nil}):                                                          `"exp"`,
		Token("ada", Fields{"nbf": future}):                                                       "not valid yet",
		Token("ada", Fields{"sub": nil}):                                                          `"sub"`,
		Token("ada", Fields{"sub": 1.5}):                                                          `"sub"`,
		Token("ada", Fields{"exp": future * 1000}):                                                "milliseconds",
		Token("ada", Fields{"iat": past * 1000}):                                                  "milliseconds",
		Token("ada", Fields{"read": "lobby"}):                                                     `["lobby"]`,
		Token("ada", Fields{"write": []int{1}}):                                                   `["lobby"]`,
		Token("anon:1"):                                                                           "anon:",
		Token("a\tb"):                                                                             "control character",
		Token("ada", Fields{"read": []string{"a*b"}}):                                             "*",
		Token("ada", Fields{"info": strings.Repeat("i", 1024)}):                                   `"info"`,
	} {
		expectRefusedHello(t, n, Fields{"token": token}, 4401, cause)
		lacks(t, n.Log(), token)
	}
	expectRefusedHello(t, n, Fields{"token": Token("ada", Fields{"exp": past})}, 4002, "expired")
	expectRefusedHello(t, n, Fields{"user": "ada"}, 4401, "--dev")
	expectRefusedHello(t, n, nil, 4401, `"token"`)

	c := n.Dial()
	c.Refused("unauthorized", "join", Fields{"room": "r"})
	hello := c.OK("hello", Fields{"token": Token("", Fields{"sub": json.Number("9007199254740993"), "exp": future, "iat": time.Now().Unix() + 10})})
	equal(t, "user", hello.User, "9007199254740993")
	equal(t, "expires", hello.Expires, future*1000)
	equal(t, "user", n.Dial().OK("hello", Fields{"token": "Bearer " + Token("ada")}).User, "ada")
	lacks(t, n.Log(), AdminKey, JWTSecret)
}

func TestTokensExpireAndAreRenewedInPlace(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	soon := Fields{"exp": time.Now().Add(5 * time.Second).Unix()}
	renewed := n.Connect("bob", soon)
	renewed.Join("kept")
	renewed.Join("dropped")
	renewed.OK("hello", Fields{"token": Token("bob", Fields{"read": []string{"kept"}})})
	left := renewed.Expect("left")
	equal(t, "left", left.Room+" "+left.Reason, "dropped forbidden")

	lapsing := n.Connect("ada", Fields{"exp": time.Now().Add(6 * time.Second).Unix()})
	lapsing.ExpectClose(4002)
	equal(t, "code", lapsing.Expect("error").Code, "unauthorized")

	n.Publish("dropped", "1")
	n.Publish("kept", "2")
	renewed.ExpectData("2")
	renewed.Refused("unauthorized", "hello", Fields{"token": Token("mallory")})
	renewed.ExpectClose(4401)
}

func TestRulesAndGrants(t *testing.T) {
	t.Parallel()
	n := Start(t, rules(t, `
[[rooms]]
match = "news"
read = "anyone"
[[rooms]]
match = "inbox:all"
read = "users"
write = "users"
presence = false
[[rooms]]
match = "inbox:*"
read = "owner"
`))
	anonymous := n.Dial()
	name := anonymous.OK("hello", nil).User
	contains(t, name, "anon:")
	plain := n.Connect("ada", Fields{"read": nil, "write": nil})
	granted := n.Connect("bob", Fields{"read": []string{"team:*", "inbox:ada"}, "write": []string{"news"}})
	for _, c := range []struct {
		who         *Client
		room        string
		read, write bool
	}{
		{anonymous, "news", true, false}, {anonymous, "inbox:all", false, false}, {anonymous, "inbox:" + name, false, false},
		{plain, "news", true, false}, {plain, "inbox:all", true, true}, {plain, "inbox:ada", true, false},
		{plain, "inbox:adam", false, false}, {plain, "newsroom", false, false}, {plain, "team:a", false, false},
		{granted, "news", true, true}, {granted, "team:a", true, false}, {granted, "team", false, false}, {granted, "inbox:ada", true, false},
	} {
		for op, allowed := range map[string]bool{"join": c.read, "history": c.read, "presence": c.read && c.room != "inbox:all", "publish": c.write} {
			if reply := c.who.Call(op, Fields{"room": c.room, "data": 1}); allowed && reply.Op != "ok" || !allowed && reply.Code != "forbidden" {
				t.Errorf("%s by %q in %s: %v", op, c.who.Hello.User, c.room, reply)
			}
		}
	}
	resumer := n.Connect("cy", Fields{"read": nil})
	resumer.Refused("forbidden", "join", Fields{"room": "team:a", "since": granted.Join("team:a").Cursor})
}

func TestTokenCommandMakesWorkingTokens(t *testing.T) {
	t.Parallel()
	settings := []string{"GATEWAY_JWT_SECRET=" + JWTSecret, "GATEWAY_JWT_ISSUER=us", "GATEWAY_JWT_AUDIENCE=chat"}
	n := New(t, "--history-size=0")
	n.Env = settings
	token, exit := Run(t, settings, "token", "--user", "ada", "--read", "team:*", "--read", "a,b", "--write", "lobby", "--info", `{ "name": "Ada" }`, "--ttl", "2h")
	equal(t, "exit code", exit, 0)
	c := n.Start().Dial()
	if left := time.Until(time.UnixMilli(c.OK("hello", Fields{"token": token}).Expires)); left.Round(time.Hour) != 2*time.Hour {
		t.Fatalf("the token lasts %v", left)
	}
	c.Join("a,b")
	c.Join("team:1")
	c.Publish("lobby", 1)
	c.Refused("forbidden", "join", Fields{"room": "lobby"})
	equal(t, "info", string(c.OK("presence", Fields{"room": "team:1"}).Users[0].Info), `{"name":"Ada"}`)
	expectRefusedHello(t, n, Fields{"token": Token("ada", Fields{"iss": "them", "aud": "chat"})}, 4401, "issuer")
	expectRefusedHello(t, n, Fields{"token": Token("ada", Fields{"iss": "us", "aud": "mail"})}, 4401, "audience")
}
