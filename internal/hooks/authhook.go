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
	// askTimeout starts when the HTTP call does. If it included the wait for one of the maxAsking
	// turns, a long queue would leave no call enough time to finish.
	askTimeout = 3 * time.Second
	maxAsking  = 64
	// A question is refused at once if it would wait longer than expectedWait for
	// its turn, and later if it has waited maxWait all the same.
	expectedWait = 1500 * time.Millisecond
	maxWait      = 2 * time.Second
	// maxQuestions is how many may be unanswered. Further ones fail at once as unavailable.
	maxQuestions = 4096

	maxVerdicts = 50_000
	allowedFor  = 5 * time.Second
	deniedFor   = time.Second
)

var (
	errNoVerdict  = event.Unavailable.Errorf("the application's backend did not say whether this is allowed")
	errOverloaded = event.Unavailable.Errorf("the application's backend has more questions than it can answer")
	errNoDecision = errors.New(`its answer is neither {"allow":true} nor {"allow":false}`)
)

// Options says where the backend is.
type Options struct {
	URL, Secret string
	// ExtraSecrets sign every call too.
	ExtraSecrets []string
	Metrics      prometheus.Registerer
	Logger       *slog.Logger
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

// pendingQuestion is a question that has no answer yet. All who ask it meanwhile share it.
type pendingQuestion struct {
	waiting []func(error)
	// outdated is set if the user was added or removed, or the configuration reloaded, after the backend was asked.
	outdated bool
}

// AuthHook asks the auth hook. Any goroutine may call its methods.
type AuthHook struct {
	endpoint   endpoint
	log        *slog.Logger
	calls      *prometheus.CounterVec
	turns      *flow.Line
	logFailure rate.Sometimes
	ctx        context.Context
	cancel     context.CancelFunc
	running    sync.WaitGroup

	// Callbacks get their answers under the lock, so no answer from before a Forget is given after
	// it.
	mu       sync.Mutex
	verdicts *simplelru.LRU[question, verdict]
	pending  map[question]*pendingQuestion
}

// NewAuthHook returns an AuthHook, which must be closed.
func NewAuthHook(opts Options) (h *AuthHook, err error) {
	h = &AuthHook{
		endpoint: newEndpoint(opts, maxAsking), log: opts.Logger, turns: flow.NewLine(maxAsking, expectedWait), pending: map[question]*pendingQuestion{},
		logFailure: rate.Sometimes{Interval: 10 * time.Second},
		calls:      results(opts.Metrics, "roomcast_auth_hook_calls_total", "Requests that needed a call to the auth hook, by outcome.", "allowed", "denied", "failed"),
	}
	if h.verdicts, err = simplelru.NewLRU[question, verdict](maxVerdicts, nil); err != nil {
		return nil, err
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h, nil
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
func (h *AuthHook) Close() {
	h.cancel()
	h.running.Wait()
	h.endpoint.client.CloseIdleConnections()
}

// Ask calls done with nil if the backend allows it, perhaps before it returns.
// done must neither wait nor call the AuthHook.
func (h *AuthHook) Ask(action access.Action, user, room string, done func(error)) {
	q := question{action, user, room}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch v, known := h.verdicts.Get(q); {
	case known && time.Now().Before(v.until):
		done(v.err)
	case h.pending[q] != nil:
		h.pending[q].waiting = append(h.pending[q].waiting, done)
	case len(h.pending) >= maxQuestions:
		h.countFailure(errOverloaded)
		done(errOverloaded)
	default:
		h.pending[q] = &pendingQuestion{waiting: []func(error){done}}
		h.running.Go(func() { h.answerQuestion(q) })
	}
}

// Forget discards the cached answers for a user in a room. If a call for them is under way,
// its answer is discarded too, and the backend is asked again.
func (h *AuthHook) Forget(user, room string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, action := range []access.Action{access.Read, access.Write} {
		q := question{action, user, room}
		if h.verdicts.Remove(q); h.pending[q] != nil {
			h.pending[q].outdated = true
		}
	}
}

// Redirect gives later calls another URL and other secrets, and is Forget for all users and rooms.
func (h *AuthHook) Redirect(opts Options) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endpoint.redirect(opts)
	h.verdicts.Purge()
	for _, open := range h.pending {
		open.outdated = true
	}
}

func (h *AuthHook) answerQuestion(q question) {
	if !awaitTurn(h.ctx, h.turns) {
		h.countFailure(errOverloaded)
		h.finishQuestion(q, verdict{err: errOverloaded})
		return
	}
	defer h.turns.Done()
	ctx, cancel := context.WithTimeout(h.ctx, askTimeout)
	defer cancel()
	for !h.finishQuestion(q, h.fetchVerdict(ctx, q)) {
		continue
	}
}

// awaitTurn reports whether a call's turn came in time.
func awaitTurn(ctx context.Context, turns *flow.Line) bool {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	return turns.Wait(ctx) == nil
}

func (h *AuthHook) countFailure(cause error) {
	h.calls.WithLabelValues("failed").Inc()
	h.logFailure.Do(func() { h.log.Error("the auth hook failed", "cause", cause) })
}

// finishQuestion caches a verdict and gives it to those who wait. It reports false, and does
// neither, if the backend has to be asked again.
func (h *AuthHook) finishQuestion(q question, v verdict) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	open := h.pending[q]
	if open.outdated && !v.until.IsZero() { // a failure has no answer to discard
		open.outdated = false
		return false
	}
	delete(h.pending, q)
	h.verdicts.Add(q, v)
	for _, done := range open.waiting {
		done(v.err)
	}
	return true
}

func (h *AuthHook) fetchVerdict(ctx context.Context, q question) verdict {
	switch allowed, err := h.call(ctx, q); {
	case err != nil:
		h.countFailure(err)
		return verdict{err: errNoVerdict}
	case allowed:
		h.calls.WithLabelValues("allowed").Inc()
		return verdict{until: time.Now().Add(allowedFor)}
	}
	h.calls.WithLabelValues("denied").Inc()
	return verdict{event.Forbidden.Errorf("the application does not let this user %s in room %q", q.Action, q.Room), time.Now().Add(deniedFor)}
}

func (h *AuthHook) call(ctx context.Context, q question) (allowed bool, err error) {
	body, _ := json.Marshal(q) // strings cannot fail
	status, answer, err := h.endpoint.post(ctx, "msg_"+rand.Text(), body)
	var decision struct{ Allow *bool }
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return false, nil
	case err != nil:
		return false, err
	case status/100 != 2:
		return false, unexpected(status)
	case json.Unmarshal(answer, &decision) != nil || decision.Allow == nil:
		return false, errNoDecision
	}
	return *decision.Allow, nil
}
