package store

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	maxJobBytes = 256 << 20
	// jobLease is how long a job stays with a node that has stopped answering.
	jobLease = 15 * time.Second
	// jobsMissedFor is how long the queue may be out of reach, as in an election, before that is logged.
	jobsMissedFor = 10 * time.Second
)

func (s *Store) jobConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: s.subjects.jobStream(), Subjects: []string{s.subjects.jobs()},
		Retention: jetstream.WorkQueuePolicy, MaxBytes: maxJobBytes, Discard: jetstream.DiscardNew,
	}
}

// Enqueue stores a job for some node's [Store.Work]. Within the duplicate window,
// the same id stores nothing more. It calls back as [Store.Append] does.
func (s *Store) Enqueue(id string, job []byte, done func(error)) error {
	return s.enqueue(id, Record{Kind: KindEntry, Body: job}.Encode(), done)
}

// jobGuard goes ahead of a job's record. A node of the first release takes it for a record's
// format that it cannot read, and so leaves the job to the others, who get it a minute later.
const jobGuard = "\x80"

// EnqueueGuarded is [Store.Enqueue] for a job that a node of the first release would misread.
func (s *Store) EnqueueGuarded(id string, job []byte, done func(error)) error {
	return s.enqueue(id, append([]byte(jobGuard), Record{Kind: KindEntry, Body: job}.Encode()...), done)
}

func (s *Store) enqueue(id string, record []byte, done func(error)) error {
	msg := &nats.Msg{Subject: s.subjects.jobs(), Header: idHeader(id), Data: record}
	return s.write(msg, func(_ uint64, err error) { done(err) })
}

// Backlog counts the jobs that are not finished.
func (s *Store) Backlog(ctx context.Context) (uint64, error) {
	info, err := s.streamInfo(ctx, s.subjects.jobStream(), "")
	if err != nil {
		return 0, err
	}
	return info.State.Msgs, nil
}

// Work runs jobs, several at once, until ctx ends. Each is run at least once
// somewhere. run may take five seconds, and returns when to try again, or zero
// if the job is finished. The first attempt is 1.
func (s *Store) Work(ctx context.Context, atOnce int, run func(job []byte, attempt int) (retryIn time.Duration)) {
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	defer running.Wait()
	complain := rate.Sometimes{Interval: time.Minute}
	for workedAt := time.Now(); ctx.Err() == nil; {
		attached, err := s.pullJobs(ctx, atOnce, func(msg jetstream.Msg) {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				s.runJob(msg, run)
			})
		})
		if attached {
			workedAt = time.Now()
		}
		if time.Since(workedAt) > jobsMissedFor && ctx.Err() == nil {
			complain.Do(func() { s.log.Error("cannot read the job queue, so no webhook can be sent", "cause", err) })
		}
		flow.Sleep(ctx, time.Second)
	}
}

// pullJobs returns when the consumer has to be set up again, and reports whether it had been.
func (s *Store) pullJobs(ctx context.Context, atOnce int, start func(jetstream.Msg)) (attached bool, err error) {
	setup, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	// MaxAckPending bounds the jobs that have been tried and not finished, so that a
	// backend that is down is not called for its whole backlog over and over. Left
	// out, it is 1,000 or the limit of the server or account, if that is lower.
	consumer, err := s.js.CreateOrUpdateConsumer(setup, s.subjects.jobStream(), jetstream.ConsumerConfig{Durable: "workers", AckWait: jobLease})
	if err != nil {
		return false, err
	}
	// Jobs that are fetched wait for a turn on their lease, which must last for that and the run.
	batch := max(atOnce-1, 1)
	if limit := consumer.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		batch = min(batch, limit)
	}
	jobs, err := consumer.Messages(jetstream.PullMaxMessages(batch), jetstream.PullExpiry(5*time.Second), jetstream.PullHeartbeat(2*time.Second))
	if err != nil {
		return false, err
	}
	defer jobs.Stop()
	for {
		msg, err := jobs.Next(jetstream.NextContext(ctx))
		if err != nil {
			return true, err
		}
		start(msg)
	}
}

// runJob leaves a lost acknowledgement to the lease.
func (s *Store) runJob(msg jetstream.Msg, run func(job []byte, attempt int) time.Duration) {
	retryIn := time.Minute // for a job that only a newer node can read
	meta, err := msg.Metadata()
	if r, bad := DecodeRecord(bytes.TrimPrefix(msg.Data(), []byte(jobGuard))); r.Kind == KindPadding {
		retryIn = 0
	} else if err == nil && bad == nil {
		retryIn = run(r.Body, int(meta.NumDelivered))
	}
	if retryIn > 0 {
		_ = msg.NakWithDelay(retryIn)
	} else {
		_ = msg.Ack()
	}
}
