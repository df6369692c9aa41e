// Package store owns what Roomcast keeps in JetStream: the streams of messages,
// the tables, the job queue, backups, and the format of every record and subject.
// The bus hands it the connections to NATS.
//
// Methods that take a context wait, and are not for loops. The others only queue
// work, in the order of the calls, and call back on one of the bus's goroutines.
// The package's one goroutine of its own is the caller of [Store.Maintain].
package store

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// PayloadOverhead is the most that a record and its headers add to a message's data.
	PayloadOverhead = 4 << 10
	// MaxInFlight bounds what has been published and not yet confirmed, once for
	// stored messages and once for others. Each is charged its size and
	// MessageCharge, which allows about 8,000 small ones.
	MaxInFlight   = 16 << 20
	MessageCharge = 2 << 10
	// MinInFlight is allowed however slowly NATS confirms. Between the two, the
	// bound is what it confirmed in the last second.
	MinInFlight = 1 << 20
	// MaxStored is the largest data that can be stored, since a record in
	// JetStream's files has at most 32 MiB, whatever max_payload says.
	MaxStored = 32<<20 - PayloadOverhead
)

// History sizes the store of messages.
type History struct {
	// Size is how many messages each room keeps. Zero stores nothing.
	Size int
	TTL  time.Duration
	// MaxBytes is shared equally by the [Shards].
	MaxBytes int64
	// Sync has the embedded server reach the disk before it acknowledges.
	Sync bool
}

// Config has the meanings of the bus's options.
type Config struct {
	Namespace string
	// External and Clustered tell an operator's NATS, and a cluster of embedded
	// servers, from one embedded server. ServerName describes it in errors.
	External, Clustered bool
	ServerName          string
	Replicas            int
	History             History
	Jobs                bool
	MaxData             int
	Logger              *slog.Logger
}

// Link is the store's way to NATS.
type Link struct {
	// Requests carries the calls that wait for their answer.
	Requests *nats.Conn
	// Publish queues a message on the connection that carries live traffic, and
	// calls failed if it could not be sent.
	Publish func(msg *nats.Msg, failed func(error))
	// Connected reports the state of that connection.
	Connected func() bool
	// Dials counts its attempts to connect, and rises before a new connection carries anything.
	Dials func() uint64
	// AllNodesCurrent is [Store.MayUpgrade], and RecordUpgrade is called whenever a shard has today's format or is about to.
	AllNodesCurrent func(servers []string) bool
	RecordUpgrade   func() error
	// HeardFirstRelease is [Store.HeardFirstRelease].
	HeardFirstRelease func() bool
	// Rank returns this node's index among the live nodes, in an order that they share, and their number.
	Rank func() (index, nodes int)
	// AckPrefix starts the subjects whose messages the bus gives to [Store.ApplyAck].
	AckPrefix string
}

// Store is one node's view of the streams.
type Store struct {
	config   Config
	log      *slog.Logger
	subjects Subjects
	link     Link
	js       jetstream.JetStream

	acks             ackTable
	inbox            inbox
	keyWindow        atomic.Int64 // zero unless NATS has shortened it
	shards           [Shards]shardState
	up               atomic.Bool
	follower         *Follower
	slots            SlotFollower
	retentionVersion atomic.Uint64
	currentShards    atomic.Uint32 // a bit for each that has today's format
	damaged          chan struct{} // a stream has vanished

	confirmationReplicas sync.Once
}

// New returns a store that needs [Store.Attach] and then [Store.Prepare].
func New(config Config) *Store {
	s := &Store{config: config, log: config.Logger, subjects: Subjects(config.Namespace), damaged: make(chan struct{}, 1)}
	s.acks.init()
	return s
}

// Attach gives the store its connections.
func (s *Store) Attach(link Link) (err error) {
	s.link = link
	if s.js, err = jetstream.New(link.Requests); err != nil {
		return err
	}
	return s.inbox.subscribe(link.Requests)
}

// Alone reports whether no other node can write to the store.
func (s *Store) Alone() bool { return !s.config.External && !s.config.Clustered }

// Up reports whether the store answered when last asked, which is every few seconds.
func (s *Store) Up() bool { return s.up.Load() }

// History returns the limits that this node was given.
func (s *Store) History() History { return s.config.History }

// Owner is embedded in the bus, so that internal packages can reach its store
// through [Of] while users of the bus cannot.
type Owner struct{ store *Store }

// Own returns the Owner of s.
func Own(s *Store) Owner { return Owner{s} }

func (o Owner) owned() *Store { return o.store }

// Of returns the store of a bus.
func Of(owner interface{ owned() *Store }) *Store { return owner.owned() }
