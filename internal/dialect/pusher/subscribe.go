package pusher

import (
	"bytes"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/session"
)

// maxMembers is how many users a presence channel may have.
const maxMembers = 100

// subscription is one that is under way. A member list or a cached event can only be had once
// the connection is in the room, and must be sent ahead of the room's events. So those are held
// back meanwhile, with all others to keep their order.
type subscription struct {
	channel pusherwire.Channel
	// readsCache is set from its success until the cache is asked, and awaitsCache from then on.
	readsCache, awaitsCache bool
	holding                 bool
	held                    []byte
}

func (c *conn) subscribe(call *session.Call, r *request) {
	data := r.subscription()
	if r.Err != nil && data.channel == "" {
		return
	}
	channel := data.channel
	s := &subscription{channel: channel}
	c.subscribing = s
	if r.Check(c.authorize(data)); r.Err != nil {
		return
	}
	succeed := func(data []byte) []byte {
		s.readsCache = channel.IsCache()
		return c.frame(ownEvent("pusher_internal:subscription_succeeded", channel, data))
	}
	if !channel.IsPresence() {
		call.JoinSigned(channel.Room(), func(session.RequestID, hub.Joined) []byte { return succeed(emptyObject) })
		return
	}
	who, signedIn := c.session.Identity()
	if len(data.channelData) > 0 {
		who = r.identity("channel_data", "user_id", data.channelData)
	} else if !signedIn {
		r.Check(event.Unauthorized.Errorf(`a presence channel needs "channel_data", or a user who has signed in`))
	}
	if r.Err == nil {
		join := hub.JoinAs{Room: channel.Room(), Who: who, MaxUsers: maxMembers, Admitted: func() { s.holding = true }}
		call.JoinAs(join, func(_ session.RequestID, members []presence.Present) []byte { return succeed(memberList(members)) })
	}
}

func (c *conn) authorize(s subscribeData) error {
	if owner, isOwn := s.channel.User(); isOwn {
		if who, signedIn := c.session.Identity(); !signedIn || who.User != owner {
			return event.Unauthorized.Errorf("this channel is only for its own user, after pusher:signin")
		}
	}
	if !s.channel.IsSigned() {
		return nil
	}
	signed := c.socket.String() + ":" + string(s.channel)
	if len(s.channelData) > 0 {
		signed += ":" + string(s.channelData)
	}
	if !c.opts.App().VerifyAuth(signed, s.auth) {
		return event.Unauthorized.Errorf("invalid signature: expected the app's key, a colon and the HMAC SHA256 hex digest of %.300s", signed)
	}
	return nil
}

// finishSubscription follows a subscription's answer.
func (c *conn) finishSubscription() {
	switch s := c.subscribing; {
	case s.awaitsCache:
	case s.readsCache:
		s.awaitsCache, s.holding = true, true
		c.session.ReadSlot(s.channel.Room(), pusherwire.CacheSlot, c.sendCached)
	default:
		c.release()
	}
}

// sendCached takes a value that is nil if there is none. If the store could not tell, that is a
// miss too, since a client then asks its backend.
func (c *conn) sendCached(value *event.Event) {
	s := c.subscribing
	if e, _, found := pusherwire.Cached(value); !found {
		c.SendFrames(c.frame(ownEvent("pusher:cache_miss", s.channel, emptyObject)))
		if c.opts.Webhooks != nil {
			c.opts.Webhooks.CacheMiss(s.channel)
		}
	} else if cached := c.frame(channelEvent(s.channel, e, "")); !bytes.Contains(s.held, cached) {
		c.SendFrames(cached)
	}
	c.release()
}

func (c *conn) release() {
	held := c.subscribing.held
	c.subscribing = nil
	c.Deliver(held)
}
