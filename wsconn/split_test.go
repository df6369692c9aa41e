package wsconn_test

import (
	"slices"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// splitter passes input on in reads that end at exactly the given offsets,
// which a socket cannot be made to do.
type splitter struct {
	poller.Handler
	cuts   []int
	offset int
	held   []byte
}

func (s *splitter) OnData(p []byte) int {
	for i, b := range p {
		s.held = append(s.held, b)
		if s.offset++; i == len(p)-1 || slices.Contains(s.cuts, s.offset) {
			s.held = s.held[s.Handler.OnData(s.held):]
		}
	}
	return len(p)
}

func TestSessionSplitAtEveryByte(t *testing.T) {
	binary := testkit.Frame{Op: testkit.OpBinary, Payload: slices.Repeat([]byte{1, 2, 0xff}, 42)}
	wire := append([]byte(with("Origin: https://chat.test")), testkit.Encode(
		testkit.Text("aé€😀"),
		testkit.Frame{Op: testkit.OpText, More: true, Payload: []byte("\xf0\x9f")},
		testkit.Frame{Op: testkit.OpPing, Payload: []byte("ping")},
		testkit.Frame{Payload: []byte("\x98\x80")},
		binary,
		testkit.Close(4000, "bye"),
	)...)
	cuts := make(chan []int, 1)
	r := rig{wrap: func(h poller.Handler) poller.Handler { return &splitter{Handler: h, cuts: <-cuts} }}.start(t)
	play := func(at ...int) {
		defer func() {
			if t.Failed() {
				t.Log("cut at", at)
			}
		}()
		cuts <- at
		c := r.request(t, string(wire))
		c.ExpectUpgrade()
		c.Expect(testkit.Text("aé€😀"), testkit.Frame{Op: testkit.OpPong, Payload: []byte("ping")}, testkit.Text("😀"), binary)
		c.ExpectClose(4000)
	}
	var everywhere []int
	for cut := range wire {
		play(cut)
		everywhere = append(everywhere, cut)
	}
	play(everywhere...)
}
