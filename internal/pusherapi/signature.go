package pusherapi

import (
	"crypto/md5"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

const (
	// maxClockSkew is how far a request's time may be from ours, in seconds.
	maxClockSkew = 600
	// maxBody has room for a full batch, even if every byte of its data is escaped.
	maxBody       = 1 << 20
	maxParameters = 32
)

type parameter struct{ key, value string }

// query is sorted by key.
type query []parameter

// parseQuery lowers the keys. Unlike url.ParseQuery it allows a semicolon, which a channel's
// name may have and not every library escapes.
func parseQuery(raw string) (query, error) {
	q := make(query, 0, 8)
	for pair := range strings.SplitSeq(raw, "&") {
		if pair == "" {
			continue
		}
		key, value, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(key)
		value, err := url.QueryUnescape(value)
		key = strings.ToLower(key)
		i, repeated := q.search(key)
		if keyErr != nil || err != nil || repeated || len(q) == maxParameters {
			return nil, event.BadRequest.Errorf("the query is malformed, repeated or too long at %.100q", pair)
		}
		q = slices.Insert(q, i, parameter{key, value})
	}
	return q, nil
}

func (q query) search(key string) (int, bool) {
	return slices.BinarySearchFunc(q, key, func(p parameter, key string) int { return strings.Compare(p.key, key) })
}

func (q query) get(key string) string {
	if i, found := q.search(key); found {
		return q[i].value
	}
	return ""
}

// signedText returns what a request's signature is of.
func signedText(method, path string, q query) []byte {
	text := append(append(append(append(make([]byte, 0, 256), method...), '\n'), path...), '\n')
	start := len(text)
	for _, p := range q {
		if p.key == "auth_signature" {
			continue
		}
		if len(text) > start {
			text = append(text, '&')
		}
		text = append(append(append(text, p.key...), '='), p.value...)
	}
	return text
}

// authenticate reads the body only of a request whose query is signed.
func authenticate(app *pusherwire.App, w http.ResponseWriter, r *http.Request) (c call, err error) {
	path := r.URL.Path[strings.Index(r.URL.Path, root):]
	id, _, _ := strings.Cut(path[len(root):], "/")
	c.method, c.route = r.Method, path[len(root)+len(id):]
	if c.query, err = parseQuery(r.URL.RawQuery); err != nil {
		return c, err
	}
	if err = checkSignature(app, r.Method, path, c.query); err != nil {
		return c, err
	}
	if id != app.ID {
		return c, event.NotFound.Errorf("the app id %.100q is not the gateway's --pusher-app-id", id)
	}
	if c.body, err = readBody(w, r); err != nil {
		return c, err
	}
	// The protocol chose MD5.
	if given, sum := c.query.get("body_md5"), md5.Sum(c.body); (given != "" || len(c.body) > 0) && !strings.EqualFold(given, hex.EncodeToString(sum[:])) {
		return c, event.Unauthorized.Errorf("Invalid body_md5: it is missing, or not that of the body")
	}
	if !utf8.Valid(c.body) {
		return c, event.BadRequest.Errorf("the body must be valid UTF-8")
	}
	return c, nil
}

// checkSignature's messages start as Pusher's do, since that is what people search for.
func checkSignature(app *pusherwire.App, method, path string, q query) error {
	text, signature, now := signedText(method, path, q), q.get("auth_signature"), time.Now().Unix()
	switch sent, err := strconv.ParseInt(q.get("auth_timestamp"), 10, 64); {
	case q.get("auth_key") != app.Key:
		return event.Unauthorized.Errorf("Unknown auth_key: it is missing, or not the gateway's --pusher-key")
	case q.get("auth_version") != "1.0":
		return event.Unauthorized.Errorf("Unsupported auth_version: it must be 1.0")
	case err != nil || sent < now-maxClockSkew || sent > now+maxClockSkew:
		return event.Unauthorized.Errorf("Timestamp expired: auth_timestamp must be within %d s of the gateway's time, %d", maxClockSkew, now)
	case app.Verify(text, signature):
	case app.Verify(signedText(method, (&url.URL{Path: path}).EscapedPath(), q), signature):
		// Libraries differ on whether a user id is escaped before the path is signed.
	default:
		return event.Unauthorized.Errorf("Invalid signature: you should have sent HmacSHA256Hex(%.1000q, your_secret_key)", text)
	}
	return nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, event.TooLarge.Errorf("a body has at most %d bytes", maxBody)
	}
	return body, event.AsBadRequest(err)
}
