package flow

import (
	"slices"
	"testing"
)

// crowd is a loop whose producers add items of size 1 to a gate.
type crowd struct {
	RoundRobin
	tasks     []func()
	producers []*producer
}

type producer struct {
	crowd         *crowd
	left, pauses  int
	added, bursts int
}

func newCrowd(producers, items int) *crowd {
	c := &crowd{RoundRobin: RoundRobin{Gate: &Gate{Limit: 100}, Quantum: 8}}
	c.Post = func(task func()) { c.tasks = append(c.tasks, task) }
	c.Gate.Add(100)
	for range producers {
		p := &producer{crowd: c, left: items}
		c.producers = append(c.producers, p)
		c.Added(p, 1)
	}
	return c
}

// run runs the loop until it is idle, and returns how many turns that took.
func (c *crowd) run() (turns int) {
	for ; len(c.tasks) > 0; turns++ {
		tasks := c.tasks
		c.tasks = nil
		for _, task := range tasks {
			task()
		}
	}
	return turns
}

func (c *crowd) emptyGate() { c.Gate.Done(int(c.Gate.Used())) }

func (p *producer) Pause() { p.pauses++ }

func (p *producer) Resume() {
	p.pauses--
	p.crowd.Post(func() {
		for p.bursts++; p.pauses == 0 && p.left > 0; p.left, p.added = p.left-1, p.added+1 {
			p.crowd.Gate.Add(1)
			p.crowd.Added(p, 1)
		}
	})
}

func TestBusyProducersTakeTurnsOfAQuantum(t *testing.T) {
	const producers, rounds = 1000, 3
	c := newCrowd(producers, 1_000_000)
	for range rounds*producers/firstGroup + 1 {
		c.emptyGate()
		c.run()
		if used, most := c.Gate.Used(), c.Gate.Limit+firstGroup*int64(c.Quantum); used < c.Gate.Limit || used > most {
			t.Fatalf("the gate holds %d, want %d to %d", used, c.Gate.Limit, most)
		}
	}
	for i, p := range c.producers {
		if p.bursts < rounds || p.bursts > rounds+1 || p.added != p.bursts*c.Quantum {
			t.Fatalf("producer %d added %d in %d turns, want %d turns of %d", i, p.added, p.bursts, rounds, c.Quantum)
		}
	}
}

func TestNobodyIsResumedWhileTheGateIsFull(t *testing.T) {
	c := newCrowd(10, 1)
	if c.run(); slices.ContainsFunc(c.producers, func(p *producer) bool { return p.pauses != 1 }) {
		t.Error("a producer is not paused")
	}
}

func TestAnIdleCrowdIsResumedInFewTurns(t *testing.T) {
	c := newCrowd(100_000, 0)
	c.emptyGate()
	if turns := c.run(); turns > 30 {
		t.Errorf("it took %d turns", turns)
	}
	if slices.ContainsFunc(c.producers, func(p *producer) bool { return p.pauses != 0 }) {
		t.Error("a producer is still paused")
	}
}

func TestAQuantumIsNotKeptForLater(t *testing.T) {
	c := newCrowd(1, 0)
	p := c.producers[0]
	for range 3 {
		c.emptyGate()
		if c.run(); p.pauses != 0 {
			t.Fatal("the producer was not resumed")
		}
		c.Gate.Add(100)
		if c.Added(p, 1); p.pauses != 1 {
			t.Fatal("the producer was not paused")
		}
	}
}
