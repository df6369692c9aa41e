package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// signText signs a header and claims byte for byte, which no JSON encoder would
// leave alone. The claims get an exp before them, and their braces.
func signText(t *testing.T, method jwt.SigningMethod, key any, header, claims string) Fields {
	t.Helper()
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte(header)) + "." + encode(fmt.Appendf(nil, `{"exp":%d,%s}`, time.Now().Add(time.Hour).Unix(), claims))
	signature, err := method.Sign(text, key)
	testkit.Check(t, err)
	return Fields{"token": text + "." + encode(signature)}
}

func helloWith(t *testing.T, claims string) Fields {
	t.Helper()
	return signText(t, jwt.SigningMethodHS256, []byte(JWTSecret), `{"alg":"HS256"}`, claims)
}

func TestClaimNamesAreCaseSensitive(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--jwt-issuer=us", "--jwt-audience=chat")
	const ours = `"iss":"us","aud":"chat",`
	c := n.Dial()
	// Go's decoder also takes the long s for an s.
	hello := c.OK("hello", helloWith(t, ours+`"sub":"ada","Sub":"bob","ſub":"cy","read":["a"],"READ":["*"],"Write":["*"],`+
		`"Exp":1,"NBF":99999999999,"Iat":"noon","ISS":"them","Aud":"mail","Info":{"admin":true},"jti":7`))
	equal(t, "user", hello.User, "ada")
	c.Join("a")
	equal(t, "info", string(c.OK("presence", Fields{"room": "a"}).Users[0].Info), "")
	c.Refused("forbidden", "join", Fields{"room": "b"})
	c.Refused("forbidden", "publish", Fields{"room": "a", "data": 1})

	expectRefusedHello(t, n, helloWith(t, ours+`"Sub":"bob"`), 4401, `it has "Sub"`)
	expectRefusedHello(t, n, helloWith(t, `"sub":"ada","iss":"us","aud":"mail","AUD":"chat"`), 4401, "audience")
	expectRefusedHello(t, n, helloWith(t, `"sub":"ada","aud":"chat","iss":"them","Iss":"us"`), 4401, "issuer")
}

func TestClaimsMustBeValidUnicode(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	for _, claims := range []string{
		`"sub":"ada\ud800"`, `"sub":"ada\uDC00"`, `"sub":"\ude00\ud83d"`, `"sub":"ada\\\ud800"`, "\"sub\":\"ada\xff\"", "\"sub\":\"ada\xed\xa0\x80\"",
		`"sub":"ada","read":["a\ud800"]`, `"sub":"ada","write":["a","a\ud800*"]`,
	} {
		expectRefusedHello(t, n, helloWith(t, claims), 4401, "valid Unicode")
	}
	for written, user := range map[string]string{`\ud83d\ude00`: "😀", `a\ufffd`: "a\ufffd", "a\ufffd": "a\ufffd", `corp\\ud800`: `corp\ud800`} {
		// A display name that was cut in the middle of an emoji identifies nobody.
		equal(t, "user", n.Dial().OK("hello", helloWith(t, `"sub":"`+written+`","name":"\ud83d","info":"\ud83d"`)).User, user)
	}
}

func TestAMissingOrForeignClaimNamesItsFlag(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--jwt-issuer=us", "--jwt-audience=chat")
	for claims, words := range map[string][]string{
		`"iss":"us","token_use":"access","client_id":"chat"`: {`no "aud"`, "ID token", "--jwt-audience '*'"},
		`"iss":"us","aud":[]`:                                {`no "aud"`},
		`"iss":"us","aud":["mail"]`:                          {`"mail"`, "--jwt-audience"},
		`"aud":"chat"`:                                       {`no "iss"`, "--jwt-issuer"},
		`"aud":"chat","iss":"us/"`:                           {`"us/"`, "--jwt-issuer"},
		`"iss":"us","aud":7`:                                 {`"aud" must be a string or a list`},
		`"iss":"us","aud":"chat","iat":"noon"`:               {`"iat" must be a number`},
	} {
		contains(t, n.Dial().Refused("unauthorized", "hello", helloWith(t, `"sub":"ada",`+claims)).Message, words...)
	}
	cured := Start(t, "--history-size=0", "--jwt-issuer=us", "--jwt-audience=*")
	cured.Dial().OK("hello", helloWith(t, `"sub":"ada","iss":"us","token_use":"access","client_id":"chat"`))
}
