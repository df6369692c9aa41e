// Package auth makes and checks tokens. Checking does no I/O, so it can run on a worker. The
// package's one goroutine fetches an identity provider's keys.
package auth

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/names"
)

const (
	// MinSecret is the shortest HS256 secret, as RFC 7518 section 3.2 requires.
	MinSecret = 32
	maxInfo   = 1 << 10
)

// Token is what a valid token says.
type Token struct {
	User string
	// Info is compact JSON, or empty.
	Info string
	// IssuedAt is zero if the token does not say.
	IssuedAt, Expires time.Time
	Grants            Grants
}

// Grants are the rooms that a token may use, whatever their rules say.
type Grants struct {
	Read  []names.Pattern `json:"read,omitempty"`
	Write []names.Pattern `json:"write,omitempty"`
}

func (g Grants) check() error {
	for _, patterns := range [][]names.Pattern{g.Read, g.Write} {
		for _, p := range patterns {
			if err := p.Check(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *claims) token() (Token, error) {
	t := Token{User: string(c.User), Grants: c.Grants, Expires: c.ExpiresAt.Time}
	if c.IssuedAt != nil {
		t.IssuedAt = c.IssuedAt.Time
	}
	err := names.CheckNamedUser(t.User)
	if err != nil {
		return t, fmt.Errorf(`"sub": %w`, err)
	}
	if t.Info, err = CompactInfo(c.Info); err != nil {
		return t, err
	}
	return t, t.Grants.check()
}

// CompactInfo returns a user's info in the form that presence shows.
func CompactInfo(info []byte) (string, error) {
	if len(info) == 0 || string(info) == "null" {
		return "", nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, bytes.ToValidUTF8(info, []byte("\uFFFD"))); err != nil {
		return "", fmt.Errorf(`"info" is not JSON: %w`, err)
	}
	if compact.Len() > maxInfo {
		return "", fmt.Errorf(`"info" may have at most %d bytes, not %d`, maxInfo, compact.Len())
	}
	return compact.String(), nil
}

// Mint signs a token with [Options.Secret], for the issuer and audience that opts expect.
func Mint(opts Options, t Token) (string, error) {
	c := &claims{Grants: t.Grants, User: subject(t.User), Info: json.RawMessage(t.Info)}
	c.Issuer, c.IssuedAt, c.ExpiresAt = opts.Issuer, jwt.NewNumericDate(t.IssuedAt), jwt.NewNumericDate(t.Expires)
	if opts.checksAudience() {
		c.Audience = jwt.ClaimStrings{opts.Audience}
	}
	if _, err := c.token(); err != nil {
		return "", err
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, c).SignedString([]byte(opts.Secret))
}
