package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/roomcast/roomcast/internal/names"
)

// maxPage is the most users or messages that the gateway lists at a time.
const maxPage = 1000

// connection waits for one that takes requests. A volatile message does not wait for a reconnect.
func (c *Client) connection(ctx context.Context, volatile bool) (*conn, error) {
	for {
		c.mu.Lock()
		link, online, changed := c.link, c.online, c.linkChanged.wait()
		c.mu.Unlock()
		switch {
		case c.ctx.Err() != nil:
			return nil, context.Cause(c.ctx)
		case link != nil && link.ctx.Err() == nil:
			return link, nil
		case volatile && !online:
			return nil, errNotSent
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// pause is a sleep that also ends with the client.
func (c *Client) pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ask makes a request that does no harm if it is repeated, on as many connections as
// that takes. With persist, it also repeats one that was answered with unavailable.
func (c *Client) ask(ctx context.Context, r request, persist bool) (*frame, error) {
	for failures := 0; ; {
		link, err := c.connection(ctx, false)
		if err != nil {
			return nil, err
		}
		reply, err := link.call(ctx, r)
		switch {
		case errors.Is(err, errNotSent), errors.Is(err, errUnanswered):
			continue
		case err != nil:
			return nil, err
		case reply.Code != rateLimited && (reply.Code != ErrUnavailable || !persist):
			return reply, reply.err()
		}
		if err := c.pause(ctx, reply.retryDelay(failures)); err != nil {
			return nil, err
		}
		failures++
	}
}

// checkRoom checks a room's name, and the other texts of a request.
func checkRoom(room string, texts ...string) error {
	if err := names.CheckRoom(room); err != nil {
		return ErrBadRequest.errorf("%w", err)
	}
	return checkText(texts...)
}

// HistoryOptions select a [Page]. With neither cursor, it has the newest messages.
type HistoryOptions struct {
	// Before or After is a cursor, whose own message is not on the page.
	Before, After string
	// Limit is the most messages to return: 100 by default, and at most 1,000.
	Limit int
}

// Page is a part of a room's history.
type Page struct {
	// Messages are oldest first.
	Messages []Event
	// More says that there are further messages in the direction of the paging.
	More bool
	// Gap says that messages right after the cursor After have been dropped.
	Gap bool
	// Truncated says that the page is short because older messages were dropped, or may have been.
	Truncated bool
}

// History reads stored messages. The client need not be in the room.
func (c *Client) History(ctx context.Context, room string, opts *HistoryOptions) (Page, error) {
	opts = cmp.Or(opts, &HistoryOptions{})
	if err := checkRoom(room, opts.Before, opts.After); err != nil {
		return Page{}, err
	}
	r := newRequest("history", room)
	r.fields = addCount(r.fields.Text("before", opts.Before).Text("after", opts.After), "limit", opts.Limit)
	reply, err := c.ask(ctx, r, false)
	if err != nil {
		return Page{}, err
	}
	page := Page{More: reply.More, Gap: reply.Gap, Truncated: reply.Truncated}
	for i := range reply.Messages {
		page.Messages = append(page.Messages, reply.Messages[i].event())
	}
	return page, nil
}

// Presence lists all users who are in a room, sorted by id. The client need not be in it.
func (c *Client) Presence(ctx context.Context, room string) ([]Member, error) {
	if err := checkRoom(room); err != nil {
		return nil, err
	}
	return listMembers(room, func(r request) (*frame, error) { return c.ask(ctx, r, false) })
}

func listMembers(room string, ask func(request) (*frame, error)) (members []Member, err error) {
	for after := ""; ; {
		r := newRequest("presence", room)
		r.fields = r.fields.Text("after", after).Number("limit", maxPage)
		page, err := ask(r)
		if err != nil {
			return nil, err
		}
		for i := range page.Users {
			members = append(members, memberOf(page.Users[i].event()))
		}
		if after = page.Next; after == "" {
			return members, nil
		}
	}
}

func memberOf(e Event) Member { return Member{User: e.User, Info: e.Info, Status: e.Status} }

// Confirm tells the backend that a message with [Event.Confirm] has arrived. Call it, with the
// message's cursor, once the message has been dealt with. The client must be in the room.
func (c *Client) Confirm(ctx context.Context, room, cursor string) error {
	if err := checkRoom(room, cursor); err != nil {
		return err
	}
	r := newRequest("confirm", room)
	r.fields, r.needsUpgrade = r.fields.Text("target", cursor), true
	_, err := c.ask(ctx, r, true)
	return err
}

// SetStatus sets the user's status in all of the client's rooms, and keeps it across
// reconnects. It is sent as JSON, of at most 1 KiB. Nil clears it.
func (c *Client) SetStatus(ctx context.Context, status any) error {
	text, err := jsonOf(status)
	if err != nil {
		return err
	}
	text = append([]byte(nil), text...)
	r := statusRequest(text)
	r.onReply = func(reply *frame) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if reply.Code == "" {
			c.status = withoutNull(text)
		}
	}
	_, err = c.ask(ctx, r, true)
	return err
}

func statusRequest(status []byte) request {
	r := newRequest("status", "")
	r.fields, r.needsUpgrade = r.fields.Raw("status", status), true
	return r
}

// restoreStatus gives a new connection the status, which the gateway forgot with the last one.
func (c *Client) restoreStatus(link *conn) {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()
	if status == nil {
		return
	}
	if _, err := link.persist(link.ctx, statusRequest(status)); err != nil && link.ctx.Err() == nil {
		c.log.Warn("cannot restore the status", "error", err)
	}
}
