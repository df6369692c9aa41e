package load

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// The ways to get a delivery wrong. A loss shows as errMisordered when a later
// message arrives, and otherwise as a delivery that stays outstanding.
var (
	errDuplicated = errors.New("a message came twice")
	errMisordered = errors.New("a message came out of order, or the one before it was lost")
	errAltered    = errors.New("a message was altered")
	errEchoed     = errors.New("a message came back to its sender")
	errForeign    = errors.New("a message came from another room")
)

// marker opens every payload, and is followed by its number.
const marker = `{"seq":"`

// filler is text that compresses about as well as prose does.
var filler = func() string {
	words := strings.Fields("the a of to and in is it you that we for on are with they be at one have this from " +
		"meeting tomorrow morning thanks release branch review lunch ticket customer question answer number photo")
	random := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	for text.Len() < 64<<10 {
		text.WriteString(words[random.IntN(len(words))] + " ")
	}
	return text.String()
}()

// Payload returns message number id, a JSON object of size bytes.
func Payload(id, size int) []byte {
	p := fmt.Appendf(make([]byte, 0, size), `%s%010d","text":"`, marker, id)
	return append(append(p, filler[:size-len(p)-2]...), `"}`...)
}

// Room is a room as the ledger sees it.
type Room struct {
	name        string
	memberships []*membership
	// order holds messages as their first receiver saw them, which every other
	// member must agree with. Those that all have read are dropped from its front.
	order   []*message
	dropped int
}

// member is a connection's side of the ledger.
type member struct {
	memberships []*membership
	latest      *membership // had the last delivery
}

// membership is one member in one room.
type membership struct {
	room     *Room
	conn     *conn
	position string // see joinReply
	received int
	muted    bool // it is to get nothing
	lastSent int  // the number of its latest message to have been delivered
}

type message struct {
	id       int
	data     []byte
	from     *membership
	sent     time.Duration
	position int // in its room's order; -1 until first delivered
	unread   int
}

// ledger holds what has been published and has yet to reach someone.
type ledger struct {
	inFlight               map[int]*message
	published              int
	outstanding, delivered int             // deliveries
	latencies              []time.Duration // recorded unless nil
	offset                 int             // of the payload in the last delivery
	quoted                 bool            // payloads are inside strings
}

func (r *Room) admit(m *member, k *conn) {
	m.latest = &membership{room: r, conn: k}
	m.memberships, r.memberships = append(m.memberships, m.latest), append(r.memberships, m.latest)
}

// record enters a new message, which every member of from's room must get.
func (l *ledger) record(from *membership, size int) *message {
	if l.inFlight == nil {
		l.inFlight = map[int]*message{}
	}
	m := &message{id: l.published, data: Payload(l.published, size), from: from, sent: now(), position: -1, unread: len(from.room.memberships)}
	if l.quoted {
		m.data = escape(m.data)
	}
	l.inFlight[m.id] = m
	l.published++
	l.outstanding += m.unread
	return m
}

// leaveOutSender takes a message that has just been recorded, and that its sender must not get.
// Its room must have no other sender, or no member's view would show the room's whole order.
func (l *ledger) leaveOutSender(m *message) {
	m.from.muted = true
	m.unread--
	l.outstanding--
}

// marker returns how a payload starts on the wire.
func (l *ledger) marker() string {
	if l.quoted {
		return `{\"seq\":\"`
	}
	return marker
}

// deliver reports whether p carries a payload, and checks that it is, byte for
// byte, the next one that to should get. The envelope is not checked.
func (l *ledger) deliver(to *member, p []byte) (delivery bool, err error) {
	if s := to.latest; s != nil && !s.muted && l.offset < len(p) {
		// Nearly always, another member has had this one already.
		if next := s.received - s.room.dropped; next < len(s.room.order) && bytes.HasPrefix(p[l.offset:], s.room.order[next].data) {
			l.accept(s, s.room.order[next])
			return true, nil
		}
	}
	offset := bytes.Index(p, []byte(l.marker()))
	if offset < 0 {
		return false, nil
	}
	l.offset = offset
	return true, l.examine(to, p[offset:])
}

func (l *ledger) examine(to *member, data []byte) error {
	id := numberAfter(data, l.marker())
	m := l.inFlight[id]
	if m == nil && id < l.published {
		return errDuplicated
	}
	if m == nil || !bytes.HasPrefix(data, m.data) {
		return errAltered
	}
	room := m.from.room
	s := to.membershipIn(room)
	if s == nil {
		return errForeign
	}
	if s.muted {
		return errEchoed
	}
	if m.position < 0 {
		if id < m.from.lastSent {
			return errMisordered
		}
		m.from.lastSent, m.position = id, room.dropped+len(room.order)
		room.order = append(room.order, m)
	}
	switch {
	case m.position < s.received:
		return errDuplicated
	case m.position > s.received:
		return errMisordered
	}
	to.latest = s
	l.accept(s, m)
	return nil
}

func (m *member) membershipIn(room *Room) *membership {
	for _, s := range m.memberships {
		if s.room == room {
			return s
		}
	}
	return nil
}

func (l *ledger) accept(s *membership, m *message) {
	s.received++
	l.delivered++
	l.outstanding--
	if m.unread--; m.unread == 0 {
		delete(l.inFlight, m.id)
		s.room.order = s.room.order[1:]
		s.room.dropped++
	}
	if l.latencies != nil {
		l.latencies = append(l.latencies, now()-m.sent)
	}
}
