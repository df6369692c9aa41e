package wsconn

import (
	"net/http"
	"time"

	"github.com/gobwas/ws"
)

// The transport has one timer. It is set for the earliest of the handler's timer, a partial
// message's deadline, the next beat, and the next ping or its answer. Traffic can only
// postpone the last two, so it never has to touch the timer. The timer then fires early, finds
// nothing due, and is set again.

// maxDuration caps every duration, so that no deadline overflows.
const maxDuration = 100 * 365 * 24 * time.Hour

var pingFrame = appendFrame(nil, ws.OpPing, nil)

// SetTimer has the handler's OnTimer called once, after d. It replaces the
// previous setting.
func (c *Conn) SetTimer(d time.Duration) {
	c.alarm = c.now() + min(max(d, 1), maxDuration)
	c.armTimer()
}

// StopTimer cancels SetTimer.
func (c *Conn) StopTimer() {
	c.alarm = 0
	c.armTimer()
}

func (c *Conn) armTimer() {
	s, now := c.settings, c.now()
	next := now - c.transport.Silence() + s.Heartbeat
	if c.pingedAt != 0 {
		next = c.pingedAt + s.pongTimeout
	}
	if s.beatFrame != nil {
		next = min(next, c.sentAt+s.Heartbeat)
	}
	if c.alarm != 0 {
		next = min(next, c.alarm)
	}
	if c.due != 0 {
		next = min(next, c.due)
	}
	c.transport.SetTimer(next - now)
}

func (c *Conn) tick() {
	if c.state == handshaking && c.reused {
		c.state = closed
		c.transport.Close(refusalLinger)
		return
	}
	if c.state == handshaking && c.settings.TLS != nil && !c.secured {
		c.refuseAs("timeout", nil) // plain text would be noise to a TLS client
		return
	}
	if c.state == handshaking {
		c.refuse(http.StatusRequestTimeout, "the request did not arrive in time")
		return
	}
	now := c.now()
	c.checkLiveness(now)
	if c.due != 0 && c.due <= now {
		if c.due = now + c.settings.MessageTimeout; !c.transport.Paused() {
			c.closeAtLimit("message_timeout", c.settings.TimeoutCode, "a message did not arrive whole in time")
		}
	}
	if c.state == open && c.alarm != 0 && c.alarm <= now {
		c.alarm = 0
		c.handler.OnTimer()
	}
	c.armTimer()
}

func (c *Conn) checkLiveness(now time.Duration) {
	s, silence := c.settings, c.transport.Silence()
	if c.pingedAt != 0 && now-silence >= c.pingedAt {
		c.pingedAt = 0
	}
	pingAfter := s.Heartbeat
	if s.beatFrame != nil && now-c.sentAt >= s.Heartbeat {
		c.SendFrames(s.beatFrame)
		pingAfter /= 2 // a ping that is due soon shares the beat's packet
	}
	switch {
	case c.pingedAt == 0 && silence >= pingAfter:
		c.pingedAt = now
		c.queue(pingFrame)
	case c.pingedAt == 0 || now-c.pingedAt < s.pongTimeout:
	case c.transport.Stalled():
		c.closeAtLimit("stalled", s.SlowCode, "too slow: nothing has been read for too long")
	default:
		c.closeAtLimit("ping_timeout", s.TimeoutCode, "a ping was not answered")
	}
}
