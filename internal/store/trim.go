package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// In format 2 the gateway decides what is deleted, and JetStream's own limits are
// only a backstop: the longest TTL of any room, and more bytes than the gateway lets a shard hold.

// Limits returns a room's retention.
func (s *Store) Limits(room string) (limits Limits) {
	if f := s.follower; f != nil && f.Retention != nil {
		limits = f.Retention(room)
	}
	return Limits{cmp.Or(limits.Size, s.config.History.Size), cmp.Or(limits.TTL, s.config.History.TTL)}
}

// LongestTTL is the age at which JetStream deletes a message of any room.
func (s *Store) LongestTTL() time.Duration {
	if s.follower == nil || s.follower.LongestTTL == nil {
		return s.config.History.TTL
	}
	return max(s.config.History.TTL, s.follower.LongestTTL())
}

// Budget returns the bytes past which a shard's rooms are evicted, and those at
// which publishers wait for that. An external NATS has promised no more than the
// shard's share, so there both are below it.
func (s *Store) Budget() (evictAt, waitAt int64) {
	share := s.config.History.MaxBytes / Shards
	if s.config.External {
		return share / 4 * 3, share / 8 * 7
	}
	return share, share / 2 * 3
}

// backstopBytes leaves an embedded server room for the writes that are under way when publishers begin to wait.
func (s *Store) backstopBytes() int64 {
	share := s.config.History.MaxBytes / Shards
	if s.config.External {
		return share
	}
	return 2*share + 2*MaxInFlight
}

// StoredSize is about what a room's message takes in a stream, given its [IndexEntry.Bytes].
func (s *Store) StoredSize(room string, bytes int, keyed bool) int64 {
	const recordOverhead, keyOverhead = 48, 56 // JetStream's framing, the subject's dots, and our envelope; the key's header
	size := bytes + len(s.subjects) + len(room)*4/3 + recordOverhead
	if keyed {
		size += keyOverhead
	}
	return int64(size)
}

// Trim deletes a room's records up to floor. The floor is stored first, in the room
// itself, so that whoever reads the room learns of the loss. Any node may trim: of
// several floors the highest counts, and only a higher one deletes a floor's record.
func (s *Store) Trim(ctx context.Context, room string, floor uint64) (recordSeq uint64, err error) {
	subject := s.subjects.stored(room)
	recordSeq, err = s.writeAndWait(ctx, &nats.Msg{Subject: subject, Data: Record{Kind: KindFloor, Numbers: [3]uint64{floor}}.Encode()})
	if err != nil {
		return 0, err
	}
	return recordSeq, s.purge(ctx, Shard(room), jetstream.StreamPurgeRequest{Subject: subject, Sequence: min(floor+1, recordSeq)})
}

// TrimShard deletes all of a shard's records up to seq. The stream's first sequence number is the record of that.
func (s *Store) TrimShard(ctx context.Context, shard int, seq uint64) error {
	if err := s.noteEvicted(ctx, shard, seq); err != nil {
		return err
	}
	defer s.shards[shard].checkpoint.Store(nil)
	return s.purge(ctx, shard, jetstream.StreamPurgeRequest{Sequence: seq + 1})
}

func (s *Store) purge(ctx context.Context, shard int, request jetstream.StreamPurgeRequest) error {
	return s.call(ctx, "STREAM.PURGE."+s.subjects.shardStream(shard), request, new(struct{}))
}

// Owns reports whether it is this node's turn to trim a shard.
func (s *Store) Owns(shard int) bool {
	rank, nodes := s.link.Rank()
	return shard%nodes == rank
}

// CountRooms returns how many records each room of a shard has. It fails if the server that answers is not yet at through.
func (s *Store) CountRooms(ctx context.Context, shard int, through uint64) (map[string]int, error) {
	return s.countSubjects(ctx, shard, s.subjects.shard(shard), through)
}

// countSubjects counts the records for each room whose name follows a prefix.
func (s *Store) countSubjects(ctx context.Context, shard int, prefix string, through uint64) (map[string]int, error) {
	counts := map[string]int{}
	for offset := 0; ; {
		var page struct {
			Total int
			State jetstream.StreamState
		}
		request := map[string]any{"subjects_filter": prefix + "*", "offset": offset}
		if err := s.call(ctx, "STREAM.INFO."+s.subjects.shardStream(shard), request, &page); err != nil {
			return nil, err
		}
		if page.State.LastSeq < through {
			return nil, errStale
		}
		for subject, count := range page.State.Subjects {
			if room, err := untoken(strings.TrimPrefix(subject, prefix)); err == nil {
				counts[room] = int(count)
			}
		}
		if offset += len(page.State.Subjects); offset >= page.Total || len(page.State.Subjects) == 0 {
			return counts, nil
		}
	}
}

// OldestSeq returns the sequence number of a room's first record, or zero.
func (s *Store) OldestSeq(ctx context.Context, room string) (uint64, error) {
	found, err := s.leaderGet(ctx, s.subjects.shardStream(Shard(room)), getRequest{Seq: 1, NextFor: s.subjects.stored(room)})
	return found.Seq, err
}

// Newest returns a room's last record. Its Seq is zero if there is none.
func (s *Store) Newest(ctx context.Context, room string) (Followed, error) {
	found, err := s.leaderGet(ctx, s.subjects.shardStream(Shard(room)), getRequest{LastFor: s.subjects.stored(room)})
	if err != nil || found.Seq == 0 {
		return Followed{}, err
	}
	return found.follow(room), nil
}
