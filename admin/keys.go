package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/roomcast/roomcast/rooms"
)

// keyring holds digests, so that a comparison's time depends on neither a key's
// content nor its length.
type keyring [][sha256.Size]byte

func newKeyring(keys []string) (ring keyring) {
	for _, key := range keys {
		ring = append(ring, sha256.Sum256([]byte(key)))
	}
	return ring
}

// position counts from one, and is zero for a key that is not on the ring.
func (ring keyring) position(key string) (position int) {
	digest := sha256.Sum256([]byte(key))
	for i := range ring {
		position = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], ring[i][:]), i+1, position)
	}
	return position
}

// handler is the admin port's. The gateway finds SetKeys on it by an interface, since
// replacing keys is no part of this package's public API.
type handler struct {
	http.Handler
	api *api
}

// SetKeys replaces [Options.Keys] for later calls. Any goroutine may call it.
func (h handler) SetKeys(keys []string) { h.api.setKeys(keys) }

func (a *api) setKeys(keys []string) { a.keys.Store(new(newKeyring(keys))) }

// checkKey returns the position of the caller's admin key. If that is zero, it has refused the call.
func (a *api) checkKey(w http.ResponseWriter, r *http.Request) int {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	key = strings.TrimSpace(key)
	cause := "the admin key is wrong"
	if !strings.EqualFold(scheme, "Bearer") || key == "" {
		cause = `the admin key is missing: send the header "Authorization: Bearer KEY"`
	} else if position := a.keys.Load().position(key); position > 0 {
		return position
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="roomcast"`)
	a.refuse(w, problemOf(rooms.Unauthorized.Errorf("%s", cause)))
	return 0
}

func (a *api) requireKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.checkKey(w, r) > 0 {
			next.ServeHTTP(w, r)
		}
	})
}
