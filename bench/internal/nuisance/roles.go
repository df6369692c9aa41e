package nuisance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/bench/internal/load"
)

const (
	// stay is how long a churner stays, and how long it then stays away.
	stay = 250 * time.Millisecond
	// stallBytes is more than a client's queue and the kernel's buffers hold together.
	stallBytes = 8 << 20
)

// churn joins a busy room and a new one, and leaves in one of three ways.
func (t *Clients) churn(v *visit) error {
	if err := v.enter(load.RoomName(v.number%t.Rooms), fmt.Sprint("passing", v.number)); err != nil {
		return err
	}
	sleep(v.ctx, stay)
	switch v.number % 3 {
	case 0:
		if err := v.write(load.AppendFrame(nil, ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))); err != nil {
			return err
		}
		return v.awaitClose(ws.StatusNormalClosure)
	case 1:
		return v.conn.SetLinger(0) // closing then resets
	default:
		return v.conn.CloseWrite()
	}
}

// stall stops reading, and later finds that it has been cut off.
func (t *Clients) stall(v *visit) error {
	if err := v.enter(t.Firehose); err != nil {
		return err
	}
	for enough := t.FirehoseBytes.Load() + stallBytes; t.FirehoseBytes.Load() < enough && sleep(v.ctx, 50*time.Millisecond); {
	}
	return v.awaitEnd()
}

// offence is a way to break the protocol, with the answer that it must get.
type offence struct {
	name   string
	commit func(*visit) error
}

var offences = []offence{
	{"something other than HTTP", beforeUpgrade("\x00\x01 nonsense\r\n\r\n")},
	{"half a handshake", beforeUpgrade("GET /ws HTTP/1.1\r\nHost: ")},
	{"no hello", func(v *visit) error {
		if err := v.upgrade(); err != nil {
			return err
		}
		return v.awaitClose(timedOut)
	}},
	{"an unmasked frame", closedFor([]byte("\x81\x02{}"), ws.StatusProtocolError)},
	{"a binary frame", closedFor(load.AppendFrame(nil, ws.OpBinary, []byte("{}")), ws.StatusUnsupportedData)},
	{"invalid UTF-8", closedFor(text("\"\xff\""), ws.StatusInvalidFramePayloadData)},
	{"the header of a 1 GiB frame", closedFor([]byte("\x81\xff\x00\x00\x00\x00\x40\x00\x00\x00mask"), ws.StatusMessageTooBig)},
	{"half a message", closedFor(text("%s", strings.Repeat(" ", 60_000))[:30_000], timedOut)},
	{"broken JSON", refusedFor(text(`{"op":"publish","room":`))},
	{"JSON nested too deep", refusedFor(text(`{"op":"publish","room":"deep","data":%s%s}`, strings.Repeat("[", 20_000), strings.Repeat("]", 20_000)))},
	{"pings, and read no pongs", floodPings},
}

const timedOut ws.StatusCode = 4003

func beforeUpgrade(request string) func(*visit) error {
	return func(v *visit) error {
		if err := v.write([]byte(request)); err != nil {
			return err
		}
		return v.awaitEnd()
	}
}

func closedFor(frames []byte, code ws.StatusCode) func(*visit) error {
	return afterEntering(frames, func(v *visit) error { return v.awaitClose(code) })
}

func refusedFor(frames []byte) func(*visit) error {
	return afterEntering(frames, func(v *visit) error { return v.awaitReply("error") })
}

func afterEntering(frames []byte, expect func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if err := v.enter(); err != nil {
			return err
		}
		if err := v.write(frames); err != nil {
			return err
		}
		return expect(v)
	}
}

func floodPings(v *visit) error {
	if err := v.enter(); err != nil {
		return err
	}
	pings := bytes.Repeat(load.AppendFrame(nil, ws.OpPing, make([]byte, 125)), 500)
	for sent := 0; sent < 2*stallBytes && v.write(pings) == nil && sleep(v.ctx, 20*time.Millisecond); sent += len(pings) {
	}
	return v.awaitEnd()
}

// largestFrame is more than any reply, or any push in the rooms that visitors read.
const largestFrame = 64 << 10

func (v *visit) readFrame() (frame ws.Frame, err error) {
	if frame.Header, err = ws.ReadHeader(v.input); err != nil {
		return frame, err
	}
	if frame.Header.Length > largestFrame {
		return frame, fmt.Errorf("a frame of %d bytes", frame.Header.Length)
	}
	frame.Payload = make([]byte, frame.Header.Length)
	_, err = io.ReadFull(v.input, frame.Payload)
	return frame, err
}

// awaitReply skips pushes, and checks that the next reply is an "ok" or an "error".
func (v *visit) awaitReply(want string) error {
	for {
		frame, err := v.readFrame()
		if err != nil {
			return err
		}
		if frame.Header.OpCode == ws.OpClose {
			code, reason := ws.ParseCloseFrameData(frame.Payload)
			return fmt.Errorf("closed with %d %q", code, reason)
		}
		var reply struct{ Op string }
		if json.Unmarshal(frame.Payload, &reply) != nil || reply.Op != "ok" && reply.Op != "error" {
			continue
		}
		if reply.Op != want {
			return fmt.Errorf("got %s, want %q", frame.Payload, want)
		}
		return nil
	}
}

// awaitClose accepts a reset in place of a timeout, because that is how the
// gateway sheds those who hold its memory.
func (v *visit) awaitClose(want ws.StatusCode) error {
	for {
		frame, err := v.readFrame()
		if err != nil {
			if want == timedOut && !errors.Is(err, os.ErrDeadlineExceeded) {
				return nil
			}
			return fmt.Errorf("no close frame: %w", err)
		}
		if frame.Header.OpCode == ws.OpClose {
			if code, reason := ws.ParseCloseFrameData(frame.Payload); code != want {
				return fmt.Errorf("closed with %d %q, want %d", code, reason, want)
			}
			return nil
		}
	}
}

// awaitEnd discards input until the gateway ends the connection, however it does.
func (v *visit) awaitEnd() error {
	if _, err := io.Copy(io.Discard, v.input); errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("still connected after %s", visitLimit)
	}
	return nil
}
