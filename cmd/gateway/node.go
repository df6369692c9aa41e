package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/admin"
	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/certs"
	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/handoff"
	"github.com/roomcast/roomcast/internal/hooks"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/web"
)

const (
	// maxRooms is how many one connection may be in.
	maxRooms = 1000
	// closeTime is how long connections get to take their last bytes at a shutdown.
	closeTime = 5 * time.Second
	// storePatience is how long a node waits for a store that should be there
	// already. One in an embedded cluster waits for the others without end.
	storePatience = 30 * time.Second
)

// node is a running gateway's parts.
type node struct {
	*config.Settings
	log     *slog.Logger
	metrics *prometheus.Registry

	server     *poller.Server
	bus        *bus.Bus
	hub        *rooms.Hub
	gatekeeper *hooks.Gatekeeper // nil without an auth hook
	webhooks   *hooks.Webhooks   // nil without a URL for them

	publicAddress, adminAddress net.Addr
	adminFailed                 chan error
	stops                       []func() // run last to first
}

func (n *node) onStop(stop func()) { n.stops = append(n.stops, stop) }

func (n *node) stop() {
	for _, stop := range slices.Backward(n.stops) {
		stop()
	}
}

func (n *node) start(ctx context.Context) error {
	prepare := func() error { return n.prepare(ctx) }
	open := []func() error{n.startLoops, n.openBus, n.connectBackend, n.startHub}
	serve := []func() error{prepare, n.listenForAdmins, n.listenForClients}
	if n.ClusterListen != "" {
		// Its store may be long in coming, and meanwhile probes must see that it is alive.
		serve = []func() error{n.listenForAdmins, n.listenForClients, prepare}
	}
	for _, step := range slices.Concat(open, serve) {
		if err := step(); err != nil {
			return err
		}
	}
	n.sendWebhooks()
	return nil
}

func (n *node) startLoops() (err error) {
	n.server, err = poller.New(poller.Options{
		Model: n.IOModel, Loops: n.Reactors, Workers: n.Workers,
		MaxBuffered: int64(n.MaxBuffered), MaxSockets: n.MaxSockets, Logger: n.log,
	})
	if err == nil {
		n.onStop(n.stopLoops)
	}
	return err
}

func (n *node) stopLoops() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	_ = n.server.Shutdown(ctx) // it resets those that are left
}

func (n *node) openBus() (err error) {
	n.bus, err = bus.Open(bus.Options{
		Namespace: n.Namespace, NodeName: n.NodeName, DataDir: n.DataDir, Replicas: n.Replicas,
		External: bus.External{URL: n.NATSURL, CredentialsFile: n.NATSCreds, CAFile: n.NATSCA, CertFile: n.NATSCert, KeyFile: n.NATSKey},
		Cluster:  bus.Cluster{Listen: n.ClusterListen, Peers: n.ClusterPeers, Advertise: n.ClusterAdvertise, Secret: n.ClusterSecret},
		History:  bus.History{Size: n.HistorySize, TTL: n.HistoryTTL.Duration, MaxBytes: int64(n.HistoryMaxBytes), Sync: n.HistorySync},
		Jobs:     n.WebhookURL != "", MaxData: n.MaxData(), Logger: n.log,
	})
	if err == nil {
		n.onStop(n.bus.Close)
	}
	return err
}

func (n *node) connectBackend() (err error) {
	backend := hooks.Options{Secret: n.HookSecret, Metrics: n.metrics, Logger: n.log}
	if backend.URL = n.AuthHookURL; backend.URL != "" {
		if n.gatekeeper, err = hooks.NewGatekeeper(backend); err != nil {
			return err
		}
		n.onStop(n.gatekeeper.Close)
	}
	if backend.URL = n.WebhookURL; backend.URL != "" {
		n.webhooks, err = hooks.NewWebhooks(backend, n.bus, n.WebhookEvents)
	}
	return err
}

func (n *node) startHub() error {
	latency := promauto.With(n.metrics).NewHistogram(prometheus.HistogramOpts{
		Name: "roomcast_publish_duration_seconds", Help: "Time from a publish to the store's acknowledgement.",
		Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
	})
	opts := rooms.Options{
		Bus: n.bus, Server: n.server, Policy: n.Rules.Policy, Census: n.webhooks != nil && n.webhooks.NeedsCensus(),
		MaxData: n.MaxData(), MaxQueue: int(n.ClientQueue), MaxRooms: maxRooms, Version: version(), Logger: n.log,
		Stored: func(stored rooms.Receipt, done func(error)) {
			if latency.Observe(stored.Took.Seconds()); stored.FromClient && n.webhooks != nil {
				n.webhooks.Published(stored.Message, done)
			} else {
				done(nil)
			}
		},
	}
	if n.gatekeeper != nil {
		opts.Removed = n.gatekeeper.Forget
	}
	n.hub = rooms.New(opts)
	n.onStop(n.hub.Close)
	return nil
}

func (n *node) prepare(ctx context.Context) error {
	if n.ClusterListen == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, storePatience)
		defer cancel()
	}
	return n.hub.Prepare(ctx)
}

// certificate returns nil without files.
func (n *node) certificate(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.onStop(cancel)
	return certs.Watch(ctx, certFile, keyFile, n.log)
}

func (n *node) listenForAdmins() (err error) {
	server := admin.NewServer(admin.Options{
		Hub: n.hub, Bus: n.bus, Server: n.server, Keys: n.AdminKey, Metrics: n.metrics, Dashboard: web.Dashboard(),
		MaxData: n.MaxData(), SpoolDir: n.DataDir, Version: version(), Logger: n.log,
	})
	if server.TLSConfig, err = n.certificate(n.AdminTLSCert, n.AdminTLSKey); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", n.AdminListen)
	if err != nil {
		return fmt.Errorf("--admin-listen: %w", err)
	}
	if n.adminAddress, n.adminFailed = listener.Addr(), make(chan error, 1); server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.adminFailed <- fmt.Errorf("the admin port: %w", err)
		}
	}()
	n.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTime)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
	return nil
}

func (n *node) listenForClients() (err error) {
	keys := n.Signing.Options()
	keys.PublicKeys, keys.JWKSURL, keys.Logger = n.PublicKeys, n.JWKSURL, n.log
	tokens := auth.NewVerifier(keys)
	n.onStop(tokens.Close)

	routes, health := chi.NewRouter(), admin.Health(n.hub, n.bus)
	routes.Handle("/healthz", health)
	routes.Handle("/readyz", health)
	routes.HandleFunc(session.Path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Upgrade", "websocket")
		http.Error(w, "this address takes WebSocket connections; a proxy must pass the Upgrade header on", http.StatusUpgradeRequired)
	})
	routes.NotFound(web.Public(web.Options{ChatPage: *n.ChatPage, Dev: n.Dev}).ServeHTTP)
	pages := handoff.Start(routes, n.log)
	n.onStop(pages.Close)

	protocol := session.Options{
		Hub: n.hub, Tokens: tokens, Rules: n.Rules, Dev: n.Dev,
		Origins: access.Origins{Allowed: n.AllowedOrigins, Loopback: n.Dev}, Proxies: n.TrustedProxies,
		MaxMessage: int(n.MaxMessage), MaxQueue: int(n.ClientQueue), Rate: n.ClientRate, Heartbeat: n.Heartbeat.Duration,
		MaxConnections: n.MaxConnections, MaxPerUser: n.MaxPerUser, MaxPerAddress: n.MaxPerAddress,
		Node: n.bus.Name(), KeyWindow: store.Of(n.bus).KeyWindow(), Metrics: n.metrics, Logger: n.log,
	}
	if n.gatekeeper != nil {
		protocol.AskBackend = n.gatekeeper.Ask
	}
	endpoint := session.Endpoint(protocol)
	endpoint.Compression, endpoint.Fallback = n.Compression, pages.Take
	if endpoint.TLS, err = n.certificate(n.TLSCert, n.TLSKey); err != nil {
		return err
	}
	if n.publicAddress, err = n.server.Listen(n.Listen, wshooks.Accept(endpoint, n.hub.Admitting)); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	n.onStop(n.stopLoops) // ahead of all that connections use
	return nil
}

func (n *node) sendWebhooks() {
	if n.webhooks == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		n.webhooks.Run(ctx, n.hub, n.WebhookGrace.Duration)
	}()
	n.onStop(func() { cancel(); <-stopped })
}
