package bus

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/store"
)

const (
	// linkTimeout is how long a write or a round trip may take before the link counts as broken.
	linkTimeout = 5 * time.Second
	// minPayload is what the largest question, answer or survey needs.
	minPayload = 256 << 10
)

func (b *Bus) connect() (err error) {
	b.live, err = b.dial("live", b.pace,
		nats.NoEcho(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, cause error) { b.disconnected(cause) }),
		nats.ReconnectHandler(b.reconnected),
	)
	if err != nil {
		return err
	}
	b.peers.setServer(b.live.ConnectedServerId())
	b.connected.Store(true)
	if err = b.checkServer(); err != nil {
		return err
	}
	if err = b.subscribeAtStart(); err != nil {
		return err
	}
	if b.reads, err = b.dial("reads", func(conn net.Conn) net.Conn { return conn }); err != nil {
		return err
	}
	link := store.Link{
		Requests: b.reads, Publish: b.publishMsg, Connected: b.connected.Load, Dials: b.dials.Load, AckPrefix: b.ackPrefix,
		AllNodesCurrent: b.allNodesCurrent, HeardFirstRelease: b.heardFirstRelease, RecordUpgrade: b.recordUpgrade, Rank: b.rank,
	}
	return b.store.Attach(link)
}

func (b *Bus) dial(role string, wrap func(net.Conn) net.Conn, extra ...nats.Option) (*nats.Conn, error) {
	options := append([]nats.Option{
		nats.Name(fmt.Sprintf("roomcast %s %s", b.opts.NodeName, role)),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1), // or publishes that were refused long ago would be sent after all
		nats.PingInterval(2 * time.Second), nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(linkTimeout),
		nats.ErrorHandler(b.asyncError),
		nats.ClosedHandler(b.closedForGood),
		nats.NoCallbacksAfterClientClose(),
	}, extra...)
	external := b.opts.External
	if b.embedded != nil {
		options = append(options, nats.InProcessServer(dialer{b, wrap}), nats.Token(b.embedded.Token()))
	} else {
		options = append(options, nats.SetCustomDialer(dialer{b, wrap}))
	}
	if external.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(external.CredentialsFile))
	}
	if external.CAFile != "" || external.CertFile != "" {
		options = append(options, tlsFiles(external))
	}
	conn, err := nats.Connect(external.URL, options...)
	if malformed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("the NATS URL is malformed (%s); percent-encode special characters in a password", malformed.Op)
	}
	if errors.Is(err, nats.ErrNoServers) && b.dialError.Load() != nil {
		err = *b.dialError.Load()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", b.serverName(), err)
	}
	return conn, nil
}

// serverName is for messages, so it leaves out the URLs' credentials.
func (b *Bus) serverName() string {
	if b.opts.External.URL == "" {
		return "the embedded NATS server"
	}
	hosts := strings.Split(b.opts.External.URL, ",")
	for i, address := range hosts {
		hosts[i] = strings.TrimSpace(address[strings.LastIndex(address, "@")+1:])
	}
	return "NATS at " + strings.Join(hosts, ", ")
}

func (b *Bus) checkServer() error {
	var major, minor int
	version := b.live.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < 2 || major == 2 && minor < 11 {
		return fmt.Errorf("%s is version %s, and Roomcast needs 2.11 or later", b.serverName(), version)
	}
	// An account's or user's own max_payload comes after the greeting, which has the server's.
	if err := b.live.FlushTimeout(linkTimeout); err != nil {
		return fmt.Errorf("%s does not answer: %w", b.serverName(), err)
	}
	if needed := int64(max(b.opts.MaxData+store.PayloadOverhead, minPayload)); b.live.MaxPayload() < needed {
		return fmt.Errorf("%s has a max_payload of %d bytes, and with this --max-message Roomcast needs %d", b.serverName(), b.live.MaxPayload(), needed)
	}
	return nil
}

// dialer makes nats.go's connections, in the process or over TCP.
type dialer struct {
	bus  *Bus
	wrap func(net.Conn) net.Conn
}

func (d dialer) InProcessConn() (net.Conn, error) {
	conn, err := d.bus.embedded.InProcessConn()
	return d.finish(pipeConn{conn}, err)
}

func (d dialer) Dial(network, address string) (net.Conn, error) {
	return d.finish((&net.Dialer{Timeout: nats.DefaultTimeout}).DialContext(d.bus.ctx, network, address))
}

func (d dialer) finish(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		d.bus.dialError.Store(&err) // nats.go would only say that no server is available
		return nil, err
	}
	return d.wrap(brittleConn{conn}), nil
}

// pipeConn leads to the embedded server, which always reads. A deadline would
// cost a new timer for every write.
type pipeConn struct{ net.Conn }

func (pipeConn) SetWriteDeadline(time.Time) error { return nil }

// brittleConn closes on the first failed write. nats.go drops the bytes of a
// write that timed out, and may carry on as if they had been sent.
type brittleConn struct{ net.Conn }

func (c brittleConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		_ = c.Close()
	}
	return n, err
}

func (b *Bus) disconnected(cause error) {
	b.connected.Store(false)
	b.log.Warn("lost the link to NATS; reconnecting", "cause", cause)
	b.store.LinkLost()
}

func (b *Bus) reconnected(conn *nats.Conn) {
	b.reconnects.Add(1)
	b.peers.setServer(conn.ConnectedServerId())
	b.peers.linkRestored()
	b.connected.Store(true)
	b.log.Info("reconnected to NATS", "server", conn.ConnectedAddr())
	b.reportMiss()
}

func (b *Bus) asyncError(_ *nats.Conn, _ *nats.Subscription, err error) {
	if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		b.Sync(func([]string, error) {}) // which deals with it, also where no join is waiting
		return
	}
	b.log.Error("NATS reported an error", "cause", err)
	if errors.Is(err, nats.ErrSlowConsumer) {
		b.reportMiss()
	}
}

// closedForGood is called when nats.go gives up, which it does on an error from
// the server that it does not know.
func (b *Bus) closedForGood(conn *nats.Conn) {
	b.connected.Store(false)
	select {
	case b.broken <- fmt.Errorf("%s closed the connection for good: %w", b.serverName(), conn.LastError()):
	default:
	}
}

// Broken receives if the link has ended in a way that only a restart can mend.
func (b *Bus) Broken() <-chan error { return b.broken }
