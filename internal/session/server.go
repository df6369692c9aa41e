// Package session speaks version 1 of the client protocol: JSON requests,
// replies and pushes over a WebSocket. It leaves rights to package access and
// everything about rooms to package rooms. A session runs on its connection's
// loop, and never waits.
package session

import (
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/wsconn"
)

// Path is where clients connect.
const Path = "/ws"

const (
	subprotocol = "roomcast.v1"
	helloTime   = 10 * time.Second
)

// Options configures [Endpoint].
type Options struct {
	Hub     *rooms.Hub
	Tokens  *auth.Verifier
	Rules   access.Rules
	Origins access.Origins
	Proxies access.Proxies
	// AskBackend calls the auth hook, and then done, from any goroutine and
	// perhaps before it returns. It is needed if a rule says so.
	AskBackend func(action access.Action, user, room string, done func(error))
	// Dev lets a hello name its own user.
	Dev bool

	MaxMessage, MaxQueue int
	// Zero means no limit for each of these.
	Rate, MaxConnections, MaxPerUser, MaxPerAddress int
	Heartbeat                                       time.Duration

	// Node and KeyWindow are told to clients.
	Node      string
	KeyWindow time.Duration
	Metrics   prometheus.Registerer
	Logger    *slog.Logger
}

// server is what all sessions share.
type server struct {
	Options
	metrics
	welcome []byte // the part of hello's reply that is the same for all

	connections access.Quota[struct{}]
	users       access.Quota[string]
	sites       access.Quota[netip.Prefix]

	verifying flow.Admission // to the workers, for tokens
	complain  rate.Sometimes
}

// Endpoint returns the settings that serve the protocol. The caller adds what
// concerns the transport alone, such as TLS.
func Endpoint(opts Options) wsconn.Options {
	sv := &server{Options: opts, metrics: newMetrics(opts.Metrics), welcome: encodeWelcome(opts), complain: rate.Sometimes{Interval: 10 * time.Second}}
	sv.connections.Limit, sv.users.Limit, sv.sites.Limit = opts.MaxConnections, opts.MaxPerUser, opts.MaxPerAddress
	sv.verifying.MaxWait = maxVerifyWait
	return wsconn.Options{
		Open: sv.open, Path: Path, Subprotocols: []string{subprotocol}, CheckOrigin: sv.checkOrigin,
		TextOnly: true, MaxMessage: opts.MaxMessage, MaxQueue: opts.MaxQueue,
		Heartbeat: opts.Heartbeat, Beat: []byte(`{"op":"beat"}`),
		SlowCode: closeTooSlow, TimeoutCode: closeTimedOut,
		OnRefusal: func(cause string) { sv.refusals.WithLabelValues(cause).Inc() },
		OnLimit:   func(cause string) { sv.limits.WithLabelValues(cause).Inc() },
	}
}

// checkOrigin logs a refusal, because a browser does not show its reason.
func (sv *server) checkOrigin(origin, host string) bool {
	allowed := sv.Origins.Check(origin, host)
	if !allowed {
		sv.complain.Do(func() {
			sv.Logger.Warn("refused a page that is not in --allowed-origins", "origin", fmt.Sprintf("%.200s", origin))
		})
	}
	return allowed
}

func (sv *server) open(conn *wsconn.Conn, request wsconn.Request) wsconn.Handler {
	s := &session{server: sv, conn: conn}
	if sv.MaxPerAddress > 0 || len(sv.Proxies) > 0 {
		address := sv.Proxies.Client(conn.Transport().RemoteAddr().Addr(), request.Header("X-Forwarded-For"))
		s.address = &address
	}
	if err := s.takePlace(); err != nil {
		s.end(noID, err)
	} else {
		conn.SetTimer(helloTime)
	}
	return s
}

func (s *session) takePlace() error {
	sv := s.server
	if err := sv.Hub.Admitting(); err != nil {
		return err
	}
	if !sv.connections.Take(struct{}{}) {
		return overloaded("this node has its limit of %d connections", sv.MaxConnections)
	}
	if s.address != nil && !sv.sites.Take(access.Site(*s.address)) {
		sv.connections.Release(struct{}{})
		return overloaded("one address may have %d connections", sv.MaxPerAddress)
	}
	s.hasPlace = true
	return nil
}

func (s *session) releasePlace() {
	sv := s.server
	if s.hasPlace {
		sv.connections.Release(struct{}{})
		if s.address != nil {
			sv.sites.Release(access.Site(*s.address))
		}
	}
	if s.client != nil {
		sv.users.Release(s.client.User())
	}
}
