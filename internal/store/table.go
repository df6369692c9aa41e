package store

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

func (s *Store) tableConfig(table Table) jetstream.StreamConfig {
	maxBytes := int64(64 << 20)
	if table == Announced {
		maxBytes = 256 << 20
	}
	return jetstream.StreamConfig{
		Name: s.subjects.tableStream(table), Subjects: []string{s.subjects.table(table) + "*"},
		MaxMsgsPerSubject: 1, MaxBytes: maxBytes, Discard: jetstream.DiscardNew,
		AllowDirect: true, AllowMsgTTL: true,
	}
}

// Put sets a key, or deletes it if value is empty. Unless keep is zero, the
// store forgets the change after that long, and a copy that has not read it by
// then never will.
func (s *Store) Put(ctx context.Context, table Table, key string, value []byte, keep time.Duration) (Entry, error) {
	msg := &nats.Msg{Subject: s.subjects.table(table) + token(key), Data: Record{Kind: KindEntry, Body: value}.Encode()}
	if keep != 0 {
		msg.Header = nats.Header{jetstream.MsgTTLHeader: {max(keep, time.Second).String()}}
	}
	seq, err := s.writeAndWait(ctx, msg)
	return Entry{key, value, seq}, err
}

// Changes visits what has changed since an earlier call's result, and includes
// all that was put before this one. If the table is not the one that since came
// from, it calls restart first, and visits everything.
func (s *Store) Changes(ctx context.Context, table Table, since Position, restart func(), visit func(Entry)) (Position, error) {
	return s.scan(ctx, s.subjects.tableStream(table), since, restart, func(m stored) error {
		key, err := untoken(m.Subject)
		if err != nil {
			return err
		}
		r, err := DecodeRecord(m.Data)
		if err == nil {
			visit(Entry{key, r.Body, m.Seq})
		}
		return err
	})
}
