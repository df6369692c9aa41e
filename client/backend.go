package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/roomcast/roomcast/internal/jsontext"
)

// maxAnswer is how much of the admin API's answer is read.
const maxAnswer = 64 << 10

// Backend publishes through a gateway's admin API, with the right to write to every room.
type Backend struct {
	// URL is that of the admin port, such as http://127.0.0.1:8081.
	URL string
	// Key is one of the gateway's --admin-key.
	Key string
	// HTTPClient makes the calls. The default is [http.DefaultClient]. Redirects are not followed.
	HTTPClient *http.Client
}

// Publish sends data to a room. It returns once the message is stored, with its cursor, which
// is empty for one that is not stored.
//
// It makes one attempt. After [ErrUnavailable], calling it again with the same
// [PublishOptions.Key] is safe in a room with history.
func (b *Backend) Publish(ctx context.Context, room string, data any, opts *PublishOptions) (cursor string, err error) {
	opts = cmp.Or(opts, &PublishOptions{})
	p, err := payloadOf(data)
	if err := cmp.Or(checkRoom(room, opts.Key, opts.Slot, opts.User), err); err != nil {
		return "", err
	}
	body := opts.addTo(jsontext.Begin(nil)).Text("user", opts.User)
	if opts.ConfirmWithin != 0 {
		body = body.Number("confirm_ms", opts.ConfirmWithin.Milliseconds())
	}
	if p.binary {
		body = body.Text("encoding", "base64").Base64("data", p.data)
	} else {
		body = body.Raw("data", p.data)
	}
	return b.post(ctx, "/api/v1/rooms/"+url.PathEscape(room)+"/messages", body.End())
}

func (b *Backend) post(ctx context.Context, path string, body []byte) (cursor string, err error) {
	base := strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(b.URL), "/"), "/api/v1")
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, base+path, bytes.NewReader(body))
	if err != nil || call.URL.Host == "" || call.URL.Scheme != "http" && call.URL.Scheme != "https" {
		return "", ErrBadRequest.errorf("the admin API's URL must look like http://HOST:PORT or https://HOST")
	}
	call.Header.Set("Authorization", "Bearer "+strings.TrimSpace(b.Key))
	call.Header.Set("Content-Type", "application/json")
	// A redirect can turn the POST into a GET, which succeeds and publishes nothing.
	caller := *cmp.Or(b.HTTPClient, http.DefaultClient)
	caller.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := caller.Do(call)
	if err != nil {
		return "", ErrUnavailable.errorf("no answer from the admin API: %w", transportCause(err))
	}
	defer response.Body.Close()
	var answer struct {
		Cursor, Detail string
		Code           Code
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch err = cmp.Or(err, json.Unmarshal(text, &answer)); {
	case err == nil && response.StatusCode == http.StatusOK:
		return answer.Cursor, nil
	case err == nil && answer.Code != "":
		return "", answer.Code.errorf("%s", answer.Detail)
	}
	return "", ErrUnavailable.errorf("the server's answer (%s) is not one of Roomcast's admin API", response.Status)
}

// transportCause leaves out the URL, which may hold a secret.
func transportCause(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}
