// Package pusherapi is Pusher Channels' signed HTTP API, by which a backend triggers events and
// asks about channels. It runs on net/http's goroutines.
package pusherapi

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/handoff"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

// workTimeout leaves time for the answer within that of the clients' port.
const workTimeout = 8 * time.Second

// root starts the part of a path that is signed. What comes before it is a proxy's.
const root = "/apps/"

// IsPath reports whether a path is one of the API's.
func IsPath(path string) bool { return strings.Contains(path, root) }

// API is an http.Handler for the paths of [IsPath].
type API struct {
	app     func() *pusherwire.App
	control *control.Control
	hub     *hub.Hub
	answers map[int]prometheus.Counter // by status
}

var statuses = map[event.Code]int{
	event.BadRequest:   http.StatusBadRequest,
	event.Unauthorized: http.StatusUnauthorized,
	event.Forbidden:    http.StatusForbidden,
	event.LimitReached: http.StatusForbidden,
	event.NotFound:     http.StatusNotFound,
	event.TooLarge:     http.StatusRequestEntityTooLarge,
	event.RateLimited:  http.StatusTooManyRequests,
	event.Internal:     http.StatusInternalServerError,
	event.Unavailable:  http.StatusServiceUnavailable,
}

// New takes a function that returns the application as it is configured now.
func New(app func() *pusherwire.App, c *control.Control, metrics prometheus.Registerer) *API {
	counter := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "roomcast_pusher_api_requests_total", Help: "Answers of Pusher's HTTP API.",
	}, []string{"code"})
	a := &API{app: app, control: c, hub: c.Hub(), answers: map[int]prometheus.Counter{http.StatusOK: counter.WithLabelValues("200")}}
	for _, status := range statuses {
		a.answers[status] = counter.WithLabelValues(strconv.Itoa(status))
	}
	return a
}

// call is a request whose signature has been checked.
type call struct {
	method string
	// route is the path after the application's id.
	route string
	query query
	body  []byte
}

// ServeHTTP answers an error in plain text, as Pusher does.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var answer any
	c, err := authenticate(a.app(), w, r)
	if err == nil {
		handoff.KeepAlive(w, r)
		ctx, cancel := context.WithTimeout(context.Background(), workTimeout)
		defer cancel()
		answer, err = a.serve(ctx, c)
	}
	if err != nil {
		e := event.AsError(err)
		a.answers[statuses[e.Code]].Inc()
		http.Error(w, e.Message, statuses[e.Code])
		return
	}
	body := []byte("{}")
	if answer != nil {
		body, _ = json.Marshal(answer) // it holds only strings, numbers and valid JSON
	}
	a.answers[http.StatusOK].Inc()
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
}

// serve returns nil for the answer {}.
func (a *API) serve(ctx context.Context, c call) (any, error) {
	if err := a.hub.CheckReady(); err != nil {
		return nil, err
	}
	switch c.method + " " + c.route {
	case "POST /events":
		return a.trigger(ctx, c)
	case "POST /batch_events":
		return a.triggerBatch(ctx, c)
	case "GET /channels":
		return a.listChannels(ctx, c)
	}
	if user, found := between(c.route, "/users/", "/terminate_connections"); found && c.method == http.MethodPost {
		return nil, a.terminate(ctx, user)
	}
	if name, found := between(c.route, "/channels/", "/users"); found && c.method == http.MethodGet {
		return a.listUsers(ctx, pusherwire.Channel(name))
	}
	if name, found := strings.CutPrefix(c.route, "/channels/"); found && c.method == http.MethodGet {
		return a.showChannel(ctx, c, pusherwire.Channel(name))
	}
	return nil, event.NotFound.Errorf("the API has no %s %.200q", c.method, c.route)
}

func between(text, prefix, suffix string) (string, bool) {
	text, starts := strings.CutPrefix(text, prefix)
	text, ends := strings.CutSuffix(text, suffix)
	return text, starts && ends
}

func (a *API) terminate(ctx context.Context, user string) error {
	if err := pusherwire.CheckUser(user); err != nil {
		return err
	}
	if missing := a.control.Terminate(ctx, user, hub.Pusher).Missing; len(missing) > 0 {
		return event.Unavailable.Errorf("the user may still be connected to a node that did not answer: %s", strings.Join(missing, ", "))
	}
	return nil
}
