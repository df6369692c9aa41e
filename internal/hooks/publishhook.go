package hooks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/jsontext"
)

const (
	// maxProposing is how many turns there are of each of the hook's two kinds.
	maxProposing = 128
	// maxProposedBytes bounds the proposals that are in line, each of which is
	// charged its data and proposalCharge for its goroutine.
	maxProposedBytes, proposalCharge = 32 << 20, 8 << 10
	// maxReason is how many bytes of a refusal's reason the client is given.
	maxReason = 1024
)

// PublishHook has the backend decide on clients' publishes and edits. It remembers
// no answer. Any goroutine may call its methods.
type PublishHook struct {
	endpoint endpoint
	maxData  int
	// Any call may take one of spareTurns, but none waits for one. The line is only for clients
	// that have no other call open, so a few that publish a lot cannot keep all others waiting.
	spareTurns chan struct{}
	line       *flow.Line
	charged    atomic.Int64 // for the proposals in the line

	log        *slog.Logger
	logFailure rate.Sometimes
	calls      *prometheus.CounterVec
	took       prometheus.Histogram

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewPublishHook returns a hook that must be closed. maxData bounds the data that an answer may bring.
func NewPublishHook(opts Options, maxData int) *PublishHook {
	h := &PublishHook{
		endpoint: newEndpoint(opts, 2*maxProposing), maxData: maxData, log: opts.Logger, logFailure: rate.Sometimes{Interval: 10 * time.Second},
		calls: results(opts.Metrics, "roomcast_publish_hook_calls_total", "Publishes and edits that needed a call to the publish hook, by outcome.",
			"allowed", "replaced", "denied", "failed", "overloaded"),
		took: promauto.With(opts.Metrics).NewHistogram(prometheus.HistogramOpts{
			Name: "roomcast_publish_hook_duration_seconds", Help: "Time that a call to the publish hook took.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5},
		}),
	}
	h.endpoint.maxAnswer += 2 * int64(maxData) // in base64, it grows by a third
	h.spareTurns, h.line = make(chan struct{}, maxProposing), flow.NewLine(maxProposing, expectedWait)
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// Redirect gives later calls another URL and other secrets.
func (h *PublishHook) Redirect(opts Options) { h.endpoint.redirect(opts) }

// Close fails the proposals that are open. None may be made afterwards.
func (h *PublishHook) Close() {
	h.cancel()
	h.running.Wait()
	h.endpoint.client.CloseIdleConnections()
}

// Ask retains p.Data, and never waits. It calls done, from any goroutine and perhaps before it
// returns, with the data to publish. further says that the client has other calls open. If no
// turn is free for such a call, Ask does nothing but report false, and the client must hold back.
func (h *PublishHook) Ask(p access.Proposal, further bool, done func(access.Content, error)) (taken bool) {
	select {
	case h.spareTurns <- struct{}{}:
		h.running.Go(func() {
			content, err := h.decide(p)
			<-h.spareTurns
			done(content, err)
		})
		return true
	default:
		if !further {
			h.askInLine(p, done)
		}
		return !further
	}
}

func (h *PublishHook) askInLine(p access.Proposal, done func(access.Content, error)) {
	charge := int64(len(p.Data) + proposalCharge)
	refuse := func() {
		h.charged.Add(-charge)
		done(access.Content{}, h.fail("overloaded", errOverloaded, errOverloaded))
	}
	// Only what was there before counts, so that the largest message fits an empty line.
	if h.charged.Add(charge)-charge >= maxProposedBytes {
		refuse()
		return
	}
	h.running.Go(func() {
		if !awaitTurn(h.ctx, h.line) {
			refuse()
			return
		}
		h.charged.Add(-charge)
		content, err := h.decide(p)
		h.line.Done()
		done(content, err)
	})
}

func (h *PublishHook) decide(p access.Proposal) (access.Content, error) {
	switch d, err := h.call(p); {
	case err != nil:
		return access.Content{}, h.fail("failed", err, errNoVerdict)
	case !d.allow:
		h.calls.WithLabelValues("denied").Inc()
		return access.Content{}, event.Forbidden.Errorf("%s", cmp.Or(d.reason, "the application does not allow this message"))
	case d.replacement != nil:
		h.calls.WithLabelValues("replaced").Inc()
		return *d.replacement, nil
	}
	h.calls.WithLabelValues("allowed").Inc()
	return p.Content, nil
}

// fail counts and logs a cause, and returns what the client is told instead.
func (h *PublishHook) fail(result string, cause, told error) error {
	h.calls.WithLabelValues(result).Inc()
	h.logFailure.Do(func() { h.log.Error("the publish hook failed", "cause", cause) })
	return told
}

func (h *PublishHook) call(p access.Proposal) (decision, error) {
	ctx, cancel := context.WithTimeout(h.ctx, askTimeout)
	defer cancel()
	began := time.Now()
	status, answer, err := h.endpoint.post(ctx, "msg_"+rand.Text(), encodeProposal(p))
	if h.took.Observe(time.Since(began).Seconds()); err != nil {
		return decision{}, err
	}
	d, err := parseDecision(answer, h.maxData)
	// A bare 401 or 403 is no verdict: it is also what a backend with the wrong secret answers.
	if refusal := status == http.StatusForbidden && err == nil && !d.allow; status/100 != 2 && !refusal {
		return decision{}, unexpected(status)
	}
	if int64(len(answer)) == h.endpoint.maxAnswer {
		return decision{}, fmt.Errorf("its answer has %d bytes or more", len(answer))
	}
	return d, err
}

func encodeProposal(p access.Proposal) []byte {
	o := jsontext.Begin(make([]byte, 0, event.DataSize(p.Data, p.Binary)+event.Overhead)).
		Text("action", string(p.Action)).Text("user", p.User).Text("room", p.Room).
		Text("key", p.Key).Text("slot", p.Slot).Text("target", p.Target)
	if p.Volatile {
		o = o.Flag("volatile", true)
	}
	return event.AddData(o, p.Data, p.Binary).End()
}

// decision is the hook's answer.
type decision struct {
	allow       bool
	reason      string
	replacement *access.Content // nil to keep the data
}

// parseDecision holds a replacement to the rules for a client's own data.
func parseDecision(answer []byte, maxData int) (d decision, err error) {
	fields := map[string][]byte{}
	err = jsontext.ScanObject(bytes.TrimPrefix(answer, []byte("\ufeff")), func(key, value []byte) { fields[string(key)] = value })
	allow := string(fields["allow"])
	switch {
	case errors.Is(err, jsontext.ErrTooDeep):
		return d, fmt.Errorf("its answer nests more than %d deep", jsontext.MaxDepth)
	case allow == "false":
		reason := textOf(fields["reason"])
		return decision{reason: strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")}, nil
	case allow != "true":
		return d, errNoDecision
	case fields["data"] == nil:
		return decision{allow: true}, nil
	case !utf8.Valid(fields["data"]):
		return d, errors.New(`the "data" of its answer is not UTF-8`)
	}
	encoding := string(fields["encoding"])
	if encoding == "null" || strings.HasPrefix(encoding, `"`) {
		encoding = textOf(fields["encoding"])
	}
	data, binary, err := event.ReadData(fields["data"], encoding)
	if err != nil {
		return d, fmt.Errorf("in its answer, %w", err)
	}
	if len(data) > maxData {
		return d, fmt.Errorf(`the "data" of its answer may have at most %d bytes, not %d`, maxData, len(data))
	}
	return decision{allow: true, replacement: &access.Content{Data: data, Binary: binary}}, nil
}

// textOf takes valid JSON or nothing, and returns "" for all but a string.
func textOf(value []byte) string {
	if len(value) == 0 || value[0] != '"' {
		return ""
	}
	return string(jsontext.Unquote(value))
}
