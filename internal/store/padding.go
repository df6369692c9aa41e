package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream never compacts a stream's newest file, so the bytes of deleted records stay in it
// for as long as the stream is quiet. Filling it with padding closes it. Any other file is
// compacted at the next sync if less than half of it is in use, and removed with its last record.

// The size of a stream's files, and of a record that fits the least max_payload.
const fileBytes, maxPadBytes = 8 << 20, 250 << 10

// CloseJobFile closes that of the job queue, where one job that keeps failing would keep all finished ones.
func (s *Store) CloseJobFile(ctx context.Context) error {
	stream := s.subjects.jobStream()
	last, err := s.pad(ctx, stream, s.subjects.jobs(), maxPadBytes)
	if err == nil {
		_, err = s.deleteRecord(ctx, stream, last, false)
	} else if errors.Is(err, ErrFull) {
		return nil // then the file is mostly in use
	}
	return err
}

// CloseShardFile closes that of a shard, if it has lost any record.
func (s *Store) CloseShardFile(ctx context.Context, shard int) error {
	state, err := s.ReadState(ctx, shard)
	if err != nil || !state.Current || uint64(state.Records) >= state.End.Seq {
		return err
	}
	// The padding must fit the space that eviction leaves free, or JetStream would delete messages for it.
	padBytes := min(maxPadBytes, int(s.config.History.MaxBytes/Shards/32))
	last, err := s.pad(ctx, s.subjects.shardStream(shard), s.subjects.checkpoints(shard)+"padding", padBytes)
	if err == nil {
		_, err = s.ProveEnd(ctx, shard) // readers wait for a stream's last record
	}
	if err == nil {
		_, err = s.Discard(ctx, shard, last)
	}
	return err
}

// CloseConfirmationFile closes that of the confirmations, which may hold copies that were deleted
// without being overwritten. It does nothing if there is no such stream.
func (s *Store) CloseConfirmationFile(ctx context.Context) error {
	subject := s.subjects.confirmations() + "padding"
	_, err := s.ConfirmationBytes(ctx)
	if err == nil {
		_, err = s.pad(ctx, s.subjects.confirmationStream(), subject, maxPadBytes)
	}
	if err == nil {
		onlyOne := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
		_, err = s.writeAndWait(ctx, &nats.Msg{Subject: subject, Header: onlyOne, Data: Record{Kind: KindPadding}.Encode()})
	}
	if errors.Is(err, ErrNoConfirmations) || errors.Is(err, ErrFull) {
		return nil
	}
	return err
}

// pad writes more than a file holds, and deletes all of its records but the last.
func (s *Store) pad(ctx context.Context, stream, subject string, each int) (last uint64, err error) {
	padding := Record{Kind: KindPadding, Body: make([]byte, each)}.Encode()
	for written := 0; written <= fileBytes && err == nil; written += each {
		previous := last
		if last, err = s.writeAndWait(ctx, &nats.Msg{Subject: subject, Data: padding}); previous != 0 {
			_, failure := s.deleteRecord(ctx, stream, previous, false)
			err = errors.Join(err, failure)
		}
	}
	return last, err
}
