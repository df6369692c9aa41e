package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Table is a map in the store, which nodes keep copies of by reading its changes.
type Table string

// The tables.
const (
	// Bans holds bans and revocations.
	Bans Table = "bans"
	// Announced holds the users and rooms that the backend has been told are there.
	Announced Table = "announced"
)

// Entry is one key's latest change.
type Entry struct {
	Key string
	// Value is empty once the key is deleted.
	Value []byte
	// Seq orders the changes of one table.
	Seq uint64
}

func (b *Bus) tableConfig(table Table) jetstream.StreamConfig {
	maxBytes := int64(64 << 20)
	if table == Announced {
		maxBytes = 256 << 20
	}
	return jetstream.StreamConfig{
		Name: b.subjects.tableStream(table), Subjects: []string{b.subjects.table(table) + "*"},
		MaxMsgsPerSubject: 1, MaxBytes: maxBytes, Discard: jetstream.DiscardNew,
		AllowDirect: true, AllowMsgTTL: true,
	}
}

// Put sets a key, or deletes it if value is empty. Unless keep is zero, the
// store forgets the change after that long, and a copy that has not read it by
// then never will.
func (b *Bus) Put(ctx context.Context, table Table, key string, value []byte, keep time.Duration) (Entry, error) {
	msg := &nats.Msg{Subject: b.subjects.table(table) + token(key), Data: record{kind: kindEntry, body: value}.encode()}
	if keep != 0 {
		msg.Header = nats.Header{jetstream.MsgTTLHeader: {max(keep, time.Second).String()}}
	}
	seq, err := b.writeAndWait(ctx, msg)
	return Entry{key, value, seq}, err
}

// Changes visits what has changed since an earlier call's result, and includes
// all that was put before this one. If the table is not the one that since came
// from, it calls restart first, and visits everything.
func (b *Bus) Changes(ctx context.Context, table Table, since Position, restart func(), visit func(Entry)) (Position, error) {
	return b.scan(ctx, b.subjects.tableStream(table), since, restart, func(m stored) error {
		key, err := untoken(m.Subject)
		if err != nil {
			return err
		}
		r, err := decodeRecord(m.Data)
		if err == nil {
			visit(Entry{key, r.body, m.Seq})
		}
		return err
	})
}
