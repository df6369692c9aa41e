package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

type (
	frame  = testkit.Frame
	frames = []testkit.Frame
)

func ping(payload string) frame { return frame{Op: testkit.OpPing, Payload: []byte(payload)} }
func pong(payload string) frame { return frame{Op: testkit.OpPong, Payload: []byte(payload)} }
func last(payload string) frame { return frame{Op: testkit.OpContinuation, Payload: []byte(payload)} }
func more(payload string) frame { return fragment(testkit.OpContinuation, payload) }

func fragment(op byte, payload string) frame {
	return frame{Op: op, More: true, Payload: []byte(payload)}
}

// script is one connection's input, and all that the server may answer.
type script struct {
	name       string
	send, want frames
	// code is that of the close that must follow. Zero wants the connection healthy.
	code int
}

// play sends the script between two messages. The first must be answered
// whatever follows it, and the second must not be once the connection has failed.
func (s script) play(t *testing.T, p *process, chop int) {
	t.Helper()
	c := p.dial(t)
	before, after := testkit.Text("before"), testkit.Text("after")
	wire := testkit.Encode(slices.Concat(frames{before}, s.send, frames{after, testkit.Close(1000, "")})...)
	for part := range slices.Chunk(wire, max(chop, len(wire)/500)) {
		c.Write(part)
	}
	c.Expect(before)
	c.Expect(s.want...)
	if s.code != 0 {
		c.ExpectClose(s.code)
		return
	}
	c.Expect(after)
	c.ExpectClose(1000)
}

func TestConformance(t *testing.T) {
	scripts := slices.Concat(framing(), pings(), reserved(), fragmentation(), closing())
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		p := start(t, model)
		for _, s := range scripts {
			t.Run(s.name, func(t *testing.T) {
				s.play(t, p, 1<<30)
				s.play(t, p, 1)
			})
		}
	})
}

// framing covers RFC 6455, sections 5.1 to 5.3.
func framing() (scripts []script) {
	for _, size := range []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 124, 125, 126, 127, 128, 65534, 65535, 65536, 65537} {
		both := frames{testkit.Text(strings.Repeat("*", size)), {Op: testkit.OpBinary, Payload: noise(size)}}
		scripts = append(scripts, script{fmt.Sprint("length ", size), both, both, 0})
	}
	for name, f := range map[string]frame{
		"0 in two bytes":       {Op: testkit.OpBinary, LengthBytes: 2},
		"125 in two bytes":     {Op: testkit.OpBinary, LengthBytes: 2, Payload: noise(125)},
		"0 in eight bytes":     {Op: testkit.OpBinary, LengthBytes: 8},
		"65535 in eight bytes": {Op: testkit.OpBinary, LengthBytes: 8, Payload: noise(65535)},
		"ping in two bytes":    {Op: testkit.OpPing, LengthBytes: 2, Payload: noise(1)},
		"top bit of length":    {Op: testkit.OpBinary, Announce: 1 << 63},
		"all bits of length":   {Op: testkit.OpBinary, Announce: 1<<64 - 1},
		"unmasked text":        {Op: testkit.OpText, Unmasked: true, Payload: []byte("x")},
		"unmasked empty":       {Op: testkit.OpBinary, Unmasked: true},
		"unmasked ping":        {Op: testkit.OpPing, Unmasked: true},
		"unmasked close":       {Op: testkit.OpClose, Unmasked: true},
	} {
		scripts = append(scripts, script{name, frames{f}, nil, 1002})
	}
	return append(scripts,
		script{"one byte past 32 MiB", frames{{Op: testkit.OpBinary, Announce: 32*mebibyte + 1}}, nil, 1009},
		script{"largest length", frames{{Op: testkit.OpBinary, Announce: 1<<63 - 1}}, nil, 1009},
		script{"largest length after a fragment", frames{fragment(testkit.OpBinary, "x"), {Announce: 1<<63 - 1}}, nil, 1009},
		script{"length past 32 bits", frames{{Op: testkit.OpBinary, Announce: 1<<32 + 1}}, nil, 1009},
	)
}

// pings covers sections 5.5, 5.5.2 and 5.5.3.
func pings() []script {
	var everySize, answers frames
	for size := range 126 {
		everySize, answers = append(everySize, ping(string(noise(size)))), append(answers, pong(string(noise(size))))
	}
	return []script{
		{"pings of every size", everySize, answers, 0},
		{"unsolicited pongs", append(slices.Clone(answers), ping("x")), frames{pong("x")}, 0},
		{"ping of 126 bytes", frames{ping(string(noise(126)))}, nil, 1002},
		{"pong of 126 bytes", frames{pong(string(noise(126)))}, nil, 1002},
		{"fragmented ping", frames{fragment(testkit.OpPing, "a"), last("b")}, nil, 1002},
		{"fragmented pong", frames{fragment(testkit.OpPong, "a"), last("b")}, nil, 1002},
	}
}

// reserved covers the bits and opcodes that section 5.2 leaves to extensions.
func reserved() (scripts []script) {
	for bits := byte(1); bits <= 7; bits++ {
		for _, op := range []byte{testkit.OpText, testkit.OpBinary, testkit.OpPing, testkit.OpPong, testkit.OpClose} {
			scripts = append(scripts, script{fmt.Sprintf("RSV %d on opcode %d", bits, op), frames{{Op: op, Reserved: bits}, ping("")}, nil, 1002})
		}
		scripts = append(scripts, script{fmt.Sprintf("RSV %d on a continuation", bits), frames{fragment(testkit.OpText, "a"), {Reserved: bits}}, nil, 1002})
	}
	for _, op := range []byte{3, 4, 5, 6, 7, 11, 12, 13, 14, 15} {
		scripts = append(scripts,
			script{fmt.Sprintf("opcode %d", op), frames{{Op: op}, ping("")}, nil, 1002},
			script{fmt.Sprintf("opcode %d between fragments", op), frames{fragment(testkit.OpText, "a"), {Op: op, Payload: []byte("x")}, last("b")}, nil, 1002},
		)
	}
	return scripts
}

// fragmentation covers section 5.4.
func fragmentation() []script {
	a, ab := fragment(testkit.OpText, "a"), testkit.Text("ab")
	long := noise(70000)
	many := frames{fragment(testkit.OpBinary, "")}
	for part := range slices.Chunk(long, 127) {
		many = append(many, more(string(part)))
	}
	return []script{
		{"two fragments", frames{a, last("b")}, frames{ab}, 0},
		{"two fragmented messages", frames{a, last("b"), fragment(testkit.OpBinary, "\xff"), last("\xfe")}, frames{ab, {Op: testkit.OpBinary, Payload: []byte("\xff\xfe")}}, 0},
		{"only empty fragments", frames{fragment(testkit.OpText, ""), more(""), last("")}, frames{testkit.Text("")}, 0},
		{"empty outer fragments", frames{fragment(testkit.OpText, ""), more("ab"), last("")}, frames{ab}, 0},
		{"many fragments", append(many, last("")), frames{{Op: testkit.OpBinary, Payload: long}}, 0},
		{"control frames between fragments", frames{a, ping("1"), pong("x"), more(""), ping("2"), last("b")}, frames{pong("1"), pong("2"), ab}, 0},
		{"ping inside a character", frames{fragment(testkit.OpText, "\xe2\x82"), ping("\xff"), last("\xac")}, frames{pong("\xff"), testkit.Text("€")}, 0},
		{"close between fragments", frames{a, testkit.Close(3000, ""), last("b")}, nil, 3000},
		{"last fragment of nothing", frames{last("x")}, nil, 1002},
		{"middle fragment of nothing", frames{more("x"), last("y")}, nil, 1002},
		{"fragment after the last", frames{a, last("b"), last("c")}, frames{ab}, 1002},
		{"text between fragments", frames{a, ab, last("b")}, nil, 1002},
		{"binary between fragments", frames{a, {Op: testkit.OpBinary}, last("b")}, nil, 1002},
		{"two first fragments", frames{a, a, last("b")}, nil, 1002},
	}
}

// closing covers sections 5.5.1 and 7.
func closing() []script {
	bye := testkit.Close(3000, "")
	scripts := []script{
		{"close without a code", frames{{Op: testkit.OpClose}}, nil, 1005},
		{"close with half a code", frames{{Op: testkit.OpClose, Payload: []byte{3}}}, nil, 1002},
		{"close with a reason", frames{testkit.Close(3000, "grüße €")}, nil, 3000},
		{"close with the longest reason", frames{testkit.Close(3000, strings.Repeat("€", 41))}, nil, 3000},
		{"close with too long a reason", frames{testkit.Close(3000, strings.Repeat("*", 124))}, nil, 1002},
		{"close with an invalid reason", frames{testkit.Close(3000, "a\xed\xa0\x80")}, nil, 1007},
		{"close with a cut reason", frames{testkit.Close(3000, "a\xe2\x82")}, nil, 1007},
		{"fragmented close", frames{fragment(testkit.OpClose, "\x03\xe8"), last("")}, nil, 1002},
		{"second close", frames{bye, testkit.Close(4000, "")}, nil, 3000},
		{"ping after close", frames{bye, ping("late")}, nil, 3000},
		{"broken frame after close", frames{bye, {Op: 3}}, nil, 3000},
		{"much data after close", frames{bye, {Op: testkit.OpBinary, Payload: noise(1 << 20)}}, nil, 3000},
	}
	large := frame{Op: testkit.OpText, Payload: bytes.Repeat([]byte("*"), 256<<10)}
	scripts = append(scripts, script{"close behind a large message", frames{large, bye, ping("")}, frames{large}, 3000})
	for _, code := range []int{1000, 1001, 1002, 1003, 1007, 1008, 1009, 1010, 1011, 1012, 1013, 1014, 3000, 3999, 4000, 4999} {
		scripts = append(scripts, script{fmt.Sprint("valid code ", code), frames{testkit.Close(code, "")}, nil, code})
	}
	for _, code := range []int{0, 1, 999, 1004, 1005, 1006, 1015, 1016, 1100, 2000, 2999, 5000, 65535} {
		scripts = append(scripts, script{fmt.Sprint("invalid code ", code), frames{testkit.Close(code, "")}, nil, 1002})
	}
	return scripts
}

func TestPingIsAnsweredBeforeTheMessageEnds(t *testing.T) {
	c := start(t, poller.Reactors).dial(t)
	c.Send(fragment(testkit.OpText, "a"), ping("now"))
	c.Expect(pong("now"))
	c.Send(last("b"))
	c.Expect(testkit.Text("ab"))
}

func TestPeerThatStopsSendingStillGetsItsAnswers(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		p := start(t, model)
		message := frame{Op: testkit.OpBinary, Payload: noise(2 << 20)}
		for _, saysGoodbye := range []bool{true, false} {
			c := p.dial(t)
			c.Send(message)
			if saysGoodbye {
				c.Send(testkit.Close(1000, ""))
			}
			testkit.Check(t, c.Conn.CloseWrite())
			c.Expect(message)
			if saysGoodbye {
				c.ExpectClose(1000)
			} else {
				c.ExpectEOF()
			}
		}
	})
}
