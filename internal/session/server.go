// Package session is one connection in any dialect: sign-in, rights, limits and
// the order of replies. A dialect reads requests from bytes and encodes the
// replies; everything about rooms is left to the hub.
//
// A session runs on its connection's loop, and never waits.
package session

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/hub"
)

// Options configures [NewServer].
type Options struct {
	Hub    *hub.Hub
	Tokens *auth.Verifier
	// Rules and Origins hold until [Server.SetAccess] is called.
	Rules   access.Rules
	Origins access.Origins
	Proxies access.Proxies
	// AskBackend calls the auth hook, and then done, from any goroutine and
	// perhaps before it returns. It is needed if a rule says so.
	AskBackend func(action access.Action, user, room string, done func(error))
	// AskPublishHook is the same for the publish hook, and retains the proposal's data. further
	// says that the client has other calls open. Such a call may be put off, which is reported as false.
	AskPublishHook func(p access.Proposal, further bool, done func(access.Content, error)) (taken bool)
	// Dev lets a client name its own user.
	Dev bool

	// Zero means no limit for each of these.
	Rate, MaxConnections, MaxPerUser, MaxPerAddress int

	// Terms are told to clients when they sign in.
	Terms Terms

	Metrics prometheus.Registerer
	Logger  *slog.Logger
}

// Terms is what a client needs to know of its node, beside the Rate.
type Terms struct {
	Node       string
	MaxMessage int
	// Heartbeat may be zero, for none.
	Heartbeat, KeyWindow time.Duration
}

// Server is what all sessions of a node share, whatever their dialect.
type Server struct {
	Options
	metrics

	access atomic.Pointer[accessSettings]

	connections access.Quota[struct{}]
	users       access.Quota[string]
	sites       access.Quota[netip.Prefix]

	verifying flow.Admission // to the workers, for tokens
	complain  rate.Sometimes
}

// NewServer registers the sessions' metrics.
func NewServer(opts Options) *Server {
	sv := &Server{Options: opts, metrics: newMetrics(opts.Metrics), complain: rate.Sometimes{Interval: 10 * time.Second}}
	sv.connections.Limit, sv.users.Limit, sv.sites.Limit = opts.MaxConnections, opts.MaxPerUser, opts.MaxPerAddress
	sv.verifying.MaxWait = maxVerifyWait
	sv.SetAccess(opts.Rules, opts.Origins)
	return sv
}

// CheckOrigin logs a refusal, because a browser does not show its reason.
func (sv *Server) CheckOrigin(origin, host string) bool {
	allowed := sv.Origins().Check(origin, host)
	if !allowed {
		sv.complain.Do(func() {
			sv.Logger.Warn("refused a page that is not in --allowed-origins", "origin", fmt.Sprintf("%.200s", origin))
		})
	}
	return allowed
}

// admit counts a session toward the limits on connections.
func (s *Session) admit() error {
	sv := s.server
	if err := sv.Hub.Admitting(); err != nil {
		return err
	}
	if !sv.connections.Take(struct{}{}) {
		return overloaded("this node has its limit of %d connections", sv.MaxConnections)
	}
	if s.address != nil && !sv.sites.Take(access.AddressKey(*s.address)) {
		sv.connections.Release(struct{}{})
		return overloaded("one address may have %d connections", sv.MaxPerAddress)
	}
	s.counted = true
	return nil
}

func (s *Session) releaseQuotas() {
	sv := s.server
	if s.counted {
		sv.connections.Release(struct{}{})
		if s.address != nil {
			sv.sites.Release(access.AddressKey(*s.address))
		}
	}
	if s.client != nil {
		sv.users.Release(s.client.User())
		sv.dialects.WithLabelValues(s.Dialect()).Dec()
	}
}
