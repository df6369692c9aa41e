// Package hooks calls the application's backend: the auth hook, which decides on a request,
// and webhooks, which report events. Loops only queue work here. Every HTTP call is made on a
// goroutine of this package.
package hooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// maxAnswer is how much of the backend's answer is read, beside a message's data.
const maxAnswer = 64 << 10

// CheckSecret says why a secret cannot be used to sign calls. The error does not quote the
// secret.
func CheckSecret(secret string) error {
	switch _, err := standardwebhooks.NewWebhook(secret); {
	case secret == "":
		return errors.New("it is needed to sign calls to the backend")
	case err != nil:
		return errors.New("Standard Webhooks libraries expect a key in base64, with or without whsec_ before it") //nolint:staticcheck // a proper name
	}
	return nil
}

// endpoint is one of the backend's URLs.
type endpoint struct {
	target *atomic.Pointer[target]
	client *http.Client
	// maxAnswer is how much of an answer is read.
	maxAnswer int64
}

// target is what a reload replaces of an endpoint.
type target struct {
	url     string
	secrets []string
}

// sign returns a signature by each secret, so that the backend may know any one of them.
func (t *target) sign(id string, now time.Time, body []byte) (string, error) {
	signatures := make([]string, len(t.secrets))
	for i, secret := range t.secrets {
		signer, err := standardwebhooks.NewWebhook(secret)
		if err == nil {
			signatures[i], err = signer.Sign(id, now, body)
		}
		if err != nil {
			return "", err
		}
	}
	return strings.Join(signatures, " "), nil
}

// newEndpoint takes secrets that have passed [CheckSecret].
func newEndpoint(opts Options, connections int) endpoint {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = connections, connections
	// A redirect could take a signed request to somebody else.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	e := endpoint{new(atomic.Pointer[target]), &http.Client{Transport: transport, CheckRedirect: stay}, maxAnswer}
	e.redirect(opts)
	return e
}

// redirect applies to the calls that begin after it.
func (e endpoint) redirect(opts Options) {
	e.target.Store(&target{opts.URL, append([]string{opts.Secret}, opts.ExtraSecrets...)})
}

// post makes a call that is signed as Standard Webhooks says.
func (e endpoint) post(ctx context.Context, id string, body []byte) (status int, answer []byte, err error) {
	to, now := e.target.Load(), time.Now()
	signature, err := to.sign(id, now, body)
	if err != nil {
		return 0, nil, err
	}
	header := http.Header{}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return e.send(ctx, to.url, header, body)
}

// send returns errors without the address, which may hold a secret.
func (e endpoint) send(ctx context.Context, address string, header http.Header, body []byte) (status int, answer []byte, err error) {
	defer func() {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Roomcast")
	// This is not sent. It lets net/http try again when the backend has just closed an idle connection.
	request.Header["Idempotency-Key"] = nil
	response, err := e.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, e.maxAnswer))
	return response.StatusCode, answer, err
}

func unexpected(status int) error {
	return fmt.Errorf("it answered %d %s", status, http.StatusText(status))
}
