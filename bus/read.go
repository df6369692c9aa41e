package bus

import (
	"context"
	"slices"
)

// What one Read brings at most. A single larger message is still read.
const (
	pageMessages = 1000
	pageBytes    = 256 << 10
)

// Page is a stretch of one room's history that is proven to be complete.
type Page struct {
	Epoch uint64
	// Messages are all that were stored in the room with From < Seq ≤ Through.
	// From is above what was asked for if anything between may have been lost.
	From, Through uint64
	Messages      []Message
}

// Read returns the page that follows after, and reaches as far toward upTo as
// fits. The store must have reached upTo already, unless its epoch has changed.
func (b *Bus) Read(ctx context.Context, room string, after, upTo uint64) (Page, error) {
	return untilFresh(ctx, func() (Page, error) { return b.readOnce(ctx, room, after, upTo, pageMessages) })
}

func (b *Bus) readOnce(ctx context.Context, room string, after, upTo uint64, limit int) (page Page, err error) {
	stream, subject := b.subjects.shardStream(Shard(room)), b.subjects.stored(room)
	leaderNext := func(after uint64) (stored, error) {
		return b.leaderGet(ctx, stream, getRequest{Seq: after + 1, NextFor: subject})
	}
	found, err := b.directGet(ctx, stream, getRequest{Seq: after + 1, NextFor: subject, Batch: limit, MaxBytes: pageBytes})
	if err != nil {
		return page, err
	}
	messages := found.messages
	if page.Through = after; len(messages) > 0 {
		page.Through = messages[len(messages)-1].Seq
	}
	if found.pending == 0 && page.Through < upTo {
		switch next, err := leaderNext(page.Through); {
		case err != nil:
			return page, err
		case next.Seq == 0 || next.Seq > upTo:
			page.Through = upTo
		case len(messages) == 0:
			messages, page.Through = []stored{next}, next.Seq
		}
	}

	// The evidence comes after the messages, and the oldest message last. A room
	// only ever loses its oldest messages, so what is still there at the end was
	// there throughout.
	info, err := b.shardInfo(ctx, Shard(room), subject)
	if err != nil {
		return page, err
	}
	oldest, err := leaderNext(0)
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
	page.Epoch, page.From = epochOf(info), max(after, proof.floor())

	// A replica expires messages by its own clock, so its first must be the leader's.
	first := oldest
	if oldest.Seq != 0 && oldest.Seq <= after && len(messages) > 0 && info.Config.Replicas > 1 {
		if first, err = leaderNext(after); err != nil {
			return page, err
		}
	}
	if first.Seq > after && first.Seq <= page.Through && (len(messages) == 0 || messages[0].Seq > first.Seq) {
		return page, errStale
	}
	page.Through = max(min(page.Through, upTo), page.From)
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
