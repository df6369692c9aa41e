package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

// stableAfter is how long a connection must last for the backoff to start again from its least.
const stableAfter = 10 * time.Second

// Options say who a [Client] is. With none of Token, TokenFunc and User, it is anonymous.
type Options struct {
	// Token cannot be renewed, so the client ends when it expires.
	Token string
	// TokenFunc is called for each connection, and again before the token expires.
	// It must return when its context ends.
	TokenFunc func(context.Context) (string, error)
	// User is the user id, and Info what presence shows of it as JSON. Only a gateway
	// that runs with --dev accepts them.
	User string
	Info any
	// HTTPClient opens the connections, with its TLS and proxy settings. The default is [http.DefaultClient].
	HTTPClient *http.Client
	// Logger is told of failures that the client retries by itself. The default logs nothing.
	Logger *slog.Logger
}

// Client is one user's connection to a gateway. It reconnects until it is closed, or until the
// gateway refuses it for good: the user is banned or kicked, or the token is invalid.
type Client struct {
	url  string
	opts Options
	info []byte
	log  *slog.Logger

	// ctx ends with the client, and has the cause. done is closed after its goroutines have ended.
	ctx  context.Context
	end  context.CancelCauseFunc
	done chan struct{}
	// joinsDue wakes the goroutine that sends joins and leaves.
	joinsDue chan struct{}

	// mu also guards every Room. Nothing waits while holding it.
	mu sync.Mutex
	// online is set at sign-in, and link once the status and rooms have been restored.
	online      bool
	link        *conn
	linkChanged signal
	user        string
	status      []byte // the last that the gateway accepted
	events      queue
	dropped     bool // the oldest of events were
	rooms       map[string]*Room
	leaving     map[string]bool
}

// Dial connects to a gateway's URL, such as wss://push.example.com/ws, and signs in. It makes
// one attempt, for at most 20 s. Once it has returned, ctx no longer matters to the client.
func Dial(ctx context.Context, url string, opts *Options) (*Client, error) {
	c := &Client{
		opts: *cmp.Or(opts, &Options{}), done: make(chan struct{}), joinsDue: make(chan struct{}, 1),
		rooms: map[string]*Room{}, leaving: map[string]bool{},
	}
	c.log = cmp.Or(c.opts.Logger, slog.New(slog.DiscardHandler))
	if hasToken := c.opts.Token != ""; hasToken && c.opts.TokenFunc != nil || c.opts.User != "" && (hasToken || c.opts.TokenFunc != nil) {
		return nil, ErrBadRequest.errorf("set only one of Token, TokenFunc and User")
	}
	info, infoErr := jsonOf(c.opts.Info)
	address, err := socketURL(url)
	if err := cmp.Or(err, infoErr, checkText(c.opts.User)); err != nil {
		return nil, err
	}
	c.url, c.info = address, withoutNull(info)
	link, welcome, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.signedIn(welcome)
	go c.run(link)
	return c, nil
}

// Close ends the client and its rooms. Calls that are waiting return [ErrClosed], along with
// [ErrUnavailable] if they may have taken effect. It always returns nil.
func (c *Client) Close() error {
	c.end(ErrClosed)
	<-c.done
	return nil
}

// User returns the user id. An anonymous client gets a new one with each connection.
func (c *Client) User() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.user
}

// Events gives the events that belong to no room, and ends as [Room.Events] does.
//
// They need not be read. Up to 1,024 events or 8 MiB wait for the reader. Past
// that the oldest are dropped, and the reader gets a [KindGap] in their place.
func (c *Client) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		c.events.read(ctx, &c.mu, yield, func() Event {
			if c.dropped {
				c.dropped = false
				return Event{Kind: KindGap}
			}
			return c.events.pop()
		})
	}
}

// emit needs c.mu.
func (c *Client) emit(e Event) {
	for c.events.full() {
		c.events.pop()
		c.dropped = true
	}
	c.events.push(e)
}

// onPush runs on a connection's reader.
func (c *Client) onPush(push *frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch room := c.rooms[push.Room]; {
	case push.Op == KindDirect:
		c.emit(push.event())
	case push.Op == KindJoined:
		c.onAdded(push)
		c.emit(push.event())
	case room != nil && room.member:
		room.makeSpace()
		room.receive(push.event())
	}
}

func (c *Client) signedIn(welcome *frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.online, c.user = true, welcome.User
	c.emit(Event{Kind: KindConnected, User: c.user})
}

// run serves one connection after another, until the client ends.
func (c *Client) run(link *conn) {
	defer c.finish()
	for failures := 0; ; {
		err := c.serve(link)
		if time.Since(link.opened) >= stableAfter {
			failures = 0
		}
		if c.endsWith(err) {
			return
		}
		c.mu.Lock()
		c.emit(Event{Kind: KindDisconnected, Reason: err.Error()})
		c.mu.Unlock()
		for ; err != nil; failures++ {
			wait := backoff(failures)
			if closed, ok := errors.AsType[*closeError](err); ok {
				wait += closed.retryAfter
			}
			c.log.Warn("reconnecting", "after", wait.Round(time.Millisecond), "error", err)
			if sleep(c.ctx, wait) != nil {
				return
			}
			var welcome *frame
			if link, welcome, err = c.connect(c.ctx); err == nil {
				c.signedIn(welcome)
			} else if c.endsWith(err) {
				return
			}
		}
	}
}

// endsWith ends the client if no later connection could succeed, and reports whether it has ended.
func (c *Client) endsWith(err error) bool {
	closed, ok := errors.AsType[*closeError](err)
	if ok && (isFinal(closed.code) || closed.code == closeExpired && c.opts.TokenFunc == nil) {
		c.end(err)
	}
	return c.ctx.Err() != nil
}

// serve returns why the connection ended.
func (c *Client) serve(link *conn) error {
	link.running.Go(link.watch)
	if c.opts.TokenFunc != nil && link.terms.Expires != 0 {
		link.running.Go(func() { c.keepToken(link) })
	}
	link.running.Go(func() {
		// The status goes first, so that the user comes online with it. Callers' requests
		// go last, so that the client hears its own messages.
		c.restoreStatus(link)
		c.keepRooms(link, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.link = link
			c.linkChanged.notify()
		})
	})
	select {
	case <-link.ctx.Done():
	case <-c.ctx.Done():
	}
	link.close()
	c.interrupt()
	return context.Cause(link.ctx)
}

// interrupt forgets what held only for a connection whose goroutines have ended.
func (c *Client) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.online, c.link = false, nil
	c.linkChanged.notify()
	clear(c.leaving)
	for _, room := range c.rooms {
		if room.member, room.needsJoin, room.joinAfter = false, true, (time.Time{}); room.unclaimed {
			room.finish(nil)
		}
	}
}

func (c *Client) finish() {
	defer close(c.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	cause := context.Cause(c.ctx)
	if errors.Is(cause, ErrClosed) {
		cause = nil
	}
	c.events.close(cause)
	for _, room := range c.rooms {
		room.finish(cause)
	}
}
