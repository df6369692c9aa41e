package hooks

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// askTimeout starts with the call. If it included the wait for one of the
	// maxAsking turns, a long queue would leave no call the time to finish.
	askTimeout = 3 * time.Second
	maxAsking  = 64
	// A question is refused at once if it would wait longer than expectedWait for
	// its turn, and later if it has waited maxWait all the same.
	expectedWait = 1500 * time.Millisecond
	maxWait      = 2 * time.Second
	// maxQuestions may be open. Further ones are unavailable at once.
	maxQuestions = 4096

	maxVerdicts = 50_000
	allowedFor  = 5 * time.Second
	deniedFor   = time.Second
)

var (
	errNoVerdict  = event.Unavailable.Errorf("the application's backend did not say whether this is allowed")
	errOverloaded = event.Unavailable.Errorf("the application's backend has more questions than it can answer")
)

// Options says where the backend is.
type Options struct {
	URL, Secret string
	Metrics     prometheus.Registerer
	Logger      *slog.Logger
}

type question struct {
	Action access.Action `json:"action"`
	User   string        `json:"user"`
	Room   string        `json:"room"`
}

type verdict struct {
	err   error
	until time.Time
}

// inquiry is an open question, shared by all who ask it meanwhile.
type inquiry struct {
	waiting []func(error)
	// outdated is set if the user was removed after the backend was asked.
	outdated bool
}

// Gatekeeper asks the auth hook. Any goroutine may call its methods.
type Gatekeeper struct {
	endpoint endpoint
	log      *slog.Logger
	calls    *prometheus.CounterVec
	turns    *flow.Line
	complain rate.Sometimes
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	// Answers are given under the lock, so none that Forget has outdated comes after it.
	mu        sync.Mutex
	verdicts  *simplelru.LRU[question, verdict]
	inquiries map[question]*inquiry
}

// NewGatekeeper returns a gatekeeper, which must be closed.
func NewGatekeeper(opts Options) (g *Gatekeeper, err error) {
	g = &Gatekeeper{
		log: opts.Logger, turns: flow.NewLine(maxAsking, expectedWait), inquiries: map[question]*inquiry{},
		complain: rate.Sometimes{Interval: 10 * time.Second},
		calls:    results(opts.Metrics, "roomcast_auth_hook_calls_total", "Requests that needed a call to the auth hook, by outcome.", "allowed", "denied", "failed"),
	}
	if g.endpoint, err = newEndpoint(opts.URL, opts.Secret, maxAsking); err != nil {
		return nil, err
	}
	if g.verdicts, err = simplelru.NewLRU[question, verdict](maxVerdicts, nil); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// results returns a counter whose series start at zero.
func results(registry prometheus.Registerer, name, help string, values ...string) *prometheus.CounterVec {
	counter := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
	for _, value := range values {
		counter.WithLabelValues(value)
	}
	return counter
}

// Close fails the questions that are open. None may be asked afterwards.
func (g *Gatekeeper) Close() {
	g.cancel()
	g.running.Wait()
	g.endpoint.client.CloseIdleConnections()
}

// Ask calls done with nil if the backend allows it, perhaps before it returns.
// done must neither wait nor call the gatekeeper.
func (g *Gatekeeper) Ask(action access.Action, user, room string, done func(error)) {
	q := question{action, user, room}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch v, known := g.verdicts.Get(q); {
	case known && time.Now().Before(v.until):
		done(v.err)
	case g.inquiries[q] != nil:
		g.inquiries[q].waiting = append(g.inquiries[q].waiting, done)
	case len(g.inquiries) >= maxQuestions:
		g.countFailure(errOverloaded)
		done(errOverloaded)
	default:
		g.inquiries[q] = &inquiry{waiting: []func(error){done}}
		g.running.Go(func() { g.inquire(q) })
	}
}

// Forget drops what the backend has said of a user in a room, or is about to say.
func (g *Gatekeeper) Forget(user, room string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, action := range []access.Action{access.Read, access.Write} {
		q := question{action, user, room}
		if g.verdicts.Remove(q); g.inquiries[q] != nil {
			g.inquiries[q].outdated = true
		}
	}
}

func (g *Gatekeeper) inquire(q question) {
	if !g.awaitTurn() {
		g.countFailure(errOverloaded)
		g.conclude(q, verdict{err: errOverloaded})
		return
	}
	defer g.turns.Done()
	ctx, cancel := context.WithTimeout(g.ctx, askTimeout)
	defer cancel()
	for !g.conclude(q, g.judge(ctx, q)) {
		continue
	}
}

// awaitTurn reports whether it got one.
func (g *Gatekeeper) awaitTurn() bool {
	ctx, cancel := context.WithTimeout(g.ctx, maxWait)
	defer cancel()
	return g.turns.Wait(ctx) == nil
}

func (g *Gatekeeper) countFailure(cause error) {
	g.calls.WithLabelValues("failed").Inc()
	g.complain.Do(func() { g.log.Error("the auth hook failed", "cause", cause) })
}

// conclude reports false if the backend has to be asked again.
func (g *Gatekeeper) conclude(q question, v verdict) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	open := g.inquiries[q]
	if open.outdated && v.err == nil {
		open.outdated = false
		return false
	}
	delete(g.inquiries, q)
	g.verdicts.Add(q, v)
	for _, done := range open.waiting {
		done(v.err)
	}
	return true
}

func (g *Gatekeeper) judge(ctx context.Context, q question) verdict {
	switch allowed, err := g.call(ctx, q); {
	case err != nil:
		g.countFailure(err)
		return verdict{err: errNoVerdict}
	case allowed:
		g.calls.WithLabelValues("allowed").Inc()
		return verdict{until: time.Now().Add(allowedFor)}
	}
	g.calls.WithLabelValues("denied").Inc()
	return verdict{event.Forbidden.Errorf("the application does not let this user %s in room %q", q.Action, q.Room), time.Now().Add(deniedFor)}
}

func (g *Gatekeeper) call(ctx context.Context, q question) (allowed bool, err error) {
	body, _ := json.Marshal(q) // strings cannot fail
	status, answer, err := g.endpoint.post(ctx, "msg_"+rand.Text(), body)
	var decision struct{ Allow *bool }
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return false, nil
	case err != nil:
		return false, err
	case status/100 != 2:
		return false, unexpected(status)
	case json.Unmarshal(answer, &decision) != nil || decision.Allow == nil:
		return false, errors.New(`its answer is neither {"allow":true} nor {"allow":false}`)
	}
	return *decision.Allow, nil
}
