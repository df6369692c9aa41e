package poller_test

import (
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestTimersFireOnceInOrderAndNeverEarly(t *testing.T) {
	const step = 15 * time.Millisecond
	ranks := []int{3, 0, 5, 1, 4, 2}
	eachRig(t, func(t *testing.T, r *rig) {
		fired := make(chan int, 2*len(ranks))
		var setAt time.Duration
		peers := make([]*peer, len(ranks))
		for i, rank := range ranks {
			_, peers[i] = r.connect(func(p *peer) {
				p.SetTimer(never)
				p.onTimer = func() {
					if waited := p.Loop().Now() - setAt; waited < time.Duration(rank)*step {
						t.Errorf("timer %d fired after only %v", rank, waited)
					}
					fired <- rank
				}
			})
		}
		peers[0].do(func() {
			setAt = peers[0].Loop().Now()
			for i, p := range peers {
				p.SetTimer(time.Duration(ranks[i]) * step)
			}
		})
		for want := range ranks {
			if got := testkit.Receive(t, "a timer", fired); got != want {
				t.Fatalf("timer %d fired, want %d", got, want)
			}
		}
		expectNothing(t, "timer", fired)
	})
}

func TestTimersCanBeStoppedPostponedAndRepeated(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		// These fail the test if they fire.
		r.connect(func(p *peer) { p.SetTimer(0); p.StopTimer(); p.StopTimer() })
		r.connect(func(p *peer) { p.SetTimer(0); p.SetTimer(1<<63 - 1) })
		r.connect(func(p *peer) { p.SetTimer(0); p.Close(never) })
		client, _ := r.connect(func(p *peer) {
			p.Pause()
			p.onTimer = func() { p.say("tick"); p.SetTimer(-time.Second) }
			p.SetTimer(time.Millisecond)
		})
		expect(t, client, "tickticktick")
	})
}

// expectSilenceRestarts fails unless action brings the peer's silence back to zero.
func expectSilenceRestarts(t *testing.T, p *peer, action func()) {
	t.Helper()
	before := ask(p, p.Loop().Now)
	action()
	if !ask(p, func() bool { return p.Silence() <= p.Loop().Now()-before }) {
		t.Error("the silence went on")
	}
}

func (p *peer) awaitSilence() {
	p.t.Helper()
	p.await("silence", func() bool { return p.Silence() >= aWhile/2 })
}

func TestSilenceEndsWithASignOfLife(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		client, p := r.connect(nil)
		p.awaitSilence()
		p.do(func() { p.say("no sign") })
		expect(t, client, "no sign")
		if silence := ask(p, p.Silence); silence < aWhile/2 {
			t.Errorf("our own output cut the silence to %v", silence)
		}
		expectSilenceRestarts(t, p, func() { expectEcho(t, client) })
		p.stall()
		p.awaitSilence()
		expectSilenceRestarts(t, p, func() { expect(t, client, noise()) })
	})
}

func TestOurPauseIsNotThePeersSilence(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		_, p := r.connect(nil)
		p.awaitSilence()
		p.do(func() {
			p.Pause()
			during := p.Silence()
			p.Resume()
			if after := p.Silence(); during != 0 || after != 0 {
				t.Errorf("silence is %v during a pause and %v at its end, want 0", during, after)
			}
		})
		p.awaitSilence()
		p.do(p.Pause)
		expectSilenceRestarts(t, p, p.stall)
		p.awaitSilence() // a peer that reads nothing is silent, paused or not
	})
}
