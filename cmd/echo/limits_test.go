package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

const mebibyte = 1 << 20

func TestMessageLimit(t *testing.T) {
	t.Parallel()
	payload := noise(32*mebibyte + 1)
	largest := frame{Op: testkit.OpBinary, Payload: payload[1:]}
	p := start(t, poller.Reactors)
	t.Run("32 MiB", func(t *testing.T) {
		c := p.dial(t)
		c.Send(largest)
		c.Expect(largest)
	})
	t.Run("one byte more, sent in full", func(t *testing.T) {
		c := p.dial(t)
		c.Send(frame{Op: testkit.OpBinary, Payload: payload})
		c.ExpectClose(1009)
	})
	t.Run("one byte more, in a fragment", func(t *testing.T) {
		c := p.dial(t)
		c.Send(frame{Op: testkit.OpBinary, More: true, Payload: largest.Payload}, more(""), ping("not counted"), last("x"))
		c.Expect(pong("not counted"))
		c.ExpectClose(1009)
	})
}

// Sockets hold less than this, so the server must keep reading while its own
// output is stalled, or both sides wait for ever.
func TestPeerThatSendsMuchBeforeItReads(t *testing.T) {
	t.Parallel()
	messages := make(frames, 96)
	for i := range messages {
		messages[i] = frame{Op: testkit.OpBinary, Payload: noise(mebibyte/4 + i)}
	}
	wire := testkit.Encode(messages...)
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		c := start(t, model).dial(t)
		testkit.Check(t, c.Conn.SetWriteBuffer(64<<10))
		c.Write(wire)
		c.Send(testkit.Close(1000, ""))
		c.Expect(messages...)
		c.ExpectClose(1000)
	})
}

func TestPeerThatDoesNotReadIsHeldBackAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := start(t, poller.Reactors).dial(t)
	message := frame{Op: testkit.OpBinary, Payload: noise(mebibyte)}
	wire := testkit.Encode(message)
	var begun, written int
	for err := error(nil); !errors.Is(err, os.ErrDeadlineExceeded); begun++ {
		testkit.Check(t, err)
		if begun > 256 {
			t.Fatal("the server took 256 MiB from a peer that reads nothing")
		}
		testkit.Check(t, c.Conn.SetWriteDeadline(time.Now().Add(500*time.Millisecond)))
		written, err = c.Conn.Write(wire)
	}
	for range begun - 1 {
		c.Expect(message)
	}
	c.Write(wire[written:])
	c.Expect(message)
}

func TestIndependentClient(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		address := start(t, model).address
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		//nolint:bodyclose // Dial owns the body.
		conn, _, err := websocket.Dial(ctx, "ws://"+address, &websocket.DialOptions{CompressionMode: websocket.CompressionContextTakeover})
		testkit.Check(t, err)
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		expect := func(kind websocket.MessageType, payload []byte) {
			t.Helper()
			gotKind, got, err := conn.Read(ctx)
			testkit.Check(t, err)
			if gotKind != kind || !bytes.Equal(got, payload) {
				t.Fatalf("got %v of %d bytes, want the %v of %d that was sent", gotKind, len(got), kind, len(payload))
			}
		}
		for _, size := range []int{0, 125, 126, 65535, 65536, mebibyte} {
			testkit.Check(t, conn.Write(ctx, websocket.MessageBinary, noise(size)))
			expect(websocket.MessageBinary, noise(size))
		}
		text := []byte("aé€😀z")
		fragments, err := conn.Writer(ctx, websocket.MessageText)
		testkit.Check(t, err)
		for i := range text {
			_, err = fragments.Write(text[i : i+1])
			testkit.Check(t, err)
		}
		testkit.Check(t, fragments.Close())
		expect(websocket.MessageText, text)
		conn.CloseRead(ctx)
		testkit.Check(t, conn.Ping(ctx))
		testkit.Check(t, conn.Close(websocket.StatusNormalClosure, "done"))
	})
}
