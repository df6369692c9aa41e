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
	msg, record := &nats.Msg{Subject: s.subjects.table(table) + token(key)}, Record{Kind: KindEntry, Body: value}
	if table == Bans {
		hides, err := s.prepareToReplace(ctx, table, msg.Subject, len(value) == 0)
		if err != nil {
			return Entry{}, err
		}
		if hides {
			record.Numbers[0], keep = hidesValue, 0
		}
	}
	if msg.Data = record.Encode(); keep != 0 {
		msg.Header = nats.Header{jetstream.MsgTTLHeader: {max(keep, time.Second).String()}}
	}
	seq, err := s.writeAndWait(ctx, msg)
	return Entry{key, value, seq}, err
}

// hidesValue marks an entry that has replaced a value, or another such entry.
const hidesValue = 1

// prepareToReplace reports whether a subject's next entry must never expire. JetStream does not write
// down that a record has replaced another, so after a crash the earlier value would come back if the
// later one had expired. A value that is being deleted is removed first, which is written down.
func (s *Store) prepareToReplace(ctx context.Context, table Table, subject string, deleting bool) (hides bool, err error) {
	stream := s.subjects.tableStream(table)
	last, err := s.leaderGet(ctx, stream, getRequest{LastFor: subject})
	if err != nil || last.Seq == 0 {
		return false, err
	}
	r, _ := DecodeRecord(last.Data) // one that cannot be read has no value
	if hides = r.Numbers[0] == hidesValue; hides || len(r.Body) == 0 {
		return hides, nil
	}
	if !deleting {
		return true, nil
	}
	_, err = s.deleteRecord(ctx, stream, last.Seq, false)
	return false, err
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
