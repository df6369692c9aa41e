package bus

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/internal/embedded"
	"github.com/roomcast/roomcast/internal/store"
)

type serverOwner = embedded.Owner

func (b *Bus) startEmbedded() error {
	opts := &server.Options{
		ServerName:   b.opts.NodeName,
		NoSigs:       true,
		DontListen:   true,
		MaxPayload:   int32(max(b.opts.MaxData+store.PayloadOverhead, server.MAX_PAYLOAD_SIZE)),
		JetStream:    true,
		StoreDir:     b.dir.path,
		SyncInterval: syncInterval(b.opts.History.MaxBytes),
		SyncAlways:   b.opts.History.Sync,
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
	b.embedded, err = embedded.Start(opts, b.log)
	b.serverOwner = embedded.Own(b.embedded)
	return err
}

// syncInterval keeps a flood from taking more than a store's own size again on disk. Only a
// sync frees the space of trimmed messages in a file that holds others too.
func syncInterval(maxBytes int64) time.Duration {
	const floodRate = 100 << 20 // bytes a second, about what one stream can write
	return time.Duration(min(max(maxBytes/floodRate, 1), 10)) * time.Second
}

// superviseEmbedded needs the connections.
func (b *Bus) superviseEmbedded() {
	b.embedded.Supervise(b.ctx, func() bool { return b.connected.Load() && b.reads.IsConnected() && b.store.Up() })
}

// storeUp is false on a node whose own copy cannot be written, even if the others answer for it.
func (b *Bus) storeUp() bool {
	return b.store.Up() && (b.embedded == nil || b.embedded.Health().Writable)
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
