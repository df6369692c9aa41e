package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/gobwas/ws"
	"github.com/klauspost/compress/flate"
)

// The sample key of RFC 6455, section 1.3, and its answer.
const (
	handshakeKey    = "dGhlIHNhbXBsZSBub25jZQ=="
	handshakeAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
)

const finalBit, compressedBit, maskedBit = 0x80, 0x40, 0x80

// UpgradeRequest returns an opening handshake, with any further header lines.
func UpgradeRequest(path string, port int, headers string) []byte {
	return fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
		"Sec-WebSocket-Key: %s\r\nSec-WebSocket-Version: 13\r\n%s\r\n", path, port, handshakeKey, headers)
}

// AppendFrame appends a client's frame. p must be shorter than 64 KiB.
func AppendFrame(dst []byte, op ws.OpCode, p []byte) []byte {
	dst = append(dst, finalBit|byte(op))
	if len(p) < 126 {
		dst = append(dst, maskedBit|byte(len(p)))
	} else {
		dst = binary.BigEndian.AppendUint16(append(dst, maskedBit|126), uint16(len(p)))
	}
	mask := [4]byte{0x37, 0xfa, 0x21, 0x3d}
	dst = append(append(dst, mask[:]...), p...)
	ws.Cipher(dst[len(dst)-len(p):], mask, 0)
	return dst
}

func (k *conn) send(p []byte) {
	if k.tls == nil {
		k.transmit(p)
	} else if _, err := k.tls.session.Write(p); err != nil {
		k.fail("TLS: %w", err)
	}
}

func (k *conn) sendText(p []byte) { k.sendRequests(k.appendRequest(nil, p)) }

func (k *conn) appendRequest(frames, request []byte) []byte {
	if k.client.target.Dialect.duplex {
		return append(fmt.Appendf(frames, "t%d\n", len(request)), request...)
	}
	return AppendFrame(frames, ws.OpText, request)
}

func (k *conn) sendRequests(frames []byte) {
	if k.client.target.Dialect.events {
		k.sendByUplink(frames)
	} else {
		k.send(frames)
	}
}

func (k *conn) requestUpgrade() {
	var offer string
	if k.client.target.Compress {
		offer = "Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover\r\n"
	}
	k.send(UpgradeRequest(k.client.target.Dialect.path, k.port, offer))
}

// received takes the next bytes of the stream, which are borrowed.
func (k *conn) received(p []byte) {
	if len(k.partial) > 0 {
		k.partial = append(k.partial, p...)
		p = k.partial
	}
	if k.client.target.Dialect.events {
		p = k.readEvents(p)
	} else {
		p = k.readWebSocket(p)
	}
	k.partial = append(k.partial[:0], p...)
}

func (k *conn) readWebSocket(p []byte) (rest []byte) {
	if !k.upgraded {
		p = k.readResponse(p)
	}
	if k.upgraded {
		p = k.readFrames(p)
	}
	return p
}

func (k *conn) readResponse(p []byte) (rest []byte) {
	head, rest, complete := bytes.Cut(p, []byte("\r\n\r\n"))
	switch {
	case !complete:
		return p
	case !bytes.HasPrefix(head, []byte("HTTP/1.1 101")) || !bytes.Contains(head, []byte(handshakeAccept)):
		k.fail("upgrade refused: %q", head)
	case k.client.target.Compress && !bytes.Contains(head, []byte("permessage-deflate")):
		k.fail("compression refused: %q", head)
	default:
		if k.upgraded = true; k.client.target.Dialect.signedJoin == nil {
			k.sendText(k.hello())
		}
	}
	return rest
}

func (k *conn) readFrames(p []byte) (rest []byte) {
	for len(p) >= 2 {
		head, size := 2, uint64(p[1]&^maskedBit)
		if size == 126 && len(p) >= 4 {
			head, size = 4, uint64(binary.BigEndian.Uint16(p[2:]))
		} else if size == 127 && len(p) >= 10 {
			head, size = 10, binary.BigEndian.Uint64(p[2:])
		}
		if uint64(len(p)-head) < size {
			break
		}
		k.frame(p[0], p[head:head+int(size)])
		p = p[head+int(size):]
	}
	return p
}

func (k *conn) frame(first byte, body []byte) {
	switch op := ws.OpCode(first & 0x0f); op {
	case ws.OpText, ws.OpContinuation:
		if op == ws.OpText {
			k.compressed = first&compressedBit != 0
		}
		if first&finalBit == 0 || len(k.fragments) > 0 {
			k.fragments = append(k.fragments, body...)
			body = k.fragments
		}
		if first&finalBit != 0 {
			k.message(body)
			k.fragments = k.fragments[:0]
		}
	case ws.OpPing:
		k.send(AppendFrame(nil, ws.OpPong, body))
	case ws.OpClose:
		code, reason := ws.ParseCloseFrameData(body)
		k.fail("closed by the server with %d %q", code, reason)
	default:
		k.fail("unexpected frame %#x", first)
	}
}

func (k *conn) message(p []byte) {
	if k.compressed {
		var err error
		if p, err = k.client.inflater.inflate(p); err != nil {
			k.fail("inflating: %w", err)
			return
		}
	}
	if !k.client.target.Dialect.batched {
		k.handle(p)
		return
	}
	for line := range bytes.Lines(p) {
		k.handle(bytes.TrimSuffix(line, []byte("\n")))
	}
}

// inflater remembers the last message, because a room's members get the same
// bytes one after another.
type inflater struct {
	reader io.ReadCloser
	packed []byte
	plain  bytes.Buffer
}

// deflateEnd restores what RFC 7692 strips from a message, and ends the stream.
const deflateEnd = "\x00\x00\xff\xff\x01\x00\x00\xff\xff"

func (f *inflater) inflate(p []byte) ([]byte, error) {
	if f.reader == nil {
		f.reader = flate.NewReader(nil)
	} else if bytes.Equal(p, f.packed[:len(f.packed)-len(deflateEnd)]) {
		return f.plain.Bytes(), nil
	}
	f.packed = append(append(f.packed[:0], p...), deflateEnd...)
	f.plain.Reset()
	if err := f.reader.(flate.Resetter).Reset(bytes.NewReader(f.packed), nil); err != nil {
		return nil, err
	}
	_, err := f.plain.ReadFrom(f.reader)
	return f.plain.Bytes(), err
}
