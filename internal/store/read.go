package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// What one Read brings at most. A single larger message is still read.
const (
	pageMessages = 1000
	pageBytes    = 256 << 10
)

// Page is a stretch of one room's history that is proven to be complete.
type Page struct {
	// Messages are all that were stored in the room with From < Seq ≤ Through.
	// From is above what was asked for if anything between may have been lost.
	From, Through uint64
	Messages      []Message
}

// errReplaced says that a position is of another epoch than its shard's.
var errReplaced = Unavailable(errors.New("the room's history has just been replaced"))

// Read returns the page that follows after, and reaches as far toward upTo as
// fits. The store must have reached upTo already.
func (s *Store) Read(ctx context.Context, room string, after uint64, upTo Position) (Page, error) {
	return s.readUpTo(ctx, room, after, upTo, pageMessages)
}

func (s *Store) readUpTo(ctx context.Context, room string, after uint64, upTo Position, limit int) (Page, error) {
	s.shards[Shard(room)].saw(upTo)
	return untilFresh(ctx, func() (Page, error) { return s.readOnce(ctx, room, after, upTo, min(limit, pageMessages)) })
}

func (s *Store) leaderNext(ctx context.Context, room string, after uint64) (stored, error) {
	return s.leaderGet(ctx, s.subjects.shardStream(Shard(room)), getRequest{Seq: after + 1, NextFor: s.subjects.stored(room)})
}

// fetch returns a room's messages from after to through. It never takes "no
// more messages" for an answer, since a replica that is behind says so too, and
// even a leader, for a moment after it was deposed. Only a survey's reply says
// how far its sender has got.
func (s *Store) fetch(ctx context.Context, room string, after, upTo uint64, limit int) (messages []stored, through uint64, err error) {
	shard := Shard(room)
	found, err := s.directGet(ctx, s.subjects.shardStream(shard), getRequest{Seq: after + 1, NextFor: s.subjects.stored(room), Batch: limit, MaxBytes: pageBytes})
	if messages, through = found.messages, after; len(messages) > 0 {
		through = messages[len(messages)-1].Seq
	}
	if err != nil || found.pending > 0 || through >= upTo {
		return messages, through, err
	}
	rest := Survey{End: Position{Seq: upTo}, Unsettled: map[string]uint64{}}
	if err = s.findHeads(ctx, shard, []Watermark{{room, Position{Seq: through}}}, &rest); err != nil || len(rest.Unsettled) == 0 {
		return messages, upTo, err
	}
	switch next, err := s.leaderNext(ctx, room, through); {
	case err != nil:
		return nil, 0, err
	case next.Seq == 0:
		return nil, 0, errStale
	case next.Seq > upTo:
		return messages, upTo, nil
	default:
		return append(messages, next), next.Seq, nil
	}
}

func (s *Store) readOnce(ctx context.Context, room string, after uint64, upTo Position, limit int) (page Page, err error) {
	subject := s.subjects.stored(room)
	messages, through, unfetched := s.fetch(ctx, room, after, upTo.Seq, limit)

	// The evidence comes after the messages, and the oldest message last. A room
	// only ever loses its oldest messages, so what is still there at the end was
	// there throughout.
	info, err := s.shardInfo(ctx, Shard(room), subject)
	if err == nil && epochOf(info) != upTo.Epoch {
		err = errReplaced
	}
	if err = cmp.Or(err, unfetched); err != nil {
		return page, err
	}
	oldest, err := s.leaderNext(ctx, room, 0)
	if err != nil {
		return page, err
	}
	held := info.State.Subjects[subject]
	if held > 0 && oldest.Seq == 0 {
		return page, errStale
	}
	marker, _ := decodeMessage(oldest.Data)
	proof := evidence{first: info.State.FirstSeq, oldest: oldest.Seq, purged: marker.Purge, full: int64(held) >= info.Config.MaxMsgsPerSubject}
	if len(messages) > 0 && messages[0].Seq < oldest.Seq {
		proof.full = true // it lost some while we looked, so the count may be out of date
	}
	page.From, page.Through = max(after, proof.floor()), through
	// After a kill, JetStream may bring back some of what a purge had deleted, so a marker need not be the oldest.
	for _, m := range messages {
		if r, _ := decodeMessage(m.Data); r.Purge {
			page.From = max(page.From, m.Seq)
		}
	}

	// A replica expires messages by its own clock, so its first must be the leader's.
	first := oldest
	if oldest.Seq != 0 && oldest.Seq <= after && len(messages) > 0 && info.Config.Replicas > 1 {
		if first, err = s.leaderNext(ctx, room, after); err != nil {
			return page, err
		}
		if first.Seq == 0 {
			return page, errStale
		}
	}
	if first.Seq > after && first.Seq <= page.Through && (len(messages) == 0 || messages[0].Seq > first.Seq) {
		return page, errStale
	}
	page.Through = max(min(page.Through, upTo.Seq), page.From)
	page.Messages, err = decodeStored(slices.DeleteFunc(messages, func(m stored) bool { return m.Seq <= page.From || m.Seq > page.Through }))
	return page, err
}

func decodeStored(records []stored) ([]Message, error) {
	messages := make([]Message, 0, len(records))
	for _, r := range records {
		m, err := decodeMessage(r.Data)
		if err != nil {
			return nil, err
		}
		if m.Seq = r.Seq; !m.Purge {
			messages = append(messages, m)
		}
	}
	return messages, nil
}

// evidence is what the store shows of a room's losses. There are three kinds.
// Age and bytes take messages from the front of the whole stream. The limit for
// each room takes its oldest, and leaves it full. A purge leaves its marker.
type evidence struct {
	first  uint64 // the stream's first sequence number; one past its last if it is empty
	oldest uint64 // the room's; zero if it has none
	purged bool   // the oldest is a purge's marker
	full   bool
}

// floor returns the lowest cursor after which the room has provably lost nothing.
func (e evidence) floor() uint64 {
	if e.oldest != 0 && (e.purged || e.full) {
		return e.oldest
	}
	return max(e.first, 1) - 1
}
