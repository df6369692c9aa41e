package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream finds one record by its number at once. For a batch of a room's, it decodes every record
// between them, and first the rest of their file, to count the room's. These are in records decoded.
const (
	costOfRequest  = 256
	costOfCounting = 8192
)

// cheaperOneByOne reports whether each of some entries should be asked for by itself.
func cheaperOneByOne(entries []IndexEntry) bool {
	last := len(entries) - 1
	return uint64(last)*costOfRequest <= costOfCounting+entries[last].Seq-entries[0].Seq
}

// ErrMoved says that a replica lacks a message of an index: it is behind, or the index is.
var ErrMoved = Unavailable(errors.New("the room's history changed while it was being read"))

// Fetch reads the record that holds each of a run of x's entries: its own, or its latest edit.
func (s *Store) Fetch(ctx context.Context, room string, x Index, entries []IndexEntry) ([]Followed, error) {
	if x.changes == nil {
		return s.fetchRecords(ctx, room, entries)
	}
	wanted := make([]IndexEntry, len(entries))
	for i, e := range entries {
		wanted[i].Seq = x.Version(e.Seq)
	}
	slices.SortFunc(wanted, func(a, b IndexEntry) int { return cmp.Compare(a.Seq, b.Seq) })
	wanted = slices.Compact(wanted)
	found, err := s.fetchRecords(ctx, room, wanted)
	if err != nil {
		return nil, err
	}
	records := make([]Followed, len(entries))
	for i, e := range entries {
		at, _ := Index{Entries: wanted}.find(x.Version(e.Seq))
		records[i] = found[at]
	}
	return records, nil
}

// fetchRecords reads the records with the entries' sequence numbers, and no others.
func (s *Store) fetchRecords(ctx context.Context, room string, entries []IndexEntry) ([]Followed, error) {
	messages := make([]Followed, 0, len(entries))
	for len(messages) < len(entries) {
		wanted := entries[len(messages):]
		wanted = wanted[:min(len(wanted), pageMessages)]
		read := s.readRun
		if cheaperOneByOne(wanted) {
			read = s.readEach
		}
		found, err := read(ctx, room, wanted)
		if err != nil {
			return nil, err
		}
		if _, complete := found[wanted[0].Seq]; !complete {
			return nil, ErrMoved
		}
		for i := 0; i < len(wanted) && found[wanted[i].Seq].Seq != 0; i++ {
			messages = append(messages, found[wanted[i].Seq].follow(room))
		}
	}
	return messages, nil
}

// readRun may return only the first of the entries, by sequence number.
func (s *Store) readRun(ctx context.Context, room string, entries []IndexEntry) (map[uint64]stored, error) {
	run, err := s.directGet(ctx, s.subjects.shardStream(Shard(room)),
		getRequest{Seq: entries[0].Seq, NextFor: s.subjects.stored(room), Batch: len(entries), MaxBytes: pageBytes})
	if err == errStale { //nolint:errorlint // it is never wrapped
		err = nil // a part was lost on the way, and is asked for again
	}
	found := make(map[uint64]stored, len(run.messages))
	for _, m := range run.messages {
		found[m.Seq] = m
	}
	return found, err
}

// readEach sends all its requests before it waits for a reply.
func (s *Store) readEach(ctx context.Context, room string, entries []IndexEntry) (map[uint64]stored, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	replies := s.inbox.expect()
	defer s.inbox.forget(replies)
	api, subject := jetstream.DefaultAPIPrefix+"DIRECT.GET."+s.subjects.shardStream(Shard(room)), s.subjects.stored(room)
	for _, e := range entries {
		if err := s.link.Requests.PublishRequest(api, replies.subject, []byte(`{"seq":`+strconv.FormatUint(e.Seq, 10)+`}`)); err != nil {
			return nil, Unavailable(err)
		}
	}
	found := make(map[uint64]stored, len(entries))
	for range entries {
		reply, err := replies.next(ctx)
		if err != nil {
			return nil, err
		}
		if status := reply.Header.Get("Status"); status != "" && status != "404" {
			return nil, Unavailable(fmt.Errorf("the store answered %s %s", status, reply.Header.Get("Description")))
		}
		if seq := headerNumber(reply, jetstream.SequenceHeader); reply.Header.Get(jetstream.SubjectHeader) == subject {
			found[seq] = stored{Seq: seq, Data: reply.Data}
		}
	}
	return found, nil
}
