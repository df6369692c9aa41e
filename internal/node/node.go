package node

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/dialect/sse"
	"github.com/roomcast/roomcast/internal/embedded"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hooks"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/poller"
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
	// Settings are those of the start. What a reload can change is read from current.
	*config.Settings
	current   atomic.Pointer[config.Settings]
	pusherApp atomic.Pointer[pusherwire.App] // nil if Pusher's protocol is off

	version string
	log     *slog.Logger
	metrics *prometheus.Registry

	server      *poller.Server
	bus         *bus.Bus
	hub         *hub.Hub
	control     *control.Control
	authHook    *hooks.AuthHook // also without a URL, which a reload may bring
	publishHook *hooks.PublishHook
	webhooks    *hooks.Webhooks // nil without a URL for them
	sessions    *session.Server
	relay       *sse.Relay

	stopIngest func()

	reloading    Reloading
	reloads      sync.WaitGroup
	setAdminKeys func([]string)

	publicAddress, adminAddress net.Addr
	adminFailed                 chan error
	deadlocked                  chan struct{}
	stops                       []func() // run last to first
}

// Rules returns the rules in force. Any goroutine may call it, and a reload changes its result.
func (n *node) Rules() access.Rules { return n.current.Load().Rules }

func (n *node) onStop(stop func()) { n.stops = append(n.stops, stop) }

func (n *node) stop() {
	for _, stop := range slices.Backward(n.stops) {
		stop()
	}
}

func (n *node) start(ctx context.Context) error {
	prepare := func() error { return n.prepare(ctx) }
	startIngest := func() error { return n.startIngest(ctx) }
	open := []func() error{n.startLoops, n.openBus, n.connectBackend, n.startHub}
	serve := []func() error{prepare, startIngest, n.listen}
	if n.ClusterListen != "" {
		// Its store may be long in coming, and meanwhile probes must see that it is alive.
		serve = []func() error{n.listen, prepare, startIngest}
	}
	for _, step := range slices.Concat(open, serve) {
		if err := step(); err != nil {
			return err
		}
	}
	n.sendWebhooks()
	n.onStop(n.stopIngest) // ahead of the loops, which a batch waits for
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
		Jobs:     n.WebhookURL+n.PusherWebhookURL != "", MaxData: n.MaxData(), Logger: n.log,
	})
	if err == nil {
		n.onStop(n.bus.Close)
		if server := embedded.Of(n.bus); server != nil {
			server.WatchForDeadlock(n.deadlocked)
		}
	}
	return err
}

func (n *node) connectBackend() (err error) {
	if n.authHook, err = hooks.NewAuthHook(n.hookOptions(n.Settings, n.AuthHookURL)); err != nil {
		return err
	}
	n.onStop(n.authHook.Close)
	n.publishHook = hooks.NewPublishHook(n.hookOptions(n.Settings, n.AuthHookURL), n.MaxData())
	n.onStop(n.publishHook.Close)
	if n.WebhookURL != "" {
		n.webhooks = hooks.NewWebhooks(n.hookOptions(n.Settings, n.WebhookURL), n.bus, n.WebhookEvents)
	}
	n.connectPusherBackend()
	return nil
}

func (n *node) startHub() error {
	latency := promauto.With(n.metrics).NewHistogram(prometheus.HistogramOpts{
		Name: "roomcast_publish_duration_seconds", Help: "Time from a publish to the store's acknowledgement.",
		Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
	})
	opts := hub.Options{
		Bus: n.bus, Server: n.server, Rules: n.Rules().HistoryDigest(), KeepSets: n.webhooks != nil && n.webhooks.NeedsPresence(),
		MaxData: n.MaxData(), MaxQueue: int(n.ClientQueue), MaxRooms: maxRooms, Logger: n.log,
		LongestTTL: func() time.Duration { return n.Rules().LongestTTL() },
		Policy:     func(room string) event.Policy { return n.Rules().Policy(room) },
		StateTTL:   n.stateTTL, StateMaxBytes: int64(n.StateMaxBytes),
		ShowsStatus: func(room string) bool { return n.Rules().ShowsStatus(room) },
		Retention: func(room string) (limits store.Limits) {
			limits.Size, limits.TTL = n.Rules().Retention(room)
			return limits
		},
		Stored: func(stored hub.Receipt, done func(error)) {
			if latency.Observe(stored.Took.Seconds()); stored.FromClient && n.webhooks != nil {
				n.webhooks.Published(stored.Message, stored.Key, done)
			} else {
				done(nil)
			}
		},
	}
	operator := control.Options{Bus: n.bus, Server: n.server, Version: n.version, Added: n.authHook.Forget, Removed: n.authHook.Forget}
	if n.webhooks.SendsUnconfirmed() {
		opts.Unconfirmed = n.webhooks.Unconfirmed
	}
	if n.webhooks != nil {
		opts.Changed, opts.Redact = n.webhooks.Changed, hooks.Redact
	}
	n.hub = hub.New(opts)
	n.measureConfirmations()
	n.control = control.New(n.hub, operator)
	n.relay = sse.NewRelay(n.bus, n.hub.Cluster, n.metrics)
	n.hub.Start()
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

func (n *node) sendWebhooks() {
	if n.webhooks == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	n.webhooks.CheckTextsWith(n.hub.Outdated)
	go func() {
		defer close(stopped)
		n.webhooks.Run(ctx, n.hub.Presence, n.WebhookGrace.Duration)
	}()
	n.onStop(func() { cancel(); <-stopped })
}
