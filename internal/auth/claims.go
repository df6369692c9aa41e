package auth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/jsontext"
)

// claims is a token's payload. Its tags serve for encoding only.
type claims struct {
	jwt.RegisteredClaims
	Grants
	User subject         `json:"sub"` // hides the library's, which refuses a number
	Info json.RawMessage `json:"info,omitempty"`

	members []member // of the payload
}

type member struct{ name, value []byte }

// member returns nil for a claim that is absent, and the last of one that is repeated.
func (c *claims) member(name string) (value []byte) {
	for _, m := range c.members {
		if string(m.name) == name {
			value = m.value
		}
	}
	return value
}

// UnmarshalJSON only splits the payload, for decode. Decoding into a struct would
// match names in any letter case, and they are case-sensitive (RFC 7519, section 7.3).
func (c *claims) UnmarshalJSON(text []byte) error {
	c.members = make([]member, 0, 4)
	err := jsontext.ScanObject(bytes.Clone(text), func(name, value []byte) { c.members = append(c.members, member{name, value}) })
	if err != nil && !errors.Is(err, jsontext.ErrTooDeep) {
		return errors.New("the payload is not a JSON object")
	}
	return nil
}

// decode fills in the claims that the gateway uses, and looks at no other.
func (c *claims) decode() error {
	const date, rooms = "a number of seconds since 1970", `a list of strings, such as ["lobby"]`
	for _, claim := range []struct {
		name, kind string
		into       any
		required   bool
	}{
		{"sub", "a string or an integer", &c.User, true},
		{"exp", date, &c.ExpiresAt, true},
		{"iat", date, &c.IssuedAt, false},
		{"nbf", date, &c.NotBefore, false},
		{"iss", "a string", &c.Issuer, false},
		{"aud", "a string or a list of strings", &c.Audience, false},
		{"read", rooms, &c.Read, false},
		{"write", rooms, &c.Write, false},
	} {
		switch value := c.member(claim.name); {
		case value == nil || string(value) == "null":
			if claim.required {
				return c.missing(claim.name)
			}
		case json.Unmarshal(value, claim.into) != nil:
			return fmt.Errorf("the token's %q must be %s", claim.name, claim.kind)
		case !jsontext.DecodesExactly(value):
			return fmt.Errorf("the token's %q must be valid Unicode", claim.name)
		}
	}
	if inMilliseconds(c.ExpiresAt) || inMilliseconds(c.IssuedAt) || inMilliseconds(c.NotBefore) {
		return errors.New(`the token's "exp", "iat" and "nbf" must be in seconds, not milliseconds`)
	}
	c.Info = c.member("info")
	return nil
}

func (c *claims) missing(name string) error {
	for _, m := range c.members {
		if other := string(m.name); other != name && strings.EqualFold(other, name) {
			return fmt.Errorf("the token has no %q: it has %q, and the names of claims are case-sensitive", name, other)
		}
	}
	return fmt.Errorf("the token has no %q", name)
}

// inMilliseconds catches Date.now(), which would make a token that never expires.
func inMilliseconds(date *jwt.NumericDate) bool { return date != nil && date.Unix() >= 1e12 }

// subject takes an integer's exact digits, which a float64 would round.
type subject string

var integer = regexp.MustCompile(`^-?[0-9]+$`)

func (s *subject) UnmarshalJSON(text []byte) error {
	if integer.Match(text) {
		*s = subject(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(s))
}
