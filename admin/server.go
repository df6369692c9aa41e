// Package admin is the gateway's second port: the REST API, its OpenAPI
// document, the health routes, metrics and profiles. Everything here runs on
// net/http's goroutines, and reaches a loop only through package rooms.
package admin

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
)

const (
	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	// writeTimeout runs from the end of the headers, so it covers the body and the work too.
	writeTimeout   = readTimeout + batchTimeout + 30*time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Options configures [NewServer]. Hub, Bus, Server and MaxData are required.
type Options struct {
	Hub    *rooms.Hub
	Bus    *bus.Bus
	Server *poller.Server
	// Keys are all valid as bearer tokens. Without one, every call is refused.
	Keys []string
	// Metrics is served at /metrics. NewServer adds the collectors of the hub, the
	// bus, the loops, the Go runtime and the process to it.
	Metrics *prometheus.Registry
	// Dashboard is given every path that is not served here, and needs no key.
	Dashboard http.Handler
	// MaxData is the hub's limit on a message's data, from which those on bodies follow.
	MaxData int
	// SpoolDir holds a backup while it is made or restored. If there is no such
	// directory, [os.TempDir] does.
	SpoolDir string
	// Version is shown in the OpenAPI document and in metrics.
	Version string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// api is what all calls share.
type api struct {
	Options
	keys    atomic.Pointer[keyring]
	answers *prometheus.CounterVec
	// spooling is held by the one backup or restore that may use the disk.
	spooling chan struct{}
}

// NewServer returns a server that has its handler and timeouts. The caller
// gives it a listener, and shuts it down.
func NewServer(opts Options) *http.Server {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Metrics = cmp.Or(opts.Metrics, prometheus.NewRegistry())
	a := &api{Options: opts, answers: registerMetrics(opts), spooling: make(chan struct{}, 1)}
	a.setKeys(opts.Keys)
	return &http.Server{
		Handler:           handler{a.router(), a},
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(opts.Logger.Handler(), slog.LevelWarn),
	}
}

func (a *api) router() *chi.Mux {
	router := chi.NewRouter()
	router.Use(routeByEncodedPath)
	a.addRoutes(router)
	router.Route("/debug/pprof", a.addProfiles)

	health := Health(a.Hub, a.Bus)
	for path, page := range map[string]http.Handler{
		"/healthz":      health,
		"/readyz":       health,
		"/metrics":      promhttp.HandlerFor(a.Metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}),
		"/openapi.json": openAPI(a.Version),
	} {
		router.Method(http.MethodGet, path, page)
		router.Method(http.MethodHead, path, page)
	}
	return router
}

// addProfiles leaves out pprof's cmdline, as the arguments may hold secrets.
func (a *api) addProfiles(router chi.Router) {
	router.Use(a.requireKey)
	router.HandleFunc("/*", pprof.Index)
	router.HandleFunc("/profile", pprof.Profile)
	router.HandleFunc("/symbol", pprof.Symbol)
	router.HandleFunc("/trace", pprof.Trace)
}

// routeByEncodedPath makes every path parameter arrive encoded. Left alone, chi
// routes by the decoded path unless it has an unusual encoding, and a handler
// could not tell the room "a%2Fb" from the room "a/b".
func routeByEncodedPath(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chi.RouteContext(r.Context()).RoutePath = encodedPath(r)
		next.ServeHTTP(w, r)
	})
}

// encodedPath prefers the path as it was sent, which EscapedPath discards if it
// has a letter outside ASCII.
func encodedPath(r *http.Request) string {
	if r.URL.RawPath != "" {
		return r.URL.RawPath
	}
	return r.URL.EscapedPath()
}
