package client

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/names"
)

// The gateway's limits, in bytes.
const (
	minSecret = 32
	maxInfo   = 1 << 10
)

// Claims are what a token says.
type Claims struct {
	User string
	// Read and Write are the rooms that the user may use, besides those that the gateway's
	// rules allow. Each is a name, or a prefix followed by *.
	Read, Write []string
	// Info is what other members see of the user in presence. It is sent as JSON, of at most 1 KiB.
	Info any
	// TTL is how long the token is valid. The default is an hour.
	TTL time.Duration
	// Issuer and Audience are for a gateway with --jwt-issuer and --jwt-audience.
	Issuer, Audience string
}

// MintToken returns a token that is signed with the gateway's --jwt-secret, or with
// one of its --jwt-extra-secret. Claims that the gateway would refuse are [ErrBadRequest].
func MintToken(secret string, claims Claims) (string, error) {
	secret = trimSecret(secret)
	info, err := json.Marshal(claims.Info)
	err = cmp.Or(names.CheckNamedUser(claims.User), err)
	for _, pattern := range slices.Concat(claims.Read, claims.Write) {
		err = cmp.Or(err, names.Pattern(pattern).Check())
	}
	switch {
	case err != nil:
		return "", ErrBadRequest.errorf("%w", err)
	case len(secret) < minSecret:
		return "", ErrBadRequest.errorf("the secret must have at least %d bytes, not %d", minSecret, len(secret))
	case len(info) > maxInfo:
		return "", ErrBadRequest.errorf("a token's info may have at most %d bytes, not %d", maxInfo, len(info))
	case claims.TTL != 0 && claims.TTL < time.Second:
		return "", ErrBadRequest.errorf("a token's TTL must be at least 1s, not %v", claims.TTL)
	}
	now := time.Now()
	payload := struct {
		jwt.RegisteredClaims
		Read  []string        `json:"read,omitempty"`
		Write []string        `json:"write,omitempty"`
		Info  json.RawMessage `json:"info,omitempty"`
	}{Read: claims.Read, Write: claims.Write, Info: withoutNull(info)}
	payload.Subject, payload.Issuer = claims.User, claims.Issuer
	payload.IssuedAt, payload.ExpiresAt = jwt.NewNumericDate(now), jwt.NewNumericDate(now.Add(cmp.Or(claims.TTL, time.Hour)))
	if claims.Audience != "" {
		payload.Audience = jwt.ClaimStrings{claims.Audience}
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, payload).SignedString([]byte(secret))
}

// trimSecret drops what the gateway drops when it reads a secret from a file.
func trimSecret(secret string) string { return strings.TrimSpace(strings.TrimPrefix(secret, "\uFEFF")) }
