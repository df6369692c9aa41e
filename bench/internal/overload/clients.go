package overload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Work is what signed-in clients ask for.
type Work struct {
	// Batch is how many requests a client sends in one write.
	Batch int
	// Joins says that each client first joins its [OwnRoom].
	Joins bool
	// Request appends the frames of a client's nth request, of which exactly one has an id. If it
	// returns a key, the request is served only once a message with the data [Last] of that has come too.
	Request func(frames []byte, client, n int) (_ []byte, key string)
}

// OwnRoom returns the room that a client has to itself.
func OwnRoom(client int) string { return fmt.Sprint("open:", client) }

const lastPrefix = `"last:`

// Last returns the data of the message that completes a request.
func Last(key string) string { return lastPrefix + key + `"` }

// Clients signs in once with each token, and returns a generator whose requests go to those
// connections in turn. They are numbered from first, and last until ctx ends. One that has waited
// for longer than [Patience] hangs up and connects again.
func Clients(ctx context.Context, port, first int, tokens []string, work Work) (*Generator, error) {
	g, clients, turn := &Generator{batch: max(1, work.Batch)}, make([]*client, len(tokens)), 0
	g.send = func() {
		turn++
		clients[turn%len(clients)].send()
	}
	var connecting errgroup.Group
	connecting.SetLimit(64)
	for i, token := range tokens {
		c := &client{generator: g, work: work, port: port, number: first + i, token: token, awaited: map[string]*request{}}
		clients[i] = c
		connecting.Go(func() error {
			s, err := c.connect(ctx)
			if err == nil {
				go c.run(ctx, s)
			}
			return err
		})
	}
	go func() {
		for ctx.Err() == nil {
			time.Sleep(Patience / 25)
			for _, c := range clients {
				c.checkPatience()
			}
		}
	}()
	return g, connecting.Wait()
}

type client struct {
	generator    *Generator
	work         Work
	port, number int
	token        string

	mu        sync.Mutex
	socket    *socket // nil while it connects
	unsent    []byte
	count     int
	unreplied []*request
	awaited   map[string]*request // by key
}

type request struct {
	sent  time.Time
	key   string
	needs int // of its reply and its last message; zero once it has an outcome
}

func (c *client) connect(ctx context.Context) (*socket, error) {
	s, err := signIn(ctx, c.port, c.number, c.token, 16<<10)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket = s; c.work.Joins {
		c.unsent = append(Request(nil, `{"op":"join","room":%q}`, OwnRoom(c.number)), c.unsent...)
	}
	c.flush()
	return s, nil
}

// flush does not block, because the kernel's buffers hold more than a client sends within its patience.
func (c *client) flush() {
	if c.socket != nil && len(c.unsent) > 0 {
		_, _ = c.socket.Write(c.unsent) // a write that fails shows as a read that does
		c.unsent = c.unsent[:0]
	}
}

func (c *client) send() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for range c.generator.batch {
		r := &request{sent: now, needs: 1}
		if c.unsent, r.key = c.work.Request(c.unsent, c.number, c.count); r.key != "" {
			c.finish(c.awaited[r.key], unanswered)
			r.needs, c.awaited[r.key] = 2, r
		}
		c.count++
		c.unreplied = append(c.unreplied, r)
	}
	c.flush()
	c.generator.offer(c.generator.batch)
}

// run reads, and replaces each socket that ends.
func (c *client) run(ctx context.Context, s *socket) {
	for {
		err := c.read(ctx, s)
		for {
			if errors.Is(err, errWrong) {
				c.generator.fail(err)
			}
			if c.abandon(); ctx.Err() != nil {
				return
			}
			if s, err = c.connect(ctx); err == nil {
				break
			}
			time.Sleep(Prompt)
		}
	}
}

func (c *client) read(ctx context.Context, s *socket) error {
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	for {
		text, err := s.next()
		if err == nil {
			err = c.take(text)
		}
		if err != nil {
			return err
		}
	}
}

func (c *client) take(text []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	isOK := bytes.HasPrefix(text, okReply)
	if !isOK && !bytes.HasPrefix(text, errorReply) {
		if _, key, found := bytes.Cut(text, []byte(lastPrefix)); found {
			c.advance(c.awaited[string(bytes.TrimSuffix(key, []byte(`"}`)))])
		}
		return nil
	}
	if !isOK {
		// One without an id comes before a close, or is about the first join.
		if err := refusalIn(text); errors.Is(err, errWrong) || !bytes.Contains(text, []byte(`"id":`)) {
			return err
		}
	}
	if len(c.unreplied) == 0 || bytes.Contains(text[:min(len(text), 100)], []byte(`"recovered":false`)) {
		return fmt.Errorf("%w: %.300s", errWrong, text)
	}
	if isOK {
		c.advance(c.unreplied[0])
	} else {
		c.finish(c.unreplied[0], refused)
	}
	c.unreplied = c.unreplied[1:]
	return nil
}

func (c *client) advance(r *request) {
	if r != nil && r.needs > 1 {
		r.needs--
	} else {
		c.finish(r, served)
	}
}

func (c *client) finish(r *request, o outcome) {
	if r != nil && r.needs > 0 {
		r.needs = 0
		delete(c.awaited, r.key)
		c.generator.finish(r.sent, o)
	}
}

// abandon gives up all requests of a connection that has ended.
func (c *client) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.unreplied {
		c.finish(r, unanswered)
	}
	for _, r := range c.awaited {
		c.finish(r, unanswered)
	}
	c.socket, c.unsent, c.unreplied = nil, c.unsent[:0], nil
}

func (c *client) checkPatience() {
	c.mu.Lock()
	defer c.mu.Unlock()
	late := len(c.unreplied) > 0 && time.Since(c.unreplied[0].sent) > Patience
	for _, r := range c.awaited {
		late = late || time.Since(r.sent) > Patience
	}
	if late && c.socket != nil {
		_ = c.socket.Close()
	}
}
