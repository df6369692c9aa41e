package flow

// firstGroup is how many producers a [RoundRobin] resumes at once, unless that leaves room.
const firstGroup = 32

// Producer is a source of work that can be stopped. Each Pause gets one Resume.
type Producer interface {
	Pause()
	Resume()
}

// RoundRobin pauses the producers of one loop while a gate is full, and resumes them in groups,
// oldest first, each for a Quantum of work. If all were resumed at once, the first would fill the
// gate and the rest would add one item each, so that no two items would share a read or a send.
//
// It belongs to the loop, and has at most one task waiting there.
type RoundRobin struct {
	Gate *Gate
	// Post runs a task on the loop, after what a Resume before it has started.
	Post func(task func())
	// Quantum is how much a producer that was just resumed may add, while the gate is full or others wait.
	Quantum int

	paused  []Producer
	allowed map[Producer]int // what is left of the quantum, for the latest group
	group   int              // the size of the next; zero while no task is waiting
}

// Added is called when a producer has added size to the gate. It may pause the producer.
func (r *RoundRobin) Added(p Producer, size int) {
	if len(r.paused) == 0 && !r.Gate.Full() {
		return
	}
	if r.allowed[p] > size {
		r.allowed[p] -= size
		return
	}
	delete(r.allowed, p)
	p.Pause()
	if r.paused = append(r.paused, p); r.group == 0 {
		r.awaitRoom()
	}
}

// awaitRoom doubles the group while the gate stays open, so that a crowd is not left waiting
// for a slow loop's turns.
func (r *RoundRobin) awaitRoom() {
	if r.Gate.Full() {
		r.group = firstGroup
	} else {
		r.group = max(firstGroup, 2*min(r.group, len(r.paused)))
	}
	r.Gate.WhenOpen(func() { r.Post(r.resumeGroup) })
}

func (r *RoundRobin) resumeGroup() {
	if len(r.paused) == 0 {
		r.paused, r.allowed, r.group = nil, nil, 0
		return
	}
	group := r.paused[:min(r.group, len(r.paused))]
	r.paused, r.allowed = r.paused[len(group):], make(map[Producer]int, len(group))
	for _, p := range group {
		r.allowed[p] = r.Quantum
		p.Resume()
	}
	clear(group)
	r.Post(r.awaitRoom)
}
