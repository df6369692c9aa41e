package wsconn

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/testkit"
)

const testMaxMessage = 400

func event(opcode byte, payload []byte) string { return fmt.Sprintf("%d %x", opcode, payload) }
func failure(code Code) string                 { return fmt.Sprint("failed with ", code) }

// parseInReads offers wire as the transport does, in reads of the given sizes
// and then the rest.
func parseInReads(wire []byte, sizes ...int) (events []string) {
	var ps parser
	var held []byte
	s := &settings{Options: Options{MaxMessage: testMaxMessage}}
	for _, size := range append(sizes, len(wire)) {
		size = min(size, len(wire))
		held, wire = append(held, wire[:size]...), wire[size:]
		for {
			u, consumed, bad := ps.next(held, s, false)
			if bad != nil {
				return append(events, failure(bad.code))
			}
			if consumed == 0 {
				break
			}
			if u.opcode != 0 {
				events = append(events, event(byte(u.opcode), u.payload))
			}
			clear(held[:consumed]) // the transport reuses its buffer
			held = held[consumed:]
		}
	}
	return events
}

// reference decodes all of wire at once, straight from RFC 6455, section 5.
func reference(wire []byte) (events []string) {
	var message []byte
	var kind byte
	for len(wire) >= 2 {
		final, reserved, opcode, masked := wire[0] >= 0x80, wire[0]&0x70, wire[0]&0x0f, wire[1] >= 0x80
		length := uint64(wire[1] & 0x7f)
		extra := map[uint64]int{126: 2, 127: 8}[length]
		if wire = wire[2:]; len(wire) < extra {
			break
		}
		if extra > 0 {
			length = 0
			for _, b := range wire[:extra] {
				length = length<<8 | uint64(b)
			}
		}
		if wire = wire[extra:]; extra == 2 && length < 126 || extra == 8 && (length < 1<<16 || length >= 1<<63) {
			return append(events, failure(1002))
		}
		if masked && len(wire) < 4 {
			break
		}
		control := opcode >= 8
		if !masked || reserved != 0 || opcode&7 > 2 || control && (!final || length > 125) || !control && (opcode == 0) != (kind != 0) {
			return append(events, failure(1002))
		}
		if !control && uint64(len(message))+length > testMaxMessage {
			return append(events, failure(1009))
		}
		var payload []byte
		for i, b := range wire[4:][:min(int(length), len(wire)-4)] {
			payload = append(payload, b^wire[i%4])
		}
		wire = wire[4+len(payload):]
		whole := len(payload) == int(length)
		if control {
			if whole {
				events = append(events, event(opcode, payload))
			}
			continue
		}
		kind, message = max(kind, opcode), append(message, payload...)
		if kind == 1 && !utf8.Valid(message) && (final && whole || !canBecomeValid(message)) {
			return append(events, failure(1007))
		}
		if final && whole {
			events, kind, message = append(events, event(kind, message)), 0, nil
		}
	}
	return events
}

// canBecomeValid tries endings. Every range of continuation bytes holds 0x80 or 0xbf.
func canBecomeValid(text []byte) bool {
	return slices.ContainsFunc([]string{"\x80", "\x80\x80", "\x80\x80\x80", "\xbf\x80", "\xbf\x80\x80"}, func(ending string) bool {
		return utf8.ValidString(string(text) + ending)
	})
}

// randomTraffic returns valid messages in fragments with pings between them. In
// half of the cases it then damages one byte.
func randomTraffic(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 6455))
	var frames []testkit.Frame
	for range 1 + random.IntN(4) {
		var payload []byte
		for range random.IntN([]int{3, 12, 80}[random.IntN(3)]) {
			payload = utf8.AppendRune(payload, random.Int32N([]rune{0x80, 0x800, 0x10000, 0x110000}[random.IntN(4)]))
		}
		op := testkit.OpText + byte(random.IntN(2))
		for ; random.IntN(2) == 0; op = testkit.OpContinuation {
			cut := random.IntN(len(payload) + 1)
			frames, payload = append(frames, testkit.Frame{Op: op, More: true, Payload: payload[:cut]}), payload[cut:]
			if random.IntN(3) == 0 {
				frames = append(frames, testkit.Frame{Op: testkit.OpPing, Payload: payload[:min(len(payload), 5)]})
			}
		}
		frames = append(frames, testkit.Frame{Op: op, Payload: payload})
	}
	wire := testkit.Encode(frames...)
	if random.IntN(2) == 0 {
		wire[random.IntN(len(wire))] ^= 1 << random.IntN(8)
	}
	return wire
}

func TestAnySplitGivesTheSameResult(t *testing.T) {
	for seed := range uint64(150) {
		wire := randomTraffic(seed)
		want := reference(wire)
		check := func(wire []byte, want []string, sizes ...int) {
			if got := parseInReads(wire, sizes...); !slices.Equal(got, want) {
				t.Fatalf("seed %d, %d bytes in reads of %v:\n got %q\nwant %q", seed, len(wire), sizes, got, want)
			}
		}
		check(wire, want, slices.Repeat([]int{1}, len(wire))...)
		for cut := range wire {
			check(wire, want, cut)
			check(wire[:cut], reference(wire[:cut])) // nothing is reported late
		}
	}
}

func FuzzFrames(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(randomTraffic(seed), []byte{byte(seed), 1, 7})
	}
	for _, frame := range []testkit.Frame{
		testkit.Close(1000, "bye"),
		testkit.Text("\xed\xa0\x80"),
		{Op: testkit.OpText, Unmasked: true},
		{Op: testkit.OpText, LengthBytes: 2},
		{Op: testkit.OpBinary, Announce: 1 << 63},
		{Op: testkit.OpBinary, Announce: 1 << 16},
		{Op: testkit.OpBinary, Payload: make([]byte, testMaxMessage)},
	} {
		f.Add(testkit.Encode(frame), []byte{3})
	}
	f.Fuzz(func(t *testing.T, wire, reads []byte) {
		var sizes []int
		for _, size := range reads {
			sizes = append(sizes, int(size))
		}
		if got, want := parseInReads(wire, sizes...), reference(wire); !slices.Equal(got, want) {
			t.Fatalf("\n got %q\nwant %q", got, want)
		}
	})
}

func TestAnnouncedLengthReservesNoMemory(t *testing.T) {
	var ps parser
	s := &settings{Options: Options{MaxMessage: 1 << 30}}
	wire := testkit.Encode(testkit.Frame{Op: testkit.OpBinary, Announce: 1 << 30, Payload: make([]byte, 100)})
	for range 100 {
		if _, _, bad := ps.next(wire, s, false); bad != nil {
			t.Fatal(bad.reason)
		}
		if kept := ps.partial.payload; cap(kept) > 3*len(kept) {
			t.Fatalf("%d bytes hold %d", len(kept), cap(kept))
		}
		wire = make([]byte, 100)
	}
}

func TestAppendFrameMatchesAnIndependentEncoder(t *testing.T) {
	for _, size := range []int{0, 125, 126, 65535, 65536} {
		payload := bytes.Repeat([]byte("x"), size)
		want := append([]byte("kept"), testkit.Encode(testkit.Frame{Op: testkit.OpBinary, Unmasked: true, Payload: payload})...)
		if got := AppendFrame([]byte("kept"), Binary, payload); !bytes.Equal(got, want) {
			t.Errorf("%d bytes: got %.16x, want %.16x", size, got, want)
		}
	}
}
