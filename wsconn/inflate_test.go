package wsconn

import (
	"bytes"
	"compress/flate"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/internal/testkit"
)

// inflateWithStandardLibrary follows RFC 7692, section 7.2.2, and stops past limit.
func inflateWithStandardLibrary(compressed []byte, limit int) (message []byte, err error) {
	const tail = "\x00\x00\xff\xff\x01\x00\x00\xff\xff"
	for input := strings.NewReader(string(compressed) + tail); input.Len() > len(tail) && len(message) <= limit && err == nil; {
		var part []byte
		part, err = io.ReadAll(io.LimitReader(flate.NewReader(input), int64(limit)+1))
		message = append(message, part...)
	}
	return message, err
}

// FuzzInflate sends any bytes as a compressed text message, in fragments and
// reads of any size, and requires the verdict of another inflater.
func FuzzInflate(f *testing.F) {
	for i, seed := range []string{
		"", "\x00", "\xff\xff", "\xf2\x48\xcd", "\xf2\x48\xcd\xc9\xc9\x07\x00", "\xf3\x48\xcd\xc9\xc9\x07\x00\x00",
		"\xf2\x00\x11\x00\x00", "\x00\x01\x00\xfe\xff\x80\x00", "\x00\x09\x00\xf6\xff",
	} {
		f.Add([]byte(seed), uint8(i), uint8(i/2))
	}
	for _, size := range []int{testMaxMessage, testMaxMessage + 1} {
		var compressed bytes.Buffer
		writer, _ := flate.NewWriter(&compressed, flate.BestCompression)
		_, _ = writer.Write(bytes.Repeat([]byte("abcdefghij kkkkl"), size)[:size])
		testkit.Check(f, writer.Flush())
		f.Add(compressed.Bytes()[:compressed.Len()-4], uint8(9), uint8(4))
	}
	s := &settings{Options: Options{MaxMessage: testMaxMessage}}
	f.Fuzz(func(t *testing.T, compressed []byte, fragmentSize, readSize uint8) {
		frames := []testkit.Frame{{Op: testkit.OpText, Reserved: testkit.Compressed, More: true}}
		for fragment := range slices.Chunk(compressed, int(fragmentSize)+1) {
			frames = append(frames, testkit.Frame{More: true, Payload: fragment})
		}
		frames[len(frames)-1].More = false

		var ps parser
		var u unit
		var bad *violation
		var held []byte
		for read := range slices.Chunk(testkit.Encode(frames...), int(readSize)+1) {
			held = append(held, read...)
			for consumed := 1; consumed > 0 && bad == nil && u.opcode == 0; held = held[consumed:] {
				u, consumed, bad = ps.next(held, s, true)
			}
		}
		if tooLong := int64(len(compressed)) > maxCompressed(testMaxMessage); tooLong || bad != nil {
			if !tooLong || bad == nil || bad.code != MessageTooBig {
				t.Fatalf("%d compressed bytes got %v", len(compressed), bad)
			}
			return
		}
		inflater := inflaters.Get().(*inflater)
		defer inflater.release()
		got, bad := inflater.inflate(u, testMaxMessage)
		want, err := inflateWithStandardLibrary(compressed, testMaxMessage)
		switch valid := err == nil && len(want) <= testMaxMessage && utf8.Valid(want); {
		case valid != (bad == nil), valid && !bytes.Equal(got, want):
			t.Fatalf("got %q, %v; want %q, %v", got, bad, want, err)
		case !valid && err == nil && (bad.code == MessageTooBig) != (len(want) > testMaxMessage):
			t.Fatalf("%d bytes got %v", len(want), bad)
		}
	})
}

func FuzzCompressedFrame(f *testing.F) {
	f.Add([]byte("chat"), uint16(63))
	f.Add([]byte("chat"), uint16(64))
	f.Add([]byte(`{"op":"message"}`), uint16(9000))
	f.Fuzz(func(t *testing.T, piece []byte, times uint16) {
		message := bytes.Repeat(piece, min(int(times), 200<<10/(len(piece)+1)))
		wire := bytes.NewBuffer(AppendCompressedFrame([]byte("kept"), Binary, message)[len("kept"):])
		header, err := ws.ReadHeader(wire)
		testkit.Check(t, err)
		got := wire.Bytes()
		if header.Rsv1() {
			got, err = inflateWithStandardLibrary(got, len(message))
		}
		if err != nil || !bytes.Equal(got, message) || !header.Fin || header.Length != int64(wire.Len()) || wire.Len() > len(message) {
			t.Fatalf("%d bytes became %+v and then %d bytes, %v", len(message), header, len(got), err)
		}
	})
}

func TestInflatingStopsAtTheLimit(t *testing.T) {
	const limit = 100 << 10
	wire := bytes.NewBuffer(AppendCompressedFrame(nil, Binary, make([]byte, 8<<20)))
	_, err := ws.ReadHeader(wire)
	testkit.Check(t, err)
	f := inflaters.New().(*inflater)
	if _, bad := f.inflate(unit{ws.OpBinary, true, wire.Bytes()}, limit); bad == nil || bad.code != MessageTooBig || cap(f.output) > 2*limit {
		t.Errorf("got %v, with a buffer of %d bytes", bad, cap(f.output))
	}
}
