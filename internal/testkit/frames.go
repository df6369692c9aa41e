package testkit

import (
	"encoding/binary"
	"fmt"
	"io"
)

// The opcodes of RFC 6455, section 5.2.
const (
	OpContinuation byte = 0
	OpText         byte = 1
	OpBinary       byte = 2
	OpClose        byte = 8
	OpPing         byte = 9
	OpPong         byte = 10
)

// Compressed is the Reserved of a message that permessage-deflate has compressed.
const Compressed byte = 4

// Frame is a WebSocket frame, valid or not. It shares no code with the server.
// The zero values of all but Op and Payload give what a correct client sends.
type Frame struct {
	Op      byte
	Payload []byte
	// More clears the FIN bit.
	More bool
	// Reserved holds RSV1 to RSV3, from 0 to 7.
	Reserved byte
	// Unmasked leaves the mask off.
	Unmasked bool
	// LengthBytes, if 2 or 8, forces that form of the extended length.
	LengthBytes int
	// Announce, if set, is the length in the header, whatever Payload has.
	Announce uint64
}

// Text returns a text message in one frame.
func Text(text string) Frame { return Frame{Op: OpText, Payload: []byte(text)} }

// Close returns a close frame.
func Close(code int, reason string) Frame {
	return Frame{Op: OpClose, Payload: append(binary.BigEndian.AppendUint16(nil, uint16(code)), reason...)}
}

// String describes f briefly.
func (f Frame) String() string {
	return fmt.Sprintf("{opcode %d, more %t, %d bytes: %.60q}", f.Op, f.More, len(f.Payload), f.Payload)
}

// Encode returns the frames as a client sends them.
func Encode(frames ...Frame) (wire []byte) {
	for _, f := range frames {
		wire = f.appendTo(wire)
	}
	return wire
}

func (f Frame) appendTo(wire []byte) []byte {
	first, second, length := f.Reserved<<4|f.Op, byte(0), uint64(len(f.Payload))
	if !f.More {
		first |= 0x80
	}
	if !f.Unmasked {
		second = 0x80
	}
	if f.Announce != 0 {
		length = f.Announce
	}
	switch {
	case f.LengthBytes == 8 || length > 0xffff:
		wire = binary.BigEndian.AppendUint64(append(wire, first, second|127), length)
	case f.LengthBytes == 2 || length > 125:
		wire = binary.BigEndian.AppendUint16(append(wire, first, second|126), uint16(length))
	default:
		wire = append(wire, first, second|byte(length))
	}
	if f.Unmasked {
		return append(wire, f.Payload...)
	}
	// Four different bytes expose a wrong offset, and neighbouring frames differ.
	key := binary.LittleEndian.AppendUint32(nil, 0x3d21fa37^uint32(byte(len(wire)))*0x01010101)
	wire = append(append(wire, key...), f.Payload...)
	mask(wire[len(wire)-len(f.Payload):], key)
	return wire
}

// mask goes by words where it can, since the race detector charges for each access.
func mask(p, key []byte) {
	word := uint64(binary.LittleEndian.Uint32(key)) * (1<<32 + 1)
	for ; len(p) >= 8; p = p[8:] {
		binary.LittleEndian.PutUint64(p, binary.LittleEndian.Uint64(p)^word)
	}
	for i := range p {
		p[i] ^= key[i%4]
	}
}

// readFrame refuses whatever a server must not send. It returns io.EOF only
// between frames.
func readFrame(r io.Reader, deflate bool) (f Frame, err error) {
	var head [2]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return f, err
	}
	f.Op, f.More = head[0]&0x0f, head[0]&0x80 == 0
	if deflate && (f.Op == OpText || f.Op == OpBinary) {
		f.Reserved = head[0] >> 4 & Compressed
	}
	length, shortest := uint64(head[1]&0x7f), uint64(0)
	switch length {
	case 126:
		var short uint16
		err = binary.Read(r, binary.BigEndian, &short)
		length, shortest = uint64(short), 126
	case 127:
		err, shortest = binary.Read(r, binary.BigEndian, &length), 1<<16
	}
	if err == nil {
		if head[0]>>4&7 != f.Reserved || head[1]&0x80 != 0 || f.Op&7 > 2 ||
			length < shortest || length > 1<<30 || f.Op >= OpClose && (f.More || length > 125) {
			return f, fmt.Errorf("the server sent an invalid frame: header % x, length %d", head, length)
		}
		f.Payload = make([]byte, length)
		_, err = io.ReadFull(r, f.Payload)
	}
	if err != nil {
		return f, fmt.Errorf("%w inside a frame: %s", io.ErrUnexpectedEOF, err.Error())
	}
	return f, nil
}
