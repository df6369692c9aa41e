package auth

import (
	"encoding/json"
	"testing"
)

// FuzzClaims reads a token's payload. An accepted one has the user and the expiry that encoding/json finds under their exact names.
func FuzzClaims(f *testing.F) {
	f.Add([]byte(`{"sub":"ada","exp":1900000000,"aud":["a"],"read":["*"],"info":{"a":1}}`))
	f.Add([]byte(`{"sub":9007199254740993,"SUB":"bob","exp":1.9e9,"iat":null}`))
	f.Add([]byte(`{"sub":"\ud800","exp":1900000000000}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var c claims
		if json.Unmarshal(payload, &c) != nil || c.decode() != nil {
			return
		}
		var want map[string]json.RawMessage
		err := json.Unmarshal(payload, &want)
		user := string(want["sub"])
		_ = json.Unmarshal(want["sub"], &user) // an integer stays as its digits
		if err != nil || string(c.User) != user || c.ExpiresAt == nil || string(c.Info) != string(want["info"]) {
			t.Fatalf("got %+v; encoding/json has %q, %v", c, want, err)
		}
	})
}

// FuzzKeySet reads what an identity provider serves.
func FuzzKeySet(f *testing.F) {
	const x = `"x":"AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE"`
	f.Add([]byte(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":1,"alg":["Ed25519"],` + x + `},{"kty":"RSA","use":"sig","n":"AQAB","e":"AQAB"}]}`))
	f.Add([]byte(`{"keys":[{"kty":"EC","crv":"P-256","y":"AQ",` + x + `},{"use":"enc"},{"kty":"oct","k":"AQ"},null]}`))
	f.Add([]byte(`{"jwks_uri":"-----BEGIN "}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		keys, _, err := parseKeySet(text)
		if (err == nil) != (len(keys) > 0) {
			t.Fatalf("got %d keys and %v", len(keys), err)
		}
		for _, key := range keys {
			if _, isSecret := key.public.([]byte); isSecret || key.public == nil {
				t.Fatalf("%+v is no public key", key)
			}
		}
	})
}
