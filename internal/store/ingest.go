package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file has the calls to NATS that ingest needs. They use the connection for
// requests, so that a flood of bodies delays no live message.

// ErrLeaseMoved refuses a write of the lease that did not know its latest state.
var ErrLeaseMoved = errNotFirst

// Lease says which node reads the subject for ingest. It is the one record of a stream of its own.
type Lease struct {
	// Holder is a node's id, or zero if nobody has held it. Group names its queue group.
	Holder, Group uint64
	// Predecessor is the node that was leaving when the holder took over, or zero.
	Predecessor uint64
	// Revision rises with each write.
	Revision uint64
}

// Ingest is where backends send batches.
func (s Subjects) Ingest() string { return string(s) + ".publish" }

func (s Subjects) lease() string { return string(s) + ".ingest.lease" }

func (s Subjects) leaseHolder(id uint64) string {
	return string(s) + ".ingest.node." + strconv.FormatUint(id, 36)
}

func (s Subjects) leaseStream() string { return string(s) + "_ingest" }

// PrepareIngest makes the lease's stream, and checks that NATS allows the subscription.
// An error that does not wrap [ErrUnavailable] will not go away by waiting.
func (s *Store) PrepareIngest(ctx context.Context, node uint64) error {
	stop, err := s.subscribeChecked(s.subjects.Ingest(), strconv.FormatUint(node, 36), func(*nats.Msg) {})
	if err != nil {
		return err
	}
	_ = stop.Unsubscribe()
	return s.createLeaseStream(ctx)
}

func (s *Store) createLeaseStream(ctx context.Context) error {
	bans, err := s.streamInfo(ctx, s.subjects.tableStream(Bans), "")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := s.subjects.leaseStream()
	found, err := s.findStream(ctx, name)
	if err == nil && (found == nil || found.Replicas != bans.Config.Replicas) {
		_, err = s.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{s.subjects.lease()}, Replicas: bans.Config.Replicas,
			MaxMsgsPerSubject: 1, MaxBytes: 1 << 20, Metadata: map[string]string{formatKey: "1"},
		})
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && permanentRefusals[refusal.ErrorCode] {
		return fmt.Errorf("it needs the stream %s of 1 MiB, which %s refuses: %s", name, s.config.ServerName, refusal.Description)
	}
	return s.explain(err)
}

// subscribeChecked returns once NATS has taken the subscription, or says why it has not.
func (s *Store) subscribeChecked(subject, group string, take nats.MsgHandler) (*nats.Subscription, error) {
	conn := s.link.Requests
	earlier := conn.LastError()
	subscription, err := conn.QueueSubscribe(subject, group, take)
	if err != nil {
		return nil, Unavailable(err)
	}
	err = Unavailable(conn.FlushTimeout(requestTimeout))
	switch refusal := conn.LastError(); {
	case errors.Is(refusal, nats.ErrPermissionViolation) && refusal != earlier && strings.Contains(refusal.Error(), subject): //nolint:errorlint // each is a new value
		err = fmt.Errorf("%s must allow a subscription to %s, in any queue group: %w", s.config.ServerName, subject, refusal)
	case errors.Is(refusal, nats.ErrMaxSubscriptionsExceeded):
		err = fmt.Errorf("%s has a max_subscriptions that leaves no room for %s", s.config.ServerName, subject)
	}
	if err != nil {
		_ = subscription.Unsubscribe()
		return nil, err
	}
	return subscription, nil
}

// ReadLease makes the stream again if it has gone.
func (s *Store) ReadLease(ctx context.Context) (Lease, error) {
	m, err := s.leaderGet(ctx, s.subjects.leaseStream(), getRequest{LastFor: s.subjects.lease()})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = s.createLeaseStream(ctx)
	}
	if err != nil || m.Seq == 0 {
		return Lease{}, err
	}
	r, err := DecodeRecord(m.Data)
	return Lease{Holder: r.Numbers[0], Group: r.Numbers[1], Predecessor: r.Numbers[2], Revision: m.Seq}, err
}

// WriteLease replaces the lease with l's Revision, and returns it with the new one.
func (s *Store) WriteLease(ctx context.Context, l Lease) (_ Lease, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l.Revision, err = s.writeAndWait(ctx, &nats.Msg{
		Subject: s.subjects.lease(), Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(l.Revision, 10)}},
		Data: Record{Kind: KindEntry, Numbers: [3]uint64{l.Holder, l.Group, l.Predecessor}}.Encode(),
	})
	return l, err
}

// RequestsConnection numbers the connection that ingest uses, and is zero while there is none.
func (s *Store) RequestsConnection() uint64 {
	if !s.link.Requests.IsConnected() {
		return 0
	}
	return s.link.Requests.Stats().Reconnects + 1
}

// NodeState is what a node says when it is asked about the lease.
type NodeState byte

// The states. NATS itself answers for a node that is gone.
const (
	NodeSilent NodeState = iota
	NodeGone
	NodeStaying
	NodeLeaving
	// NodeReleased is leaving, and no longer reads the subject.
	NodeReleased
)

// AnswerProbes has answer serve [Store.Probe], on a goroutine of its own, until stop is called.
func (s *Store) AnswerProbes(node uint64, answer func(release bool) (state NodeState, detail []byte)) (stop func(), err error) {
	subscription, err := s.subscribeChecked(s.subjects.leaseHolder(node), "", func(probe *nats.Msg) {
		if r, err := DecodeRecord(probe.Data); err == nil {
			state, detail := answer(r.Numbers[0] == 1)
			_ = probe.Respond(Record{Kind: KindAnswer, Numbers: [3]uint64{uint64(state)}, Body: detail}.Encode())
		}
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}

// Probe asks a node for its state. With release, it asks one that is leaving to stop reading the subject.
func (s *Store) Probe(ctx context.Context, node uint64, release bool) (state NodeState, detail []byte) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	question := Record{Kind: KindQuestion}
	if release {
		question.Numbers[0] = 1
	}
	reply, err := s.link.Requests.RequestWithContext(ctx, s.subjects.leaseHolder(node), question.Encode())
	if errors.Is(err, nats.ErrNoResponders) {
		return NodeGone, nil
	}
	var answer Record
	if err == nil {
		answer, _ = DecodeRecord(reply.Data) // one that cannot be read is silence
	}
	return NodeState(answer.Numbers[0]), answer.Body
}

// ReadIngest gives take each body, in order, with the subject for its answer if it is a request. Nodes of one
// group never get the same body. stop returns when take has had all that NATS sent, or a second has passed.
func (s *Store) ReadIngest(group uint64, take func(body []byte, replyTo string)) (stop func(), err error) {
	subscription, err := s.subscribeChecked(s.subjects.Ingest(), strconv.FormatUint(group, 36), func(msg *nats.Msg) {
		// A sender must not be able to write, with the gateway's permissions, to its subjects or to NATS's own.
		if strings.HasPrefix(msg.Reply, "$") || strings.HasPrefix(msg.Reply, string(s.subjects)+".") {
			msg.Reply = ""
		}
		take(msg.Data, msg.Reply)
	})
	if err != nil {
		return nil, err
	}
	closed := make(chan struct{})
	subscription.SetClosedHandler(func(string) { close(closed) })
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout/2)
		defer cancel()
		if subscription.Drain() == nil {
			select {
			case <-closed:
			case <-ctx.Done():
			}
		}
		_ = subscription.Unsubscribe()
	}, nil
}

// Answer replies to a request that [Store.ReadIngest] gave.
func (s *Store) Answer(replyTo string, answer []byte) error {
	return s.link.Requests.Publish(replyTo, answer)
}
