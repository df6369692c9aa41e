package client

import (
	"io"
	"net/http"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// maxHookBody fits the largest message that a gateway can be set to allow, in base64.
const maxHookBody = 48 << 20

// VerifyHook reads the body of a call to the auth hook, the publish hook or a webhook, and returns
// it if the gateway signed it within the last 5 minutes. Otherwise the error is [ErrUnauthorized],
// or [ErrTooLarge] past 48 MiB, or [ErrBadRequest] if a secret is malformed or the body unreadable.
//
// The secret is the gateway's --hook-secret. During a rotation, give both the old and the
// new one. A signature by any of them is enough, and empty ones are skipped.
func VerifyHook(r *http.Request, secrets ...string) (body []byte, err error) {
	var verifiers []*standardwebhooks.Webhook
	for i, secret := range secrets {
		if secret = trimSecret(secret); secret == "" {
			continue
		}
		verifier, err := standardwebhooks.NewWebhook(secret)
		if err != nil {
			return nil, ErrBadRequest.errorf("secret %d is not a key in base64, with or without whsec_ before it", i+1)
		}
		verifiers = append(verifiers, verifier)
	}
	if len(verifiers) == 0 {
		return nil, ErrBadRequest.errorf("there is no secret to verify the call with")
	}
	if r.Body != nil {
		body, err = io.ReadAll(io.LimitReader(r.Body, maxHookBody+1))
	}
	if err != nil {
		return nil, ErrBadRequest.errorf("reading the call: %w", err)
	} else if len(body) > maxHookBody {
		return nil, ErrTooLarge.errorf("a call has at most %d bytes", maxHookBody)
	}
	for _, verifier := range verifiers {
		if err = verifier.Verify(body, r.Header); err == nil {
			return body, nil
		}
	}
	return nil, ErrUnauthorized.errorf("%w", err)
}
