package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/roomcast/roomcast/internal/testkit"
)

const hookSecret = "whsec_dGhlIGtleSB0aGF0IHNpZ25zIGhvb2tzIGluIHRlc3Rz"

// call is a request that the backend got: a question, or a webhook.
type call struct {
	Action, User, Room string

	ID, Type  string
	Timestamp time.Time
	Data      struct {
		User, Room, Cursor string
		Data               json.RawMessage
	}
}

// startBackend verifies each call's signature before it answers.
func startBackend(t *testing.T, answer func(http.ResponseWriter, *http.Request, call)) (url string) {
	verifier, err := standardwebhooks.NewWebhook(hookSecret)
	testkit.Check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // its sender was killed
		}
		c := call{ID: r.Header.Get("webhook-id")}
		if verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &c) != nil || r.URL.Path != "/hook" {
			t.Errorf("a bad call: %s %s %s", r.Method, r.URL, body)
		}
		answer(w, r, c)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hook"
}
