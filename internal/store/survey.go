package store

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

const (
	// surveyRooms go in one request. The server answers for 1,024 subjects at
	// most, and this many of the longest names fit minPayload.
	surveyRooms = 750
	surveyBytes = 8 << 20
)

// Watermark says that every message of a room up to a position is accounted for.
type Watermark struct {
	Room string
	event.Position
}

// Survey is where a shard stood, at some time during the call that made it.
type Survey struct {
	End event.Position
	// Unsettled holds the rooms that may have a message past their watermark. For
	// each it has that of the newest, or End's if the store cannot tell. The
	// other rooms have nothing more up to End.
	Unsettled map[string]uint64
}

// Survey finds out which of a shard's rooms have moved past their watermarks.
// It is how a lost message is found when no later one comes to reveal the hole.
func (s *Store) Survey(ctx context.Context, shard int, rooms []Watermark) (Survey, error) {
	for _, w := range rooms {
		s.shards[shard].saw(w.Position)
	}
	return untilFresh(ctx, func() (Survey, error) { return s.surveyOnce(ctx, shard, rooms) })
}

func (s *Store) surveyOnce(ctx context.Context, shard int, rooms []Watermark) (survey Survey, err error) {
	info, err := s.shardInfo(ctx, shard, "")
	if err != nil {
		return survey, err
	}
	survey = Survey{End: Position{Epoch: epochOf(info), Seq: info.State.LastSeq}, Unsettled: map[string]uint64{}}
	rooms = slices.DeleteFunc(slices.Clone(rooms), func(w Watermark) bool { return w.Epoch != survey.End.Epoch || w.Seq >= survey.End.Seq })
	if len(rooms) == 0 {
		return survey, nil
	}
	for some := range slices.Chunk(rooms, surveyRooms) {
		if err := s.findHeads(ctx, shard, some, &survey); err != nil {
			return survey, err
		}
	}
	if info, err = s.shardInfo(ctx, shard, ""); err != nil {
		return survey, err
	}
	if epochOf(info) != survey.End.Epoch {
		return survey, errStale
	}
	for _, w := range rooms {
		if _, found := survey.Unsettled[w.Room]; !found && info.State.FirstSeq > w.Seq+1 {
			survey.Unsettled[w.Room] = survey.End.Seq // its newest may have expired unseen
		}
	}
	return survey, nil
}

func (s *Store) findHeads(ctx context.Context, shard int, rooms []Watermark, survey *Survey) error {
	request := getRequest{Seq: survey.End.Seq, MaxBytes: surveyBytes}
	bySubject := make(map[string]Watermark, len(rooms))
	for _, w := range rooms {
		subject := s.subjects.stored(w.Room)
		bySubject[subject] = w
		request.Seq, request.MultiLast = min(request.Seq, w.Seq+1), append(request.MultiLast, subject)
	}
	// A replica only says how far it has got if some subject matches.
	if latest := s.shards[shard].checkpoint.Load(); latest != nil {
		request.MultiLast = append(request.MultiLast, latest.subject)
	}
	heads, err := s.directGet(ctx, s.subjects.shardStream(shard), request)
	if err == nil && heads.upTo == 0 {
		err = s.writeCheckpoint(ctx, shard, rand.Text())
	}
	if err != nil {
		return err
	}
	if heads.upTo < survey.End.Seq {
		return errStale
	}
	if heads.pending > 0 {
		for _, w := range rooms {
			survey.Unsettled[w.Room] = survey.End.Seq
		}
	}
	for _, head := range heads.messages {
		if w, asked := bySubject[head.Subject]; asked && head.Seq > w.Seq {
			survey.Unsettled[w.Room] = head.Seq
		}
	}
	return nil
}

// MayHaveDropped reports whether a message of a room's shard that was stored
// less than age ago, between after and newest, can be gone for its age or for
// the shard's bytes.
func (s *Store) MayHaveDropped(room string, age time.Duration, after Position, newest uint64) bool {
	h := s.config.History
	limit, largest := uint64(h.MaxBytes/Shards), uint64(s.config.MaxData+PayloadOverhead)
	if age >= h.TTL/2 {
		return true
	}
	if newest-after.Seq-1 < limit/largest {
		return false
	}
	// Many have come between, which is harmless if the shard has had room for all.
	seen := s.shards[Shard(room)].fill.Load()
	return seen == nil || seen.end.Epoch != after.Epoch || seen.first > after.Seq+1 ||
		seen.bytes+(max(newest, seen.end.Seq)-seen.end.Seq)*largest >= limit
}
