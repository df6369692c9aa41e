package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/flow"
)

// The store answers in two ways. Its API is served by a stream's leader, one
// message at a time. Direct gets come in batches, but from any replica, which
// may be behind. The jetstream package has no batches, and sends lookups direct
// where it can, so both are requested here.

// errStale says that a replica disagreed with the leader, or that the stream
// changed between two looks at it.
var errStale = Unavailable(errors.New("a replica is behind"))

// untilFresh repeats attempt while it meets errStale.
func untilFresh[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	for wait := time.Millisecond; ; wait = min(2*wait, 100*time.Millisecond) {
		result, err := attempt()
		if err != errStale || !flow.Sleep(ctx, wait) { //nolint:errorlint // it is never wrapped
			return result, err
		}
	}
}

type getRequest struct {
	Seq       uint64     `json:"seq,omitempty"`
	NextFor   string     `json:"next_by_subj,omitempty"`
	LastFor   string     `json:"last_by_subj,omitempty"`
	MultiLast []string   `json:"multi_last,omitempty"`
	Batch     int        `json:"batch,omitempty"`
	MaxBytes  int        `json:"max_bytes,omitempty"`
	StartTime *time.Time `json:"start_time,omitempty"`
}

// call makes one request to the JetStream API.
func (s *Store) call(ctx context.Context, subject string, request, response any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := s.link.Requests.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+subject, body)
	if err != nil {
		return Unavailable(err)
	}
	// Most replies are not refusals, and need be decoded only once.
	if err := json.Unmarshal(reply.Data, response); err != nil || !bytes.Contains(reply.Data, []byte(`"error"`)) {
		return Unavailable(err)
	}
	var outcome struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(reply.Data, &outcome); err != nil || outcome.Error == nil {
		return Unavailable(err)
	}
	// The stream of slots is missing until one is set.
	if outcome.Error.ErrorCode == jetstream.JSErrCodeStreamNotFound && !strings.HasSuffix(subject, "."+s.subjects.slotStream()) {
		for shard := range Shards {
			s.shards[shard].checkpoint.Store(nil)
		}
		flow.Signal(s.damaged)
	}
	return Unavailable(outcome.Error)
}

// streamInfo also counts the messages on a subject, if it is given one.
func (s *Store) streamInfo(ctx context.Context, stream, subject string) (*jetstream.StreamInfo, error) {
	request := struct {
		Filter string `json:"subjects_filter,omitempty"`
	}{subject}
	info := new(jetstream.StreamInfo)
	if err := s.call(ctx, "STREAM.INFO."+stream, request, info); err != nil {
		return nil, err
	}
	// When a stream has no leader, any replica answers with what it has.
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, errNoStore
	}
	return info, nil
}

// stored is a message as a stream holds it. Its Seq is zero if there is none.
type stored struct {
	Subject string `json:"subject"`
	Seq     uint64 `json:"seq"`
	Data    []byte `json:"data"`
	Keyed   bool   `json:"-"`    // known only from a direct get or a live copy
	Header  []byte `json:"hdrs"` // known only from the leader
}

func (s *Store) leaderGet(ctx context.Context, stream string, request getRequest) (stored, error) {
	var response struct {
		Message stored `json:"message"`
	}
	err := s.call(ctx, "STREAM.MSG.GET."+stream, request, &response)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeMessageNotFound {
		err = nil
	}
	return response.Message, err
}

// batch is one replica's answer to a direct get.
type batch struct {
	messages []stored
	pending  uint64 // further messages that match
	upTo     uint64 // for MultiLast, the replica's last sequence number; zero if no subject matched
}

func (s *Store) directGet(ctx context.Context, stream string, request getRequest) (result batch, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	replies := s.inbox.expect()
	defer s.inbox.forget(replies)
	err = s.link.Requests.PublishRequest(jetstream.DefaultAPIPrefix+"DIRECT.GET."+stream, replies.subject, body)
	for previous := uint64(0); err == nil; {
		var reply *nats.Msg
		if reply, err = replies.next(ctx); err != nil {
			return result, err
		}
		// Each reply names the one before it, which shows a batch that lost a part on the way.
		switch status, chained := reply.Header.Get("Status"), headerNumber(reply, jetstream.LastSequenceHeader) == previous; {
		case status == "404" && previous == 0:
			return result, nil
		case status != "" && status != "204":
			err = fmt.Errorf("the store answered %s %s", status, reply.Header.Get("Description"))
		case !chained:
			return result, errStale
		case status == "204":
			result.pending, result.upTo = headerNumber(reply, "Nats-Num-Pending"), headerNumber(reply, "Nats-UpTo-Sequence")
			return result, nil
		default:
			previous = headerNumber(reply, jetstream.SequenceHeader)
			result.messages = append(result.messages, stored{Subject: reply.Header.Get(jetstream.SubjectHeader), Seq: previous, Data: reply.Data, Keyed: isKeyed(reply)})
		}
	}
	return result, Unavailable(err)
}

func (s *Store) writeAndWait(ctx context.Context, msg *nats.Msg) (seq uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	reply, err := s.link.Requests.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return 0, Unavailable(err)
	}
	return parseAck(reply.Data)
}

// scan visits a stream's messages that follow after, up to the stream's
// present end or beyond, and returns how far it got. If the stream may not be
// the one that after came from, it calls restart and visits all.
func (s *Store) scan(ctx context.Context, stream string, after Position, restart func(), visit func(stored) error) (Position, error) {
	info, err := s.streamInfo(ctx, stream, "")
	if err != nil {
		return after, err
	}
	rewound := info.Config.Replicas == 1 && info.State.LastSeq < after.Seq
	// The store may have been put back from a copy while the link was down.
	if epoch := epochOf(info) + s.link.Dials(); epoch != after.Epoch || rewound {
		after = Position{Epoch: epoch}
		restart()
	}
	for after.Seq < info.State.LastSeq {
		next := getRequest{Seq: after.Seq + 1, NextFor: ">"}
		found, err := untilFresh(ctx, func() (batch, error) {
			return s.directGet(ctx, stream, getRequest{Seq: next.Seq, NextFor: next.NextFor, Batch: pageMessages, MaxBytes: pageBytes})
		})
		if err != nil {
			return after, err
		}
		if len(found.messages) == 0 {
			m, err := s.leaderGet(ctx, stream, next)
			if err != nil {
				return after, err
			}
			// A deposed leader finds nothing either, so the position stays. Only a
			// table or a queue loses its last message while it has others.
			if m.Seq == 0 && (info.Config.AllowMsgTTL || info.Config.Retention == jetstream.WorkQueuePolicy || info.State.Msgs == 0) {
				return after, nil
			}
			if m.Seq == 0 {
				return after, errStale
			}
			found.messages = []stored{m}
		}
		for _, m := range found.messages {
			if err := visit(m); err != nil {
				return after, err
			}
			after.Seq = m.Seq
		}
	}
	return after, nil
}
