package load

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// backendCallers is how many HTTP calls may be under way, each on its own connection.
	backendCallers = 64
	// backendQueue is how many calls may wait for each caller.
	backendQueue = 64
)

// backend publishes through the server's HTTP API. Its callers are the only goroutines besides
// the client's, and they do not touch the ledger. A room always has the same caller, which keeps
// its messages in order.
type backend struct {
	target  Target
	http    http.Client
	queues  [backendCallers]chan call
	pending atomic.Int64
	// ctx ends with the first call that fails.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

type call struct {
	room string
	data []byte
}

func startBackend(ctx context.Context, target Target) *backend {
	b := &backend{target: target}
	b.http.Transport = &http.Transport{MaxIdleConnsPerHost: backendCallers, DisableCompression: true}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	for i := range b.queues {
		b.queues[i] = make(chan call, backendQueue)
		b.running.Go(func() { b.serve(b.queues[i], target.APIPorts[i%len(target.APIPorts)]) })
	}
	return b
}

func (b *backend) serve(queue <-chan call, port int) {
	for c := range queue {
		if err := b.post(c, port); err != nil {
			b.cancel(fmt.Errorf("publishing to %s: %w", c.room, err))
			return
		}
		b.pending.Add(-1)
	}
}

func (b *backend) post(c call, port int) error {
	dialect := b.target.Dialect
	path, body := dialect.apiPublish(c.room, c.data)
	request, err := http.NewRequestWithContext(b.ctx, http.MethodPost, fmt.Sprint("http://127.0.0.1:", port, path), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", dialect.apiScheme+" "+b.target.APIKey)
	response, err := b.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || bytes.Contains(answer, []byte(`"error"`))) {
		err = fmt.Errorf("%s: %.300s", response.Status, answer)
	}
	return err
}

func (b *backend) stop() {
	b.cancel(nil)
	for _, queue := range b.queues {
		close(queue)
	}
	b.running.Wait()
	b.http.CloseIdleConnections()
}

// notify has the backend publish to the crowd's room number i. It serves the connections while
// that room's caller is too far behind.
func (c *Client) notify(i, size int) *message {
	room, queue := c.rooms[i], c.backend.queues[i%backendCallers]
	if c.await("calls of the backend", func() int { return len(queue) / cap(queue) }) != nil {
		return new(message)
	}
	m := c.ledger.record(room.memberships[0], size)
	c.backend.pending.Add(1)
	queue <- call{room.name, m.data}
	return m
}

// notifyAll publishes count messages to every room, as fast as the server answers.
func (c *Client) notifyAll(count, size int) error {
	for i := range count * len(c.rooms) {
		c.notify(i%len(c.rooms), size)
	}
	return c.awaitBackend()
}

func (c *Client) awaitBackend() error {
	return c.await("answers to the backend", func() int { return int(c.backend.pending.Load()) })
}
