package wsconn

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/gobwas/ws"
)

// Kind tells text messages from binary ones.
type Kind uint8

// The kinds of message.
const (
	Text   = Kind(ws.OpText)
	Binary = Kind(ws.OpBinary)
)

// The fields of a frame's first two bytes (RFC 6455, section 5.2).
const (
	finalBit   = 0x80
	maskedBit  = 0x80
	length16   = 126
	length64   = 127
	lengthBits = 0x7f
	opcodeBits = 0x0f

	// compressedRsv is RSV1 as ws.Header has it (RFC 7692, section 6).
	compressedRsv = 4
)

// AppendFrame appends one whole message to dst, as a server sends it. Text must
// be valid UTF-8. Any goroutine may call it.
func AppendFrame(dst []byte, kind Kind, payload []byte) []byte {
	return appendFrame(dst, ws.OpCode(kind), payload)
}

func appendFrame(dst []byte, opcode ws.OpCode, payload []byte) []byte {
	size := len(payload)
	dst = slices.Grow(dst, ws.HeaderSize(ws.Header{Length: int64(size)})+size)
	switch first := finalBit | byte(opcode); {
	case size < length16:
		dst = append(dst, first, byte(size))
	case size <= math.MaxUint16:
		dst = binary.BigEndian.AppendUint16(append(dst, first, length16), uint16(size))
	default:
		dst = binary.BigEndian.AppendUint64(append(dst, first, length64), uint64(size))
	}
	return append(dst, payload...)
}

// parseHeader reads the header at the start of p. Its size is zero while p
// holds only a part of it. ws.ReadHeader needs a reader that can wait, and
// accepts the overlong lengths that section 5.2 forbids.
func parseHeader(p []byte) (h ws.Header, size int, bad *violation) {
	if len(p) < 2 {
		return h, 0, nil
	}
	h.Fin, h.Rsv, h.OpCode = p[0]&finalBit != 0, p[0]>>4&7, ws.OpCode(p[0]&opcodeBits)
	h.Masked, h.Length = p[1]&maskedBit != 0, int64(p[1]&lengthBits)
	size = 2
	var shortest int64
	switch h.Length {
	case length16:
		if size += 2; len(p) < size {
			return h, 0, nil
		}
		h.Length, shortest = int64(binary.BigEndian.Uint16(p[2:])), length16
	case length64:
		if size += 8; len(p) < size {
			return h, 0, nil
		}
		h.Length, shortest = int64(binary.BigEndian.Uint64(p[2:])), math.MaxUint16+1
	}
	if h.Length < shortest {
		return h, 0, &violation{ProtocolError, "frame length is not in its shortest form, or has its top bit set"}
	}
	if h.Masked {
		if len(p) < size+len(h.Mask) {
			return h, 0, nil
		}
		size += copy(h.Mask[:], p[size:])
	}
	return h, size, nil
}
