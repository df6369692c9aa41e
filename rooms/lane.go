package rooms

import (
	"fmt"
	"runtime/debug"
)

// lane is a room's seats on one loop, which owns it.
type lane struct {
	room    *room
	feed    *feed
	station *station

	seats    []*seat
	watchers []*seat // those that asked for presence
	place    place   // how far the events taken so far go

	// Guarded by station.mu.
	pending []*Event
	urgent  bool // some of them are not about presence
}

type seatState uint8

const (
	joining seatState = iota // gets nothing yet
	behind                   // gets stored messages from its replay alone
	live
	gone
)

// seat is one client in one room.
type seat struct {
	client *Client
	lane   *lane
	cursor uint64 // while behind, how far it has got
	index  int32  // in lane.seats
	watch  int32  // 1 + its index in lane.watchers; 0 if it is not there
	state  seatState
	// placed is set when the server put the client here, whatever its rights.
	placed  bool
	reading bool // its replay awaits the archive
}

func (l *lane) add(s *seat) {
	s.index, l.seats = int32(len(l.seats)), append(l.seats, s)
}

func (l *lane) remove(s *seat) {
	s.setWatching(false)
	var moved *seat
	l.seats, moved = swapRemove(l.seats, s.index)
	moved.index = s.index
	if len(l.seats) == 0 {
		l.room.vacate(l)
	}
}

func (s *seat) setWatching(watching bool) {
	l := s.lane
	switch {
	case watching == (s.watch != 0):
	case watching:
		l.watchers = append(l.watchers, s)
		s.watch = int32(len(l.watchers))
		l.room.countWatchers(1)
	default:
		var moved *seat
		l.watchers, moved = swapRemove(l.watchers, s.watch-1)
		moved.watch, s.watch = s.watch, 0
		l.room.countWatchers(-1)
	}
}

// swapRemove puts the last seat at index, and returns it.
func swapRemove(seats []*seat, index int32) (rest []*seat, moved *seat) {
	last := len(seats) - 1
	moved = seats[last]
	seats[index] = moved
	seats[last] = nil
	return seats[:last], moved
}

// catchUp delivers what the room emitted before now, so that a change of seats
// falls in its right place among the messages.
func (l *lane) catchUp() { l.station.deliver(l, false) }

// take acts on events in order, a run with the same route at a time.
func (l *lane) take(events []*Event) {
	for len(events) > 0 {
		route, length := events[0].route, 1
		for length < len(events) && events[length].route == route {
			length++
		}
		run := batch{events: events[:length]}
		reached := events[length-1].place
		events = events[length:]
		switch route {
		case toLive:
			l.place = reached
			l.fanOut(&run, l.seats, live)
		case toAll, toWilling:
			l.fanOut(&run, l.seats, behind)
		case toWatchers:
			l.fanOut(&run, l.watchers, behind)
		case advance:
			l.place = reached
		case skip:
			l.skipTo(reached)
		case restart:
			l.place = reached
			l.fanOut(&run, l.seats, behind)
			for _, s := range l.seats {
				if s.state == behind {
					s.state = live
				}
			}
		}
	}
}

func (l *lane) skipTo(reached place) {
	had := l.place.seq
	l.place = reached
	for _, s := range l.seats {
		if s.state == live {
			s.state, s.cursor = behind, had
			s.replay()
		}
	}
}

// fanOut gives a batch to the seats that have come at least to a state.
func (l *lane) fanOut(b *batch, seats []*seat, least seatState) {
	st, volatile := l.station, b.events[0].route == toWilling
	var next, reached, bytes, dropped int
	defer func() {
		st.count(b.events, reached, bytes)
		st.dropped.Add(uint64(dropped * len(b.events)))
		if cause := recover(); cause != nil {
			st.hub.opts.Logger.Error("recovered from a panic in a delivery", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			seats[next-1].client.conn.Close(0)
			l.fanOut(b, seats[next:], least)
		}
	}()
	var encoder *Encoder
	var encoded []byte
	for _, s := range seats {
		if next++; s.state < least {
			continue
		}
		c := s.client
		if c.encoder != encoder {
			encoder, encoded = c.encoder, b.encode(c.encoder)
		}
		if volatile && c.conn.Stalled() && c.conn.Buffered()+len(encoded) > st.hub.opts.MaxQueue/2 {
			dropped++
			continue
		}
		c.member.Deliver(encoded)
		reached, bytes = reached+1, bytes+len(encoded)
	}
}

// count notes that events, of so many bytes in all, have gone to each of some seats.
func (st *station) count(events []*Event, seats, bytes int) {
	var messages, gaps int
	for _, e := range events {
		switch e.Kind {
		case Message, Direct:
			messages++
		case Gap:
			gaps++
		}
	}
	st.deliveries.Add(uint64(messages * seats))
	st.deliveredBytes.Add(uint64(bytes))
	if gaps > 0 {
		st.gaps.Add(uint64(gaps * seats))
	}
}
