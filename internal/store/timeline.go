package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// A store that is put back from a copy gives old sequence numbers to new messages,
// and nothing in its files shows that. So before a gateway writes a message over a
// new connection, it appends a record with a random id to the stream, which begins
// a timeline. A cursor names the timeline of its sequence number. One from a part
// of history that was lost names a timeline that the stream does not have there.
//
// Running nodes meet these records in the stream's order. The records expire like
// all others, so the list is also copied into the stream's metadata.

const (
	timelinesKey = "roomcast.timelines"
	// A stream keeps its timelines while it holds anything of them, up to
	// maxTimelines, and the newest minTimelines in any case.
	minTimelines, maxTimelines = 32, 1024
)

// Timeline is the stretch of a stream from a sequence number to the next timeline.
type Timeline struct {
	From uint64 `json:"from"`
	ID   uint64 `json:"id"`
	// AfterLoss says that any message before it may have been lost.
	AfterLoss bool `json:"loss,omitempty"`
}

// Timelines are oldest first. A list is never changed once it is shared.
type Timelines []Timeline

// At returns the id of a sequence number's timeline. It is zero before the first,
// which is where the cursors of format 1 are.
func (list Timelines) At(seq uint64) uint64 {
	if i := sort.Search(len(list), func(i int) bool { return list[i].From > seq }); i > 0 {
		return list[i-1].ID
	}
	return 0
}

// LossBefore returns the sequence number below which messages may have been lost without a trace.
func (list Timelines) LossBefore() uint64 {
	for _, t := range slices.Backward(list) {
		if t.AfterLoss {
			return t.From
		}
	}
	return 0
}

// Pruned leaves out those that a stream with this first sequence number no longer needs.
func (list Timelines) Pruned(first uint64) Timelines {
	for len(list) > maxTimelines || len(list) > minTimelines && list[1].From < first {
		list = list[1:]
	}
	return list
}

// Bound returns a state whose LimitedUpTo is at most the first timeline, which follows the upgrade.
func (list Timelines) Bound(state ShardState) ShardState {
	if len(list) > 0 {
		state.LimitedUpTo = min(state.LimitedUpTo, list[0].From)
	}
	return state
}

func (list Timelines) encode() string {
	text, _ := json.Marshal(list) // numbers cannot fail
	return string(text)
}

// BeginTimeline writes a new timeline's record. The shard must be [ShardState.Current].
func (s *Store) BeginTimeline(ctx context.Context, shard int, afterLoss bool) error {
	r := Record{Kind: KindTimeline, Numbers: [3]uint64{rand.Uint64() | 1}}
	if afterLoss {
		r.Numbers[1] = 1
	}
	seq, err := s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.timelines(shard) + strconv.FormatUint(r.Numbers[0], 36), Data: r.Encode()})
	if state := &s.shards[shard]; err == nil {
		// An acknowledged write is proof of the end, even of one that has moved back.
		state.end.Store(&Position{Epoch: state.reached().Epoch, Seq: seq})
	}
	return err
}

// ReadTimelines returns a shard's state with all its timelines up to its end.
func (s *Store) ReadTimelines(ctx context.Context, shard int) (state ShardState, list Timelines, err error) {
	prefix := s.subjects.timelines(shard)
	info, err := s.shardInfo(ctx, shard, prefix+"*")
	if err != nil {
		return state, nil, err
	}
	var saved Timelines
	if text := info.Config.Metadata[timelinesKey]; text != "" {
		if err := json.Unmarshal([]byte(text), &saved); err != nil {
			return state, nil, fmt.Errorf("the timelines of stream %s are damaged: %w", info.Config.Name, err)
		}
	}
	// The metadata may be newer than the messages, so it counts only where they agree or have expired.
	for _, t := range saved {
		subject := prefix + strconv.FormatUint(t.ID, 36)
		if info.State.Subjects[subject] > 0 || t.From < info.State.FirstSeq {
			list = append(list, t)
			delete(info.State.Subjects, subject)
		}
	}
	for subject := range info.State.Subjects {
		found, err := s.leaderGet(ctx, info.Config.Name, getRequest{Seq: 1, NextFor: subject})
		if err == nil && found.Seq == 0 {
			err = errStale
		}
		if err != nil {
			return state, nil, err
		}
		if t := decodeFollowed(strings.TrimPrefix(subject, s.subjects.shard(shard)), found).Timeline; t != nil && t.From <= info.State.LastSeq {
			list = append(list, *t)
		}
	}
	slices.SortFunc(list, func(a, b Timeline) int { return cmp.Compare(a.From, b.From) })
	return stateOf(info), list.Pruned(info.State.FirstSeq), nil
}

// SaveTimelines copies a list into a shard's metadata, unless state shows it there.
// Of two nodes that do so at once one may undo the other, so all keep checking.
func (s *Store) SaveTimelines(ctx context.Context, shard int, state ShardState, list Timelines) error {
	if len(list) == 0 || list.encode() == state.savedTimelines {
		return nil
	}
	info, err := s.shardInfo(ctx, shard, "")
	if err != nil || epochOf(info) != state.End.Epoch || info.Config.Metadata[timelinesKey] != state.savedTimelines {
		return err
	}
	info.Config.Metadata[timelinesKey] = list.encode()
	if info.Config.Metadata[limitedUpToKey] == "" {
		info.Config.Metadata[limitedUpToKey] = strconv.FormatUint(list[0].From, 10) // the first timeline follows the upgrade
	}
	return s.updateStream(ctx, info.Config)
}
