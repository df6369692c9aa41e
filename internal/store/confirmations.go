package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/event"
)

// The stream of confirmations is made when the first is asked for. The last record of each subject counts:
//
//	state.ID  that a message awaits its confirmation, or no longer does
//	copy.ID   such a message, if it leaves its shard while it waits
//	progress  how far into each shard all such messages have a state
//	barrier   nothing; see [Store.ReadConfirmations]

const (
	// MaxConfirmationBytes is the size of the stream.
	MaxConfirmationBytes = 256 << 20
	// SettledFor is how long the store remembers that a message no longer waits.
	SettledFor = 10 * time.Minute
)

// ErrNoConfirmations says that the stream has not been made.
var ErrNoConfirmations = Unavailable(errors.New("the store has no stream for confirmations"))

// ConfirmationID names a message in the stream of confirmations.
type ConfirmationID [12]byte

// ConfirmationOf returns a message's id.
func ConfirmationOf(room, cursor string) ConfirmationID {
	sum := sha256.Sum256([]byte(room + "\x00" + cursor))
	return ConfirmationID(sum[:])
}

// Awaited is a message that awaits its confirmation, without its data.
type Awaited struct {
	Room, Cursor string
	Seq          uint64
	// Time and Due are in Unix milliseconds.
	Time, Due int64
}

// Progress is a position in each shard.
type Progress [Shards]Position

// ConfirmationReader is given the records of the stream.
type ConfirmationReader struct {
	// Restart says that all records follow, and that any that do not are gone.
	Restart  func()
	Awaited  func(ConfirmationID, Awaited)
	Settled  func(ConfirmationID)
	Copied   func(id ConfirmationID, recordSeq uint64, m Message)
	Progress func(Progress)
}

func (s Subjects) confirmations() string { return string(s) + ".confirm." }

func (s Subjects) confirmation(kind string, id ConfirmationID) string {
	return s.confirmations() + kind + "." + base64.RawURLEncoding.EncodeToString(id[:])
}

func (s Subjects) confirmationStream() string { return string(s) + "_confirmations" }

// CreateConfirmations makes the stream, with as many replicas as the webhook queue has, unless it is there.
func (s *Store) CreateConfirmations(ctx context.Context) error {
	jobs, err := s.streamInfo(ctx, s.subjects.jobStream(), "")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := s.subjects.confirmationStream()
	_, err = s.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: name, Subjects: []string{s.subjects.confirmations() + ">"}, Replicas: jobs.Config.Replicas,
		MaxMsgsPerSubject: 2, AllowRollup: true, MaxBytes: MaxConfirmationBytes, Discard: jetstream.DiscardNew,
		AllowDirect: true, AllowMsgTTL: true, Metadata: map[string]string{formatKey: "1"},
	})
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && permanentRefusals[refusal.ErrorCode] {
		return event.LimitReached.Errorf("confirmations need the stream %s of %d MiB, which %s refuses: %s", name, MaxConfirmationBytes>>20, s.config.ServerName, refusal.Description)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil
	}
	return Unavailable(err)
}

// ConfirmationBytes returns what the stream holds, or [ErrNoConfirmations]. It also gives the stream this node's --replicas.
func (s *Store) ConfirmationBytes(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.subjects.confirmationStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, ErrNoConfirmations
	}
	if err != nil {
		return 0, Unavailable(err)
	}
	info := stream.CachedInfo()
	if format := formatOf(&info.Config); format > firstFormat {
		return 0, Unavailable(NewerFormat(format, firstFormat))
	}
	s.confirmationReplicas.Do(func() {
		config := info.Config
		if config.Replicas = cmp.Or(s.config.Replicas, config.Replicas); config.Replicas == info.Config.Replicas {
			return
		}
		if err := s.updateStream(ctx, config); err != nil {
			s.log.Warn("cannot apply --replicas to the stream of confirmations", "cause", err)
		}
	})
	return int64(info.State.Bytes), nil
}

// ReadConfirmations gives a reader what has changed since an earlier call's result. With
// barrier, that is certain to include all that was acknowledged before the call: a leader
// that has been cut off still answers reads, but cannot get a write acknowledged.
func (s *Store) ReadConfirmations(ctx context.Context, since Position, barrier bool, to ConfirmationReader) (_ Position, err error) {
	var end uint64
	if barrier {
		if end, err = s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.confirmations() + "barrier", Data: Record{Kind: KindMarker}.Encode()}); err != nil {
			return since, err
		}
	}
	since, err = s.scan(ctx, s.subjects.confirmationStream(), since, to.Restart, func(m stored) error {
		return to.read(strings.TrimPrefix(m.Subject, s.subjects.confirmations()), m)
	})
	if err == nil && since.Seq < end {
		err = errStale
	}
	return since, err
}

func (to ConfirmationReader) read(name string, m stored) error {
	r, err := DecodeRecord(m.Data)
	if err != nil {
		return err
	}
	var id ConfirmationID
	kind, idText, _ := strings.Cut(name, ".")
	decoded, _ := base64.RawURLEncoding.DecodeString(idText)
	switch copy(id[:], decoded); {
	case r.Kind == KindAwaited:
		to.Awaited(id, Awaited{Room: r.Text, Cursor: string(r.Body), Seq: r.Numbers[0], Time: int64(r.Numbers[1]), Due: int64(r.Numbers[2])})
	case r.Kind == KindSettled:
		to.Settled(id)
	case kind == "copy":
		to.Copied(id, m.Seq, m.follow("").Message)
	case kind == "progress":
		var progress Progress
		if err = json.Unmarshal(r.Body, &progress); err == nil {
			to.Progress(progress)
		}
	}
	return err
}

// writeThen calls done in any case, perhaps before it returns.
func (s *Store) writeThen(msg *nats.Msg, done func(error)) {
	if err := s.write(msg, func(_ uint64, err error) { done(err) }); err != nil {
		done(err)
	}
}

// writeIfFirst stores nothing, and succeeds, if the subject has a record.
func (s *Store) writeIfFirst(subject string, record []byte, done func(error)) {
	s.writeThen(&nats.Msg{Subject: subject, Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}}, Data: record}, func(err error) {
		if errors.Is(err, errNotFirst) {
			err = nil
		}
		done(err)
	})
}

// Await stores that a message waits, unless it has a state already. Like the next two, it
// calls done in any case, perhaps before it returns.
func (s *Store) Await(id ConfirmationID, a Awaited, done func(error)) {
	r := Record{Kind: KindAwaited, Numbers: [3]uint64{a.Seq, uint64(a.Time), uint64(a.Due)}, Text: a.Room, Body: []byte(a.Cursor)}
	s.writeIfFirst(s.subjects.confirmation("state", id), r.Encode(), done)
}

// Settle stores that a message no longer waits, which for [SettledFor] no Await undoes.
//
// It deletes the earlier record by a rollup. JetStream does not write down what its limit for each subject
// removes, so after a crash that record would come back if this one had expired, and be reported.
func (s *Store) Settle(id ConfirmationID, done func(error)) {
	keep := nats.Header{jetstream.MsgTTLHeader: {SettledFor.String()}, jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	s.writeThen(&nats.Msg{Subject: s.subjects.confirmation("state", id), Header: keep, Data: Record{Kind: KindSettled}.Encode()}, done)
}

// KeepCopy stores a copy of a message that waits, unless there is one.
func (s *Store) KeepCopy(id ConfirmationID, m Message, done func(error)) {
	s.writeIfFirst(s.subjects.confirmation("copy", id), EncodeMessage(m), done)
}

// RemoveCopy deletes a copy, if it is there. With erase it also overwrites the bytes, which takes milliseconds.
func (s *Store) RemoveCopy(ctx context.Context, recordSeq uint64, erase bool) error {
	_, err := s.deleteRecord(ctx, s.subjects.confirmationStream(), recordSeq, erase)
	return err
}

// ReadAwaited returns a message as it was published, if its shard still has that record.
func (s *Store) ReadAwaited(ctx context.Context, a Awaited) (m Message, found bool, err error) {
	record, err := s.leaderGet(ctx, s.subjects.shardStream(Shard(a.Room)), getRequest{Seq: a.Seq})
	m = record.follow(a.Room).Message
	// After a loss, another message may have its number.
	return m, record.Subject == s.subjects.stored(a.Room) && m.Time == a.Time && m.ConfirmMS != 0, err
}

// ReadCopy returns what [Store.KeepCopy] stored.
func (s *Store) ReadCopy(ctx context.Context, id ConfirmationID) (m Message, found bool, err error) {
	record, err := s.leaderGet(ctx, s.subjects.confirmationStream(), getRequest{LastFor: s.subjects.confirmation("copy", id)})
	return record.follow("").Message, record.Seq != 0, err
}

// SaveProgress stores that every message up to some positions has its state, if it needs one.
func (s *Store) SaveProgress(ctx context.Context, progress Progress) error {
	body, _ := json.Marshal(progress) // numbers cannot fail
	_, err := s.writeAndWait(ctx, &nats.Msg{Subject: s.subjects.confirmations() + "progress", Data: Record{Kind: KindEntry, Body: body}.Encode()})
	return err
}
