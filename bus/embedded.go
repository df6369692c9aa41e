package bus

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/store"
)

const (
	// embeddedStartTime allows for the recovery of a large store.
	embeddedStartTime = 5 * time.Minute
)

func (b *Bus) startEmbedded() error {
	opts := &server.Options{
		ServerName: b.opts.NodeName,
		NoSigs:     true,
		DontListen: true,
		MaxPayload: int32(max(b.opts.MaxData+store.PayloadOverhead, server.MAX_PAYLOAD_SIZE)),
		JetStream:  true,
		StoreDir:   b.dir.path,
		SyncAlways: b.opts.History.Sync,
		// Each stream has its own bound. By default the server would refuse to
		// make them unless the disk could hold all of that today.
		JetStreamMaxStore:      1 << 60,
		JetStreamMaxMemory:     1,
		DisableJetStreamBanner: true,
	}
	if !b.alone {
		if err := b.opts.Cluster.configure(opts); err != nil {
			return err
		}
	}
	var err error
	if b.embedded, err = server.NewServer(opts); err != nil {
		return fmt.Errorf("cannot set up the embedded NATS server: %w", err)
	}
	b.embeddedToken = opts.Authorization
	log := &serverLog{log: b.log.With("part", "nats"), fatal: make(chan error, 1)}
	b.embedded.SetLogger(log, false, false)
	b.embedded.Start()
	for deadline := time.Now().Add(embeddedStartTime); time.Now().Before(deadline); {
		ready := b.embedded.ReadyForConnections(50 * time.Millisecond)
		select {
		case err := <-log.fatal:
			return fmt.Errorf("cannot start the embedded NATS server: %w", err)
		default:
		}
		if ready {
			log.started.Store(true)
			return nil
		}
	}
	return errors.New("the embedded NATS server did not start in time")
}

func (c Cluster) configure(opts *server.Options) error {
	host, portText, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return fmt.Errorf("the cluster's address: %w", err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return fmt.Errorf("the cluster's port: %w", err)
	}
	routeTLS, err := secretTLS(c.Secret)
	if err != nil {
		return err
	}
	// A server that does not listen for clients does not cluster either. Nobody
	// is meant to use that port, so its token never leaves the process.
	opts.DontListen, opts.Host, opts.Port, opts.Authorization = false, "127.0.0.1", server.RANDOM_PORT, rand.Text()
	opts.Cluster = server.ClusterOpts{
		Name: "roomcast", Host: host, Port: port, Advertise: c.Advertise, NoAdvertise: true,
		TLSConfig: routeTLS, TLSTimeout: 5,
		PingInterval: 2 * time.Second, MaxPingsOut: 2,
	}
	for _, peer := range c.Peers {
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	return nil
}

// serverLog passes the embedded server's log to ours.
type serverLog struct {
	log     *slog.Logger
	started atomic.Bool
	fatal   chan error // the reason why it did not start
}

func (l *serverLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *serverLog) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (*serverLog) Debugf(string, ...any)             {}
func (*serverLog) Tracef(string, ...any)             {}

func (l *serverLog) Errorf(format string, v ...any) {
	if strings.HasPrefix(format, "Error trying to connect to route") {
		l.Warnf(format, v...) // every start of a cluster has peers that are not up yet
		return
	}
	l.log.Error(fmt.Sprintf(format, v...))
}

func (l *serverLog) Fatalf(format string, v ...any) {
	if l.started.Load() {
		l.Errorf(format, v...)
		return
	}
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
