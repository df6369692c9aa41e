package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"
)

const (
	// signInTimeout covers the token, the handshake and the hello.
	signInTimeout = 20 * time.Second
	// A token is renewed after renewShare of its life, or renewBefore its end if that is later.
	renewShare  = 0.7
	renewBefore = 2 * time.Minute
	minRenewal  = 250 * time.Millisecond
)

// socketURL gives an address without a path the gateway's own.
func socketURL(address string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.Scheme != "ws" && u.Scheme != "wss" && u.Scheme != "http" && u.Scheme != "https" {
		return "", ErrBadRequest.errorf("the gateway's URL must look like ws://HOST:PORT/ws or wss://HOST/ws")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/ws"
	}
	return u.String(), nil
}

// hello calls TokenFunc.
func (c *Client) hello(ctx context.Context) (request, error) {
	token := c.opts.Token
	if c.opts.TokenFunc != nil {
		var err error
		if token, err = c.opts.TokenFunc(ctx); err != nil {
			return request{}, ErrUnavailable.errorf("getting a token: %w", err)
		} else if strings.TrimSpace(token) == "" { // the gateway would take the client for anonymous
			return request{}, ErrUnavailable.errorf("getting a token: it is empty")
		}
	}
	r := newRequest("hello", "")
	r.fields, r.cost = r.fields.Text("token", strings.TrimSpace(token)).Text("user", c.opts.User).Raw("info", c.info).Flag("binary", true), 0
	return r, nil
}

// connect makes one attempt to open a connection and sign in.
func (c *Client) connect(ctx context.Context) (*conn, *frame, error) {
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	hello, err := c.hello(ctx)
	if err != nil {
		return nil, nil, err
	}
	options := &websocket.DialOptions{HTTPClient: c.opts.HTTPClient, Subprotocols: []string{"roomcast.v1"}}
	socket, response, err := websocket.Dial(ctx, c.url, options) //nolint:bodyclose // the library closes it
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, nil, ErrUnavailable.errorf("the server answered %s instead of opening a WebSocket", response.Status)
	} else if err != nil {
		return nil, nil, ErrUnavailable.errorf("cannot connect: %w", transportCause(err))
	}
	link := newConn(socket, c.onPush)
	welcome, err := link.signIn(ctx, hello)
	if err != nil {
		link.close()
		c.interrupt()
		return nil, nil, err
	}
	link.terms = welcome.terms
	if welcome.Rate > 0 {
		// Half of the gateway's burst, which leaves room for requests that the network bunches up.
		link.limiter = rate.NewLimiter(rate.Limit(welcome.Rate), welcome.Rate)
	}
	return link, welcome, nil
}

func (c *conn) signIn(ctx context.Context, hello request) (*frame, error) {
	hello.onReply = c.noteRefusal
	welcome, err := c.call(ctx, hello)
	switch {
	case err == nil && (welcome.Code == "" || welcome.Code == ErrBadRequest):
		return welcome, welcome.err()
	case err == nil: // a close follows, whose code says whether to try again
		err = welcome.err()
		select {
		case <-c.ctx.Done():
		case <-ctx.Done():
		}
	case ctx.Err() != nil:
		err = ErrUnavailable.errorf("the gateway did not answer: %w", err)
	}
	return nil, cmp.Or(context.Cause(c.ctx), err)
}

// noteRefusal keeps the answer to a hello, unless the connection stays open after it.
func (c *conn) noteRefusal(reply *frame) {
	if c.refusal = nil; reply.Code != "" && reply.Code != rateLimited && reply.Code != ErrBadRequest {
		c.refusal = reply
	}
}

// keepToken renews the token for as long as the connection lasts.
func (c *Client) keepToken(link *conn) {
	for wait := renewalDelay(link.terms); sleep(link.ctx, max(wait, minRenewal)) == nil; {
		welcome, err := c.renew(link)
		if err == nil {
			wait = renewalDelay(welcome.terms)
		} else if wait = backoff(2); link.ctx.Err() == nil {
			c.log.Warn("cannot renew the token", "error", err)
		}
	}
}

func (c *Client) renew(link *conn) (*frame, error) {
	ctx, cancel := context.WithTimeout(link.ctx, signInTimeout)
	defer cancel()
	hello, err := c.hello(ctx)
	if err != nil {
		return nil, err
	}
	hello.onReply = link.noteRefusal
	return link.persist(ctx, hello)
}

func renewalDelay(t terms) time.Duration {
	// The bound keeps a token that lasts for centuries from overflowing a Duration.
	life := milliseconds(min(t.Expires-t.Time, (365 * 24 * time.Hour).Milliseconds()))
	return max(time.Duration(renewShare*float64(life)), life-renewBefore)
}
