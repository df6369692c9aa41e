package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/roomcast/roomcast/admin"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/certs"
	"github.com/roomcast/roomcast/internal/dialect/native"
	"github.com/roomcast/roomcast/internal/dialect/sse"
	"github.com/roomcast/roomcast/internal/handoff"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/wshooks"
	"github.com/roomcast/roomcast/rooms"
	"github.com/roomcast/roomcast/web"
)

// certificate returns nil without files.
func (n *node) certificate(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.onStop(cancel)
	return certs.Watch(ctx, certFile, keyFile, n.log)
}

// listen answers on neither port until both are open, so that whoever sees one ready can use the other.
func (n *node) listen() error {
	serveAdmins, err := n.listenForAdmins()
	if err == nil {
		err = n.listenForClients()
	}
	if err == nil {
		go serveAdmins()
	}
	return err
}

func (n *node) listenForAdmins() (serve func(), err error) {
	server := admin.NewServer(admin.Options{
		Hub: (*rooms.Hub)(n.control), Bus: n.bus, Server: n.server, Keys: n.AdminKey, Metrics: n.metrics, Dashboard: web.Dashboard(),
		MaxData: n.MaxData(), SpoolDir: n.DataDir, Version: n.version, Logger: n.log,
	})
	n.setAdminKeys = server.Handler.(interface{ SetKeys([]string) }).SetKeys
	if server.TLSConfig, err = n.certificate(n.AdminTLSCert, n.AdminTLSKey); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", n.AdminListen)
	if err != nil {
		return nil, fmt.Errorf("--admin-listen: %w", err)
	}
	if n.adminAddress, n.adminFailed = listener.Addr(), make(chan error, 1); server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	n.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTime)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		_ = listener.Close() // in case it was never served
	})
	return func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.adminFailed <- fmt.Errorf("the admin port: %w", err)
		}
	}, nil
}

func needUpgrade(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Upgrade", "websocket")
	http.Error(w, "this address takes WebSocket connections; a proxy must pass the Upgrade header on", http.StatusUpgradeRequired)
}

// listenForClients serves every dialect on one port. An upgrade, a stream or a stream's batch stays on its
// loop, where its path picks the native endpoint or one of the routes. Any other request goes to net/http.
func (n *node) listenForClients() (err error) {
	tokens := auth.NewVerifier(n.tokenOptions(n.Settings))
	n.onStop(tokens.Close)

	sessions := session.Options{
		Terms: session.Terms{Node: n.bus.Name(), MaxMessage: int(n.MaxMessage), Heartbeat: n.Heartbeat.Duration, KeyWindow: store.Of(n.bus).KeyWindow()},
		Hub:   n.hub, Tokens: tokens, Rules: n.Rules(), Dev: n.Dev,
		Origins: origins(n.Settings), AskBackend: n.authHook.Ask, AskPublishHook: n.publishHook.Ask, Proxies: n.TrustedProxies,
		Rate: n.ClientRate, MaxConnections: n.MaxConnections, MaxPerUser: n.MaxPerUser, MaxPerAddress: n.MaxPerAddress,
		Metrics: n.metrics, Logger: n.log,
	}
	n.sessions = session.NewServer(sessions)
	streams := &sse.Endpoint{Sessions: n.sessions, Relay: n.relay, MaxQueue: int(n.ClientQueue), MaxData: n.MaxData()}

	routes, health := chi.NewRouter(), admin.Health((*rooms.Hub)(n.control), n.bus)
	routes.Handle("/healthz", health)
	routes.Handle("/readyz", health)
	routes.HandleFunc(native.Path, needUpgrade)
	routes.Handle(sse.Path, streams)
	routes.NotFound(web.Public(web.Options{ChatPage: *n.ChatPage, Dev: n.Dev}).ServeHTTP)
	pages := handoff.Start(n.withPusherAPI(routes), n.log)
	n.onStop(pages.Close)

	endpoint := native.Endpoint(n.sessions, int(n.ClientQueue))
	endpoint.Compression, endpoint.Fallback = n.Compression, pages.Take
	if endpoint.TLS, err = n.certificate(n.TLSCert, n.TLSKey); err != nil {
		return err
	}
	if n.publicAddress, err = n.server.Listen(n.Listen, wshooks.Accept(endpoint, n.hub.Admitting, append(n.pusherRoutes(), streams.Route())...)); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	n.onStop(n.stopLoops) // ahead of all that connections use
	return nil
}
