package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// fetchPause is the least time between fetches, however many unknown keys
	// clients name. With fetchTimeout it fits the time that a hello has.
	fetchPause   = 2 * time.Second
	fetchTimeout = 3 * time.Second
	// fetchInterval is how long a key that the provider has withdrawn stays good.
	fetchInterval = 5 * time.Minute
	maxKeySet     = 1 << 20
)

// provider keeps a copy of a JSON Web Key Set. jwkset's own client would fetch
// on the caller's goroutine, which may be a loop, and does not tell a provider
// that is down from a key that is unknown.
type provider struct {
	url      string
	keys     atomic.Pointer[[]jwkset.JWK] // the last set that was fetched whole
	requests *flow.Queue[func(error)]     // at most one for each connection
	stop     func()
}

func startProvider(url string, log *slog.Logger) *provider {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	p := &provider{url: url, requests: flow.NewQueue[func(error)](), stop: func() { cancel(); <-stopped }}
	p.keys.Store(new([]jwkset.JWK))
	go func() {
		defer close(stopped)
		p.run(ctx, log)
	}()
	return p
}

func (p *provider) run(ctx context.Context, log *slog.Logger) {
	for failing := false; ctx.Err() == nil; {
		waiting := p.requests.Take(nil)
		err := p.fetch(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Error("cannot fetch the identity provider's keys; those fetched earlier stay in use", "cause", err)
		}
		failing = err != nil
		for _, done := range waiting {
			done(err)
		}
		flow.Sleep(ctx, fetchPause)
		select {
		case <-p.requests.Ready():
		case <-time.After(fetchInterval):
		case <-ctx.Done():
		}
	}
}

func (p *provider) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	var set jwkset.JWKSMarshal
	if err := json.NewDecoder(io.LimitReader(response.Body, maxKeySet)).Decode(&set); err != nil {
		return fmt.Errorf("its answer is not a key set: %w", err)
	}
	var keys []jwkset.JWK
	for _, text := range set.Keys {
		// RFC 7517, section 5: a key of a kind that is not understood spoils no other.
		key, err := jwkset.NewJWKFromMarshal(text, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && text.USE != jwkset.UseEnc {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return errors.New("its answer holds no signing key")
	}
	p.keys.Store(&keys)
	return nil
}

func (p *provider) find(id, algorithm string) (found []jwt.VerificationKey) {
	for _, key := range *p.keys.Load() {
		if text := key.Marshal(); (id == "" || text.KID == id) && (text.ALG == "" || text.ALG.String() == algorithm) {
			found = append(found, key.Key())
		}
	}
	return found
}
