package pusher

import (
	"cmp"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/fanout"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/session"
	"github.com/roomcast/roomcast/wsconn"
)

// maxClientEvents is how many a connection may send in one second.
const maxClientEvents = 10

// answered is the id of every request that has a reply. The protocol has no ids of its own.
const answered session.RequestID = 0

// conn is one WebSocket. It is a wsconn.Handler, a session.Conn and a fanout.Tagged.
type conn struct {
	*wsconn.Conn
	subscribing *subscription // nil unless one is under way
	socket      pusherwire.Socket
	opts        *Options
	session     session.Session

	endedFor session.Reason // empty unless the session has ended the connection
	// So many client events have come since the time, on the loop's clock.
	events      int
	eventsSince time.Duration
}

func (c *conn) open(request wsconn.Request) {
	if code, message := checkTarget(c.opts.App(), request.Target()); code != 0 {
		c.session.Attach(c.opts.Sessions, c)
		c.Reply(c.frame(errorEvent(int(code), message)))
		c.Close(code, message)
		return
	}
	c.session.Open(c.opts.Sessions, c, request.Header)
	if c.session.ConnectAnonymously(c.socket.String()) {
		c.Reply(c.frame(establishedEvent(c.socket, c.session.Terms().Heartbeat)))
	}
}

// OnMessage delays the requests of a client that is over its rate. After a reconnect it
// subscribes to all its channels at once, and would never ask again for one that was refused.
func (c *conn) OnMessage(_ wsconn.Kind, payload []byte) {
	r := parseRequest(payload)
	c.session.Throttle()
	if call := c.session.Queue(answered, r.isClientEvent(), payload); call != nil {
		c.handle(call, &r)
	}
}

func (c *conn) Retry(payload []byte) {
	r := parseRequest(payload)
	c.handle(c.session.Start(answered), &r)
}

func (c *conn) handle(call *session.Call, r *request) {
	switch {
	case r.Err != nil:
	case r.isClientEvent():
		c.sendClientEvent(call, r)
	case r.event == "pusher:subscribe":
		c.subscribe(call, r)
	case r.event == "pusher:unsubscribe":
		if s := r.subscription(); r.Err == nil {
			call.Leave(s.channel.Room(), noReply)
		}
	case r.event == "pusher:signin":
		c.signIn(call, r)
	case r.event == "pusher:ping":
		call.Ping(func(session.RequestID, struct{}) []byte { return c.frame(ownEvent("pusher:pong", "", emptyObject)) })
	case r.event == "pusher:pong":
		call.Ping(noReply[struct{}])
	default:
		r.Check(event.BadRequest.Errorf("the event %.200q is unknown; a client's own start with %s", r.event, pusherwire.ClientPrefix))
	}
	if r.Err != nil {
		call.Fail(r.Err)
	}
}

func noReply[T any](session.RequestID, T) []byte { return nil }

func (c *conn) signIn(call *session.Call, r *request) {
	auth, userData := r.signIn()
	if r.Err == nil && !c.opts.App().VerifyAuth(c.socket.String()+"::user::"+string(userData), auth) {
		call.Fail(session.Unauthorize("invalid signature: sign this socket's id, ::user:: and the user_data with the app's secret"))
		return
	}
	if who := r.identity("user_data", "id", userData); r.Err == nil {
		reply := c.frame(signedInEvent(userData))
		call.SignInAs(who, func(session.RequestID, struct{}) []byte { return reply })
	}
}

func (c *conn) sendClientEvent(call *session.Call, r *request) {
	channel, data := r.Channel(r.channel), r.data
	if data == nil {
		data = emptyObject
	}
	e, err := pusherwire.NewEvent(r.event, data)
	if r.Check(cmp.Or(r.Err, c.mayTrigger(channel), err)); r.Err != nil {
		return
	}
	p, sent := hub.Publication{Room: channel.Room(), Data: e.Message(), Except: uint64(c.socket)}, noReply[*event.Event]
	if c.opts.Webhooks != nil {
		sent = c.reportClientEvent(channel)
	}
	call.PublishAsMember(p, sent)
}

// reportClientEvent returns what queues the webhook, once the event has been published.
func (c *conn) reportClientEvent(channel pusherwire.Channel) session.Encode[*event.Event] {
	var user string
	if channel.IsPresence() {
		user = c.session.UserIn(channel.Room())
	}
	return func(_ session.RequestID, m *event.Event) []byte {
		c.opts.Webhooks.ClientEvent(channel, m, c.socket, user)
		return nil
	}
}

// mayTrigger counts a client event toward the connection's rate.
func (c *conn) mayTrigger(channel pusherwire.Channel) error {
	switch {
	case !c.opts.App().ClientEvents:
		return event.Forbidden.Errorf("client events are off; --pusher-client-events allows them")
	case !channel.IsSigned() || channel.IsEncrypted():
		return event.Forbidden.Errorf("client events need a private or presence channel that is not encrypted")
	case c.opts.Sessions.Rate == 0:
		return nil
	}
	if now := c.Transport().Loop().Now(); c.events == 0 || now-c.eventsSince >= time.Second {
		c.events, c.eventsSince = 0, now
	}
	if c.events++; c.events > maxClientEvents {
		return event.RateLimited.Errorf("a connection may send %d client events a second", maxClientEvents)
	}
	return nil
}

func (c *conn) OnTimer() { c.session.EndThrottle() }

func (c *conn) OnShutdown() { c.session.Drain() }

func (c *conn) OnClose(code wsconn.Code) { c.session.Closed(cmp.Or(c.endedFor, reasonOf(code))) }

func (c *conn) Dialect() string { return hub.Pusher }

// Reply takes whole frames. No other request overlaps with a subscription, so a reply is its answer.
func (c *conn) Reply(frames []byte) {
	if c.SendFrames(frames); c.subscribing != nil {
		c.finishSubscription()
	}
}

// EncodeError tells of a refused subscription twice: as Pusher does, and on the channel, where
// the libraries' handlers for it are.
func (c *conn) EncodeError(id session.RequestID, e *event.Error) []byte {
	frames := c.frame(errorEvent(errorCodes[e.Code], e.Message))
	if s := c.subscribing; s != nil && id == answered {
		frames = append(frames, c.frame(subscriptionErrorEvent(s.channel, e))...)
	}
	return frames
}

func (c *conn) End(reason session.Reason, message string) {
	c.endedFor = cmp.Or(c.endedFor, reason)
	c.Close(cmp.Or(closeCodes[reason], codeOverCapacity), message)
}

func (c *conn) Output() fanout.Output {
	if c.Compresses() {
		return fanout.Output{Encoder: compressedFrames, Sink: c}
	}
	return fanout.Output{Encoder: plainFrames, Sink: c}
}

func (c *conn) frame(text []byte) []byte { return frame(text, c.Compresses()) }

// Deliver is given no bytes for events that mean nothing in this protocol.
func (c *conn) Deliver(frames []byte) {
	switch s := c.subscribing; {
	case len(frames) == 0:
	case s == nil || !s.holding:
		c.SendFrames(frames)
	case len(s.held)+len(frames) > c.opts.MaxQueue:
		c.End(session.Overloaded, "too many events came while a subscription was being answered")
	default:
		s.held = append(s.held, frames...)
	}
}

func (c *conn) Stalled() bool { return c.Transport().Stalled() }

func (c *conn) Tag() uint64 { return uint64(c.socket) }
