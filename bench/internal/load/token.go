package load

import (
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// hello signs in with a token if the target has a secret.
func (k *conn) hello() []byte {
	target := k.client.target
	if target.Secret == "" {
		return target.Dialect.hello(k.user)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		Subject: fmt.Sprint("u", k.user), IssuedAt: jwt.NewNumericDate(time.Now()), ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}).SignedString([]byte(target.Secret))
	if err != nil {
		k.fail("signing a token: %w", err)
	}
	return fmt.Appendf(nil, target.Dialect.tokenHello, token)
}
