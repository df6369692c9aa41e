package store

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	maxJobBytes = 256 << 20
	// maxOpenJobs bounds those that have been tried and not finished, so that a
	// backend that is down is not called for its whole backlog over and over.
	maxOpenJobs = 1000
	// jobLease is how long a job stays with a node that has stopped answering.
	jobLease = 15 * time.Second
)

func (s *Store) jobConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: s.subjects.jobStream(), Subjects: []string{s.subjects.jobs()},
		Retention: jetstream.WorkQueuePolicy, MaxBytes: maxJobBytes, Discard: jetstream.DiscardNew,
		Duplicates: maxKeyWindow,
	}
}

// Enqueue stores a job for some node's [Store.Work]. Within two minutes, the same
// id stores nothing more. It calls back as [Store.Append] does.
func (s *Store) Enqueue(id string, job []byte, done func(error)) error {
	msg := &nats.Msg{Subject: s.subjects.jobs(), Header: idHeader(id), Data: Record{Kind: KindEntry, Body: job}.Encode()}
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
	for ctx.Err() == nil {
		err := s.pullJobs(ctx, atOnce, func(msg jetstream.Msg) {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				s.runJob(msg, run)
			})
		})
		if ctx.Err() == nil {
			s.log.Debug("waiting for the job queue", "cause", err)
			flow.Sleep(ctx, time.Second)
		}
	}
}

// pullJobs returns when the consumer has to be set up again.
func (s *Store) pullJobs(ctx context.Context, atOnce int, start func(jetstream.Msg)) error {
	setup, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	consumer, err := s.js.CreateOrUpdateConsumer(setup, s.subjects.jobStream(), jetstream.ConsumerConfig{
		Durable: "workers", AckWait: jobLease, MaxAckPending: maxOpenJobs,
	})
	if err != nil {
		return err
	}
	jobs, err := consumer.Messages(jetstream.PullMaxMessages(atOnce), jetstream.PullExpiry(5*time.Second), jetstream.PullHeartbeat(2*time.Second))
	if err != nil {
		return err
	}
	defer jobs.Stop()
	for {
		msg, err := jobs.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		start(msg)
	}
}

// runJob leaves a lost acknowledgement to the lease.
func (s *Store) runJob(msg jetstream.Msg, run func(job []byte, attempt int) time.Duration) {
	retryIn := time.Minute // for a job that only a newer node can read
	meta, err := msg.Metadata()
	if r, bad := DecodeRecord(msg.Data()); err == nil && bad == nil {
		retryIn = run(r.Body, int(meta.NumDelivered))
	}
	if retryIn > 0 {
		_ = msg.NakWithDelay(retryIn)
	} else {
		_ = msg.Ack()
	}
}
