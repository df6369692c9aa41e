package bus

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

func (b *Bus) jobConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: b.subjects.jobStream(), Subjects: []string{b.subjects.jobs()},
		Retention: jetstream.WorkQueuePolicy, MaxBytes: maxJobBytes, Discard: jetstream.DiscardNew,
		Duplicates: maxKeyWindow,
	}
}

// Enqueue stores a job for some node's [Bus.Work]. Within two minutes, the same
// id stores nothing more. It calls back as [Bus.Append] does.
func (b *Bus) Enqueue(id string, job []byte, done func(error)) error {
	msg := &nats.Msg{Subject: b.subjects.jobs(), Header: idHeader(id), Data: record{kind: kindEntry, body: job}.encode()}
	return b.write(msg, func(_ uint64, err error) { done(err) })
}

// Backlog counts the jobs that are not finished.
func (b *Bus) Backlog(ctx context.Context) (uint64, error) {
	info, err := b.streamInfo(ctx, b.subjects.jobStream(), "")
	if err != nil {
		return 0, err
	}
	return info.State.Msgs, nil
}

// Work runs jobs, several at once, until ctx ends. Each is run at least once
// somewhere. run may take five seconds, and returns when to try again, or zero
// if the job is finished. The first attempt is 1.
func (b *Bus) Work(ctx context.Context, atOnce int, run func(job []byte, attempt int) (retryIn time.Duration)) {
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		err := b.pullJobs(ctx, atOnce, func(msg jetstream.Msg) {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				b.runJob(msg, run)
			})
		})
		if ctx.Err() == nil {
			b.log.Debug("waiting for the job queue", "cause", err)
			flow.Sleep(ctx, time.Second)
		}
	}
}

// pullJobs returns when the consumer has to be set up again.
func (b *Bus) pullJobs(ctx context.Context, atOnce int, start func(jetstream.Msg)) error {
	setup, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	consumer, err := b.js.CreateOrUpdateConsumer(setup, b.subjects.jobStream(), jetstream.ConsumerConfig{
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
func (b *Bus) runJob(msg jetstream.Msg, run func(job []byte, attempt int) time.Duration) {
	retryIn := time.Minute // for a job that only a newer node can read
	meta, err := msg.Metadata()
	if r, bad := decodeRecord(msg.Data()); err == nil && bad == nil {
		retryIn = run(r.body, int(meta.NumDelivered))
	}
	if retryIn > 0 {
		_ = msg.NakWithDelay(retryIn)
	} else {
		_ = msg.Ack()
	}
}
