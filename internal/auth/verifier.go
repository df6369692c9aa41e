package auth

import (
	"crypto"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// leeway is how far an issuer's clock may be ahead of ours. Expiry has none: a
// client whose token has expired just fetches another.
const leeway = 30 * time.Second

// Errors of [Verifier.Verify] that the caller has to treat specially.
var (
	// ErrExpired is only given for a token that is otherwise good.
	ErrExpired = errors.New("the token has expired")
	// ErrUnknownKey may go away after [Verifier.Refresh].
	ErrUnknownKey = errors.New("the token is not signed by any of the identity provider's keys")
)

// Options says which tokens are good. Any mix of the three kinds of key may be set.
type Options struct {
	Secret string
	// ExtraSecrets are as good as Secret for verifying, and sign nothing.
	ExtraSecrets []string
	PublicKeys   []crypto.PublicKey
	JWKSURL      string
	// Issuer and Audience are required of tokens unless they are empty, or the audience is "*".
	Issuer, Audience string
	Logger           *slog.Logger
}

func (o Options) checksAudience() bool { return o.Audience != "" && o.Audience != "*" }

// CheckSecret says why a secret cannot be used for tokens. The error does not quote the secret.
func CheckSecret(secret string) error {
	if len(secret) < MinSecret {
		return fmt.Errorf("the secret has %d bytes and needs at least %d; make one with: openssl rand -hex 32", len(secret), MinSecret)
	}
	return nil
}

// Verifier checks tokens. Any goroutine may call its methods, but Replace and Close only one at a time.
type Verifier struct {
	current  atomic.Pointer[checker]
	provider *provider // nil until there has been a JWKSURL
}

// checker verifies tokens by one set of options.
type checker struct {
	opts      Options
	secrets   jwt.VerificationKeySet
	parser    *jwt.Parser
	validator *jwt.Validator
	provider  *provider // nil without a JWKSURL
}

// NewVerifier returns a verifier, which must be closed.
func NewVerifier(opts Options) *Verifier {
	v := new(Verifier)
	v.Replace(opts)
	return v
}

// Replace has later tokens checked by other options. A provider's keys are kept if its URL is the same.
func (v *Verifier) Replace(opts Options) {
	checks := []jwt.ParserOption{jwt.WithLeeway(leeway), jwt.WithIssuedAt(), jwt.WithIssuer(opts.Issuer)}
	if opts.checksAudience() {
		checks = append(checks, jwt.WithAudience(opts.Audience))
	}
	c := &checker{opts: opts, parser: jwt.NewParser(jwt.WithoutClaimsValidation()), validator: jwt.NewValidator(checks...)}
	for _, secret := range append([]string{opts.Secret}, opts.ExtraSecrets...) {
		if secret != "" {
			c.secrets.Keys = append(c.secrets.Keys, []byte(secret))
		}
	}
	if v.provider != nil {
		v.provider.setURL(opts.JWKSURL)
	} else if opts.JWKSURL != "" {
		v.provider = startProvider(opts.JWKSURL, opts.Logger)
	}
	if opts.JWKSURL != "" {
		c.provider = v.provider
	}
	v.current.Store(c)
}

// Close stops fetching keys.
func (v *Verifier) Close() {
	if v.provider != nil {
		v.provider.stop()
	}
}

// Refresh is for after [ErrUnknownKey]. It calls done, from another goroutine, after a fetch
// of the provider's keys that began later than this call. The error says why that fetch
// failed, and is safe to show to the client.
func (v *Verifier) Refresh(done func(error)) { v.provider.requests.Put(done) }

// Verify never waits for the network. Its errors are fit to show to the client.
func (v *Verifier) Verify(text string) (Token, error) { return v.current.Load().verify(text) }

func (v *checker) verify(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if scheme, rest, found := strings.Cut(text, " "); found && strings.EqualFold(scheme, "Bearer") {
		text = strings.TrimSpace(rest)
	}
	var c claims
	parsed, err := v.parser.ParseWithClaims(text, &c, v.keysFor)
	switch {
	case errors.Is(err, ErrUnknownKey), errors.Is(err, jwt.ErrTokenSignatureInvalid) && v.provider != nil && isAsymmetric(parsed):
		// A provider may also rotate keys that have no id.
		return Token{}, ErrUnknownKey
	case err != nil:
		return Token{}, err
	}
	if err := c.decode(); err != nil {
		return Token{}, err
	}
	if err := v.checkClaims(&c); err != nil {
		return Token{}, err
	}
	t, err := c.token()
	if err != nil {
		return Token{}, fmt.Errorf("the token is not usable: %w", err)
	}
	if !time.Now().Before(t.Expires) {
		return Token{}, ErrExpired
	}
	return t, nil
}

// checkClaims checks expiry last, so that a client is not told to fetch a new token when that
// one would be refused too.
func (v *checker) checkClaims(c *claims) error {
	timeless := c.RegisteredClaims
	timeless.ExpiresAt = nil
	switch err := v.validator.Validate(timeless); {
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return fmt.Errorf(`the token's issuer ("iss") is %.200q, which is not --jwt-issuer`, c.Issuer)
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return fmt.Errorf(`the token's audience ("aud") is %.200q, which does not include --jwt-audience`, []string(c.Audience))
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing) && v.opts.Issuer != "" && c.Issuer == "":
		return fmt.Errorf("%w; --jwt-issuer requires an issuer", c.missing("iss"))
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return fmt.Errorf("%w; send one with an audience (from Cognito, the ID token and not the access token), "+
			"or set --jwt-audience '*' to accept the provider's tokens for any application", c.missing("aud"))
	default:
		return err
	}
}

func isAsymmetric(t *jwt.Token) bool {
	switch t.Method.(type) {
	case *jwt.SigningMethodRSA, *jwt.SigningMethodRSAPSS, *jwt.SigningMethodECDSA, *jwt.SigningMethodEd25519:
		return true
	}
	return false
}

// keysFor never offers a public key as an HMAC secret, which anybody could sign with.
func (v *checker) keysFor(t *jwt.Token) (any, error) {
	if _, symmetric := t.Method.(*jwt.SigningMethodHMAC); symmetric && len(v.secrets.Keys) > 0 {
		return v.secrets, nil
	}
	if !isAsymmetric(t) || len(v.opts.PublicKeys) == 0 && v.provider == nil {
		return nil, fmt.Errorf("this gateway has no key for %s", t.Method.Alg())
	}
	var set jwt.VerificationKeySet
	for _, key := range v.opts.PublicKeys {
		set.Keys = append(set.Keys, key)
	}
	if v.provider != nil {
		id, _ := t.Header["kid"].(string)
		set.Keys = append(set.Keys, v.provider.find(id, t.Method.Alg())...)
	}
	if len(set.Keys) == 0 {
		return nil, ErrUnknownKey
	}
	return set, nil
}
