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

	members  []addressee
	watchers []addressee // those that asked for presence
	place    place       // how far the events taken so far go

	// Guarded by station.mu.
	pending []*Event
	urgent  bool // some of them are not about presence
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
			l.fanOut(&run, l.members, live)
		case toAll, toWilling:
			l.fanOut(&run, l.members, behind)
		case toWatchers:
			l.fanOut(&run, l.watchers, behind)
		case advance:
			l.place = reached
		case skip:
			l.skipTo(reached)
		case restart:
			l.place = reached
			l.fanOut(&run, l.members, behind)
			for _, a := range l.members {
				if a.state == behind {
					a.seat.setState(live)
				}
			}
		}
	}
}

func (l *lane) skipTo(reached place) {
	had := l.place.seq
	l.place = reached
	for _, a := range l.members {
		if a.state == live {
			a.seat.fallBehind(had)
			a.seat.replay()
		}
	}
}

// fanOut gives a batch to the seats that have come at least to a state.
func (l *lane) fanOut(b *batch, list []addressee, least seatState) {
	st, volatile := l.station, b.events[0].route == toWilling
	var next, reached, bytes, dropped int
	defer func() {
		st.count(b.events, reached, bytes)
		st.dropped.Add(uint64(dropped * len(b.events)))
		if cause := recover(); cause != nil {
			st.hub.opts.Logger.Error("recovered from a panic in a delivery", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			list[next-1].seat.client.conn.Close(0)
			l.fanOut(b, list[next:], least)
		}
	}()
	var encoder *Encoder
	var encoded []byte
	for i, a := range list {
		if next++; i%prefetched == 0 {
			prefetch(list[i:min(i+prefetched, len(list))])
		}
		if a.state < least {
			continue
		}
		if a.encoder != encoder {
			encoder, encoded = a.encoder, b.encode(a.encoder)
		}
		if volatile && a.sink.Stalled() && a.seat.client.conn.Buffered()+len(encoded) > st.hub.opts.MaxQueue/2 {
			dropped++
			continue
		}
		a.sink.Deliver(encoded)
		reached, bytes = reached+1, bytes+len(encoded)
	}
}

const prefetched = 32

// prefetch brings some sockets' state into the cache. In a loop this short the
// misses overlap, which halves the cost of the deliveries that follow.
func prefetch(list []addressee) {
	for i := range list {
		_ = list[i].sink.Stalled()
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
