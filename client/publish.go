package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/jsontext"
)

// PublishOptions are for [Client.Publish] and [Backend.Publish].
type PublishOptions struct {
	// Key is an idempotency key of up to 200 bytes. A second message with the same key is not
	// stored, within the time for which the gateway remembers keys: 2 minutes by default.
	Key string
	// Slot makes the data that slot's value in the room's state, and not a message. Nil data clears it.
	Slot string
	// Volatile data is never stored, and is dropped for a member that reads too slowly.
	Volatile bool

	// User is who the message appears to be from. Only a Backend may set it.
	User string
	// ConfirmWithin, from 1 s to 1 h, has the gateway send the webhook message.unconfirmed
	// unless a member confirms the message in that time. Only a Backend may set it.
	ConfirmWithin time.Duration
}

func (o *PublishOptions) addTo(fields jsontext.Object) jsontext.Object {
	return addFlag(fields.Text("key", o.Key).Text("slot", o.Slot), "volatile", o.Volatile)
}

// Publish sends data to a room, which the client need not be in. It returns once the
// message is stored, with its cursor, which is empty for one that is not stored.
//
// It waits while the client is offline or over the gateway's rate, unless the data is volatile.
// If the outcome is unknown, it tries again with the same key for as long as that cannot store
// the message twice, and then returns [ErrUnavailable]. Calls that overlap have no order.
func (c *Client) Publish(ctx context.Context, room string, data any, opts *PublishOptions) (cursor string, err error) {
	o := *cmp.Or(opts, &PublishOptions{})
	if o.User != "" || o.ConfirmWithin != 0 {
		return "", ErrBadRequest.errorf("only a Backend may set User or ConfirmWithin")
	}
	if o.Key == "" && !o.Volatile {
		o.Key = rand.Text()
	}
	w := write{request: newRequest("publish", room), volatile: o.Volatile}
	w.payload, err = payloadOf(data)
	if err := cmp.Or(checkRoom(room, o.Key, o.Slot), err); err != nil {
		return "", err
	}
	w.fields, w.needsUpgrade = o.addTo(w.fields), w.binary || o.Slot != ""
	w.once = o.Volatile || o.Slot == "" && c.lacksHistory(room)
	return c.write(ctx, w)
}

// Edit replaces the data of one of the user's own messages. It retries as Publish does.
func (c *Client) Edit(ctx context.Context, room, cursor string, data any) (err error) {
	w := changeOf("edit", room, cursor)
	w.payload, err = payloadOf(data)
	if err = cmp.Or(checkRoom(room, cursor), err); err == nil {
		_, err = c.write(ctx, w)
	}
	return err
}

// Delete deletes one of the user's own messages. It retries as Publish does.
func (c *Client) Delete(ctx context.Context, room, cursor string) error {
	w := changeOf("delete", room, cursor)
	w.deletes = true
	err := checkRoom(room, cursor)
	if err == nil {
		_, err = c.write(ctx, w)
	}
	return err
}

func changeOf(op, room, target string) write {
	w := write{request: newRequest(op, room)}
	w.fields, w.needsUpgrade = w.fields.Text("target", target), true
	return w
}

func (c *Client) lacksHistory(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	room := c.rooms[name]
	return room != nil && room.joinedOnce && room.resumeFrom == ""
}

// write is a request that changes a room.
type write struct {
	request
	volatile, deletes bool
	// once forbids a second attempt after one whose outcome is unknown.
	once bool
	// retryUntil is set after such an attempt.
	retryUntil time.Time
}

const (
	// keyWindowShare of the time for which the gateway remembers a key is for retries.
	// The rest allows for the last one's time in transit.
	keyWindowShare = 0.8
	// unsafeRetry is in the gateway's refusal of a retry in a room without history, which
	// has no code of its own. Further retries would do no harm, but can never succeed.
	unsafeRetry = "would not be stored"
)

var errTooLate = ErrUnavailable.errorf("the outcome is unknown, and it is too late to retry safely")

func (c *Client) write(ctx context.Context, w write) (cursor string, err error) {
	for failures := 0; ; failures++ {
		retrying := !w.retryUntil.IsZero()
		reply, keptUntil, err := c.attempt(ctx, &w)
		if err == nil {
			if reply.Code == "" || retrying && w.deletes && reply.Code == ErrNotFound {
				return reply.Cursor, nil
			}
			err = reply.err()
		}
		wasSent := !keptUntil.IsZero()
		unknown := wasSent && (reply == nil || reply.Code == ErrUnavailable)
		if unknown && !retrying {
			w.retryUntil, w.fields = keptUntil, w.fields.Flag("retry", true)
		}
		again := false
		switch {
		case !wasSent || unknown && w.once:
		case reply == nil:
			again = errors.Is(err, errUnanswered)
		case reply.mayPassLater() && !strings.Contains(reply.Message, unsafeRetry):
			wait := reply.retryDelay(failures)
			if w.retryUntil.IsZero() || time.Until(w.retryUntil) > wait {
				err = c.pause(ctx, wait)
				again = err == nil
			}
		}
		if again {
			continue
		} else if !w.retryUntil.IsZero() {
			return "", uncertain(err)
		}
		return "", err
	}
}

// attempt sends a write once. If it did, keptUntil is how long a retry would be safe.
func (c *Client) attempt(ctx context.Context, w *write) (reply *frame, keptUntil time.Time, err error) {
	sending := ctx
	if !w.retryUntil.IsZero() {
		var cancel context.CancelFunc
		sending, cancel = context.WithDeadline(ctx, w.retryUntil)
		defer cancel()
	}
	for {
		link, err := c.connection(sending, w.volatile)
		// Timers stand still while a machine sleeps, so the wall clock is asked too.
		if err == nil && !w.retryUntil.IsZero() && time.Now().After(w.retryUntil.Round(0)) {
			err = errTooLate
		}
		var answer <-chan *frame
		if err == nil {
			if answer, err = link.send(sending, w.request); errors.Is(err, errNotSent) {
				continue
			}
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = errTooLate
		}
		if err != nil {
			return nil, time.Time{}, err
		}
		keptUntil = time.Now().Add(time.Duration(keyWindowShare * float64(milliseconds(link.terms.KeyWindowMS))))
		reply, err = link.await(ctx, answer)
		if err != nil && c.ctx.Err() != nil {
			err = context.Cause(c.ctx)
		}
		return reply, keptUntil, err
	}
}
