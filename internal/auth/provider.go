package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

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
)

var errProviderDown = errors.New("the identity provider's keys cannot be fetched just now")

// provider keeps a copy of a JSON Web Key Set. jwkset's own client would fetch
// on the caller's goroutine, which may be a loop, and does not tell a provider
// that is down from a key that is unknown.
type provider struct {
	keys     atomic.Pointer[fetchedKeys]
	requests *flow.Queue[func(error)] // at most one for each connection
	stop     func()
	log      *slog.Logger

	// What was last logged, so that it is not repeated. Both belong to run's goroutine.
	failure error
	faults  []string
}

// fetchedKeys is the last set that was fetched whole from a URL. Nothing is fetched from an empty one.
type fetchedKeys struct {
	url  string
	keys []signingKey
}

// setURL drops the keys of another URL, and has the new one's fetched.
func (p *provider) setURL(url string) {
	if p.keys.Load().url != url {
		p.keys.Store(&fetchedKeys{url: url})
		p.requests.Put(func(error) {})
	}
}

func startProvider(url string, log *slog.Logger) *provider {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	p := &provider{log: log, requests: flow.NewQueue[func(error)](), stop: func() { cancel(); <-stopped }}
	p.keys.Store(&fetchedKeys{url: url})
	go func() {
		defer close(stopped)
		p.run(ctx)
	}()
	return p
}

func (p *provider) run(ctx context.Context) {
	for ctx.Err() == nil {
		waiting := p.requests.Take(nil)
		cause := p.refresh(ctx)
		err := forClients(cause)
		if err != nil && !errors.Is(err, p.failure) && ctx.Err() == nil {
			p.log.Error("cannot fetch the identity provider's keys; those fetched earlier stay in use", "cause", cause)
		}
		p.failure = err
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

// forClients returns an error that hides the provider's address and the network's details.
func forClients(cause error) error {
	if _, wrongAnswer := errors.AsType[notAKeySet](cause); cause == nil || wrongAnswer {
		return cause
	}
	return errProviderDown
}

func (p *provider) refresh(ctx context.Context) error {
	former := p.keys.Load()
	if former.url == "" {
		return nil
	}
	text, err := fetchKeySet(ctx, former.url)
	if err != nil {
		return err
	}
	keys, faults, err := parseKeySet(text)
	if len(faults) > 0 && !slices.Equal(faults, p.faults) {
		p.log.Warn("some of the identity provider's keys cannot be used", "count", len(faults), "causes", fmt.Sprintf("%.2000s", strings.Join(faults, "; ")))
	}
	if p.faults = faults; err == nil {
		p.keys.CompareAndSwap(former, &fetchedKeys{former.url, keys}) // unless the URL has changed meanwhile
	}
	return err
}

// fetchKeySet reads one byte more than a key set may have, so that a larger one is noticed.
func fetchKeySet(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxKeySet+1))
}

func (p *provider) find(id, algorithm string) (found []jwt.VerificationKey) {
	for _, key := range p.keys.Load().keys {
		if key.matches(id, algorithm) {
			found = append(found, key.public)
		}
	}
	return found
}
