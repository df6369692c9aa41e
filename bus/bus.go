package bus

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/embedded"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/store"
)

// Handler is told about the cluster, on the receiver.
type Handler struct {
	// Missed says that something sent to this node may not have arrived. By
	// then its subscriptions work again, as far as it can tell.
	Missed func()
	// NodeLeft says that a node has shut down or fallen silent.
	NodeLeft func(NodeID)
	// Answer is given another node's [Question]. It must call reply once, now or later.
	Answer func(topic string, body []byte, reply func(answer []byte))
}

// Bus is one node's connection to the others and to the store.
type Bus struct {
	storeOwner
	serverOwner
	opts      Options
	log       *slog.Logger
	id        NodeID
	subjects  store.Subjects
	ackPrefix string
	handler   Handler

	dir      *dataDir         // nil when nothing is kept on this machine
	embedded *embedded.Server // nil with an external one
	alone    bool             // no other node can ever be on this bus

	// Reads have their own connection, so that a large one delays no live message.
	live, reads *nats.Conn
	connected   atomic.Bool // live's state, readable without nats.go's lock
	reconnects  atomic.Uint64
	dials       atomic.Uint64 // live's connections so far, counted before they are used
	dialError   atomic.Pointer[error]
	broken      chan error

	sender
	receiver
	peers      peerTable
	store      *store.Store
	unstored   flow.Window
	announcing atomic.Int64    // the charge for the announcements that await the sender
	ctx        context.Context // ends with Close
	cancel     context.CancelFunc
	running    sync.WaitGroup
	closeOnce  sync.Once
}

// Open starts the embedded server or reaches the external one. Then come
// [Bus.Start] and [Bus.Prepare], and in any case [Bus.Close].
func Open(opts Options) (_ *Bus, err error) {
	b := &Bus{opts: opts, log: opts.Logger, id: NodeID(rand.Uint64()), subjects: store.Subjects(opts.Namespace)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.ackPrefix, b.sender, b.receiver = b.subjects.Acks(uint64(b.id)), newSender(), newReceiver()
	b.unstored.Min, b.unstored.Limit = store.MinInFlight, store.MaxInFlight
	b.unstored.Resize(0)
	b.peers.nodes, b.peers.questions = map[NodeID]*peer{}, map[uint64]*asked{}
	b.peers.silentFirstRelease, b.peers.silent = map[string]time.Time{}, map[string]time.Time{}
	b.broken = make(chan error, 1)
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	external := opts.External.URL != ""
	b.store = store.New(store.Config{
		Namespace: opts.Namespace, External: external, Clustered: opts.Cluster.Listen != "", ServerName: b.serverName(),
		Replicas: opts.Replicas, History: opts.History, Jobs: opts.Jobs, MaxData: opts.MaxData, Logger: opts.Logger,
	})
	b.storeOwner = store.Own(b.store)
	if !external || opts.NodeName == "" {
		if b.dir, err = openDataDir(opts); err != nil {
			return nil, err
		}
		b.opts.NodeName = b.dir.record.Name
	}
	if !external {
		b.alone = opts.Cluster.Listen == ""
		if err = b.startEmbedded(); err != nil {
			return nil, err
		}
	}
	if err = b.connect(); err != nil {
		return nil, err
	}
	if b.embedded != nil {
		b.running.Go(b.superviseEmbedded)
	}
	return b, nil
}

// Start begins to send and receive.
func (b *Bus) Start(h Handler) {
	b.handler = h
	b.reviewWildcard()
	b.running.Go(b.send)
	b.running.Go(b.confirm)
	b.running.Go(b.receive)
}

// Prepare sets up the store, waits until this node's copy has caught up, and
// greets the other nodes. It keeps trying until ctx ends, because a new cluster
// has no store until all its nodes are there. An error that does not wrap
// [ErrUnavailable] will not go away by waiting.
func (b *Bus) Prepare(ctx context.Context) error {
	if err := b.store.Prepare(ctx); err != nil {
		return err
	}
	if b.alone && b.dir.record.Rewound {
		b.log.Warn("this machine stopped without warning and may have lost messages; earlier cursors will not resume")
		if err := b.store.MarkLoss(ctx); err != nil {
			return err
		}
		if err := b.dir.update(func(r *nodeRecord) { r.Rewound = false }); err != nil {
			return err
		}
	}
	b.running.Go(func() { b.store.Maintain(b.ctx) })
	if b.embedded != nil {
		if err := b.embedded.AwaitCatchUp(ctx); err != nil {
			return store.Unavailable(err)
		}
	}
	return b.greet(ctx)
}

// Name returns this node's name.
func (b *Bus) Name() string { return b.opts.NodeName }

// ID returns this run's identity on the bus.
func (b *Bus) ID() NodeID { return b.id }

// History returns the limits that this node was given.
func (b *Bus) History() History { return b.opts.History }

// Status is a reading of the bus.
type Status struct {
	// Connected is the state of the link to NATS, and StoreUp whether the store
	// answered when last asked, which is every few seconds.
	Connected, StoreUp bool
	// Peers counts the other live nodes.
	Peers int
	// InFlight is the charge for what has been published and not confirmed:
	// its bytes, and 2 KiB for each message.
	InFlight int64
	// Reconnects and Misses count since the start. A miss is a call of [Handler.Missed].
	Reconnects, Misses uint64
}

// Status never waits.
func (b *Bus) Status() Status {
	b.peers.mu.Lock()
	defer b.peers.mu.Unlock()
	connected := b.connected.Load()
	return Status{
		Connected: connected, StoreUp: connected && b.storeUp(), Peers: len(b.peers.nodes),
		InFlight: b.unstored.Used() + b.store.Writes().Used(), Reconnects: b.reconnects.Load(), Misses: b.misses.Load(),
	}
}

// Close says goodbye to the other nodes, and stops everything that b started.
func (b *Bus) Close() {
	b.closeOnce.Do(func() {
		b.sayGoodbye()
		b.cancel()
		for _, conn := range []*nats.Conn{b.live, b.reads} {
			if conn != nil {
				conn.Close()
			}
		}
		b.running.Wait()
		if b.embedded != nil {
			b.embedded.Close()
		}
		if b.dir != nil {
			if err := b.dir.close(); err != nil {
				b.log.Warn("could not record the clean shutdown", "cause", err)
			}
		}
	})
}
