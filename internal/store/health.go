package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// copyPatience is how long a stream's leader may go without hearing from a copy, which
// answers it every second, before that copy counts as away.
const copyPatience = 5 * time.Second

// Health is what the streams of history, bans and slots say of themselves.
type Health struct {
	// Streams counts them, and Down those that can store nothing. Cause is the error of one of those.
	Streams, Down int
	Cause         error
	// Copies is how many each should have, and CopiesUp the fewest that one has within reach.
	// Both are zero if no stream answered.
	Copies, CopiesUp int
	// Each of these is nil if one of its streams did not answer. History is also nil if none is kept.
	History, State, Bans *Use
	// FullestShard is set with History. Its MaxBytes is where eviction begins.
	FullestShard *Use
}

// Use is what one copy holds, and the limit on that.
type Use struct{ Bytes, MaxBytes int64 }

// Health asks all streams at once, so it takes no longer than one request may.
func (s *Store) Health(ctx context.Context) (h Health) {
	if !s.link.Connected() {
		ctx = ended(ctx)
	}
	var mu sync.Mutex
	var reads sync.WaitGroup
	read := func(stream string, use func(*jetstream.StreamInfo)) {
		reads.Go(func() {
			info, err := s.streamInfo(ctx, stream, "")
			mu.Lock()
			defer mu.Unlock()
			if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound && stream == s.subjects.slotStream() {
				h.State = &Use{MaxBytes: s.slots.MaxBytes} // it is made on first use
			} else if h.count(info, err); err == nil {
				use(info)
			}
		})
	}
	read(s.subjects.tableStream(Bans), func(info *jetstream.StreamInfo) { h.Bans = &Use{int64(info.State.Bytes), info.Config.MaxBytes} })
	read(s.subjects.slotStream(), func(info *jetstream.StreamInfo) { h.State = &Use{int64(info.State.Bytes), s.slots.MaxBytes} })
	var shards []int64
	for shard := 0; shard < Shards && s.config.History.Size > 0; shard++ {
		read(s.subjects.shardStream(shard), func(info *jetstream.StreamInfo) { shards = append(shards, int64(info.State.Bytes)) })
	}
	if reads.Wait(); len(shards) == Shards {
		evictAt, _ := s.Budget()
		h.History, h.FullestShard = &Use{MaxBytes: s.config.History.MaxBytes}, &Use{MaxBytes: evictAt}
		for _, bytes := range shards {
			h.History.Bytes, h.FullestShard.Bytes = h.History.Bytes+bytes, max(h.FullestShard.Bytes, bytes)
		}
	}
	if h.Down > 0 && !s.link.Connected() {
		h.Cause = ErrDisconnected
	}
	return h
}

// ended returns a context with which requests fail at once, and are not kept for a reconnect.
func ended(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

func (h *Health) count(info *jetstream.StreamInfo, err error) {
	if h.Streams++; err != nil {
		h.Down, h.Cause = h.Down+1, plainCause(err)
		return
	}
	copies, up := max(info.Config.Replicas, 1), copiesUp(info)
	if h.Copies == 0 || up < h.CopiesUp {
		h.CopiesUp = up
	}
	// A leader that has lost its majority goes on answering for some seconds.
	if h.Copies = max(h.Copies, copies); up <= copies/2 {
		h.Down, h.Cause = h.Down+1, errNoMajority
	}
}

// plainCause puts the usual ways in which NATS says that a stream is away into an operator's words.
func plainCause(err error) error {
	const clusterUnavailable, streamOffline = 10008, 10118
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errAckTimeout
	case errors.Is(err, nats.ErrNoResponders), refused && (refusal.ErrorCode == clusterUnavailable || refusal.ErrorCode == streamOffline):
		return errNoStore
	}
	return err
}

var errNoMajority = Unavailable(errors.New("most copies of the store do not answer"))

func copiesUp(info *jetstream.StreamInfo) int {
	up := 1 // the leader
	if info.Cluster != nil {
		for _, replica := range info.Cluster.Replicas {
			// Active is zero for one that this leader has never heard.
			if !replica.Offline && replica.Active < copyPatience && (replica.Active > 0 || replica.Current) {
				up++
			}
		}
	}
	return up
}
