package rooms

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
	cursor uint64    // while behind, how far it has got
	index  int32     // in lane.members
	watch  int32     // 1 + its index in lane.watchers; 0 if it is not there
	state  seatState // only setState changes it
	// placed is set when the server put the client here, whatever its rights.
	placed  bool
	reading bool // its replay awaits the archive
}

// outlet is how a member is told of events.
type outlet struct {
	encoder *Encoder
	sink    Sink
}

// addressee is a seat in one of its lane's lists. It repeats all that a fan-out
// needs, because among thousands of connections each pointer that is followed
// misses the cache, and those through seat and client took 8% of the CPU.
type addressee struct {
	outlet
	state seatState
	seat  *seat
}

func (s *seat) setState(state seatState) {
	s.state, s.lane.members[s.index].state = state, state
}

func (l *lane) add(s *seat) {
	s.index, l.members = int32(len(l.members)), append(l.members, addressee{s.client.outlet, s.state, s})
}

func (l *lane) remove(s *seat) {
	s.setState(gone)
	s.setWatching(false)
	var moved *seat
	l.members, moved = swapRemove(l.members, s.index)
	moved.index = s.index
	if len(l.members) == 0 {
		l.room.vacate(l)
	}
}

// setWatching is for seats that have been admitted.
func (s *seat) setWatching(watching bool) {
	l := s.lane
	switch {
	case watching == (s.watch != 0):
	case watching:
		l.watchers = append(l.watchers, addressee{s.client.outlet, live, s})
		s.watch = int32(len(l.watchers))
		l.room.countWatchers(1)
	default:
		var moved *seat
		l.watchers, moved = swapRemove(l.watchers, s.watch-1)
		moved.watch, s.watch = s.watch, 0
		l.room.countWatchers(-1)
	}
}

// swapRemove puts the last one at index, and returns its seat.
func swapRemove(list []addressee, index int32) (rest []addressee, moved *seat) {
	last := len(list) - 1
	moved = list[last].seat
	list[index] = list[last]
	list[last] = addressee{}
	return list[:last], moved
}
