package wsconn

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// parser turns a client's bytes into messages and control frames, whichever
// way they are split. It does no I/O.
type parser struct {
	partial *partial // nil between messages
}

// partial is a message that did not arrive as one frame in one read. It grows
// with the bytes received, never with a length that the peer merely announced.
type partial struct {
	opcode  ws.OpCode
	payload []byte
	checked int // payload before it is valid UTF-8

	// The frame being read.
	final     bool
	mask      [4]byte
	read      int
	remaining int
}

// unit is a whole message or a control frame. Its opcode is OpContinuation
// when there is neither yet.
type unit struct {
	opcode  ws.OpCode
	payload []byte
}

// next takes bytes from p, which it unmasks in place, and stops after at most
// one frame. It takes none while p ends inside a header or a control frame.
func (ps *parser) next(p []byte, s *settings) (u unit, consumed int, bad *violation) {
	if ps.partial != nil && ps.partial.remaining > 0 {
		return ps.gather(p)
	}
	h, size, bad := parseHeader(p)
	if size == 0 {
		return u, 0, bad
	}
	if bad = ps.check(h, s); bad != nil {
		return u, 0, bad
	}
	body, length := p[size:], int(h.Length)
	switch whole := len(body) >= length; {
	case h.OpCode.IsControl() && !whole:
		return u, 0, nil
	case h.OpCode != ws.OpContinuation && h.Fin && whole:
		body = body[:length:length]
		ws.Cipher(body, h.Mask, 0)
		if h.OpCode == ws.OpText && !utf8.Valid(body) {
			return u, 0, errInvalidUTF8
		}
		return unit{h.OpCode, body}, size + length, nil
	case ps.partial == nil:
		ps.partial = &partial{opcode: h.OpCode}
	}
	m := ps.partial
	m.final, m.mask, m.read, m.remaining = h.Fin, h.Mask, 0, length
	u, consumed, bad = ps.gather(body)
	return u, size + consumed, bad
}

// check judges a frame by its header, before any of its payload is kept.
func (ps *parser) check(h ws.Header, s *settings) *violation {
	state, kept := ws.StateServerSide, 0
	if ps.partial != nil {
		state, kept = state.Set(ws.StateFragmented), len(ps.partial.payload)
	}
	if err := ws.CheckHeader(h, state); err != nil {
		return &violation{ProtocolError, err.Error()}
	}
	if h.OpCode == ws.OpBinary && s.TextOnly {
		return &violation{UnsupportedData, "only text messages are accepted"}
	}
	if h.OpCode.IsData() && h.Length > int64(s.MaxMessage-kept) {
		return &violation{MessageTooBig, fmt.Sprintf("a message may have at most %d bytes", s.MaxMessage)}
	}
	return nil
}

// gather adds the current frame's share of p to the partial message.
func (ps *parser) gather(p []byte) (u unit, consumed int, bad *violation) {
	m := ps.partial
	p = p[:min(len(p), m.remaining)]
	ws.Cipher(p, m.mask, m.read)
	if len(p) > cap(m.payload)-len(m.payload) {
		// Doubling, since append's small steps would copy a long frame five times over.
		m.payload = slices.Grow(m.payload, max(len(p), min(len(m.payload), m.remaining)))
	}
	m.payload = append(m.payload, p...)
	m.read, m.remaining = m.read+len(p), m.remaining-len(p)
	complete := m.final && m.remaining == 0
	if m.opcode == ws.OpText {
		fresh := m.payload[m.checked:]
		if !complete {
			fresh = withoutUnfinishedRune(fresh)
		}
		if !utf8.Valid(fresh) {
			return u, 0, errInvalidUTF8
		}
		m.checked += len(fresh)
	}
	if complete {
		u, ps.partial = unit{m.opcode, m.payload}, nil
	}
	return u, len(p), nil
}

// withoutUnfinishedRune leaves off a tail that more bytes could still make
// valid. One that cannot become valid stays, so that it fails at once.
func withoutUnfinishedRune(p []byte) []byte {
	for start := len(p) - 1; start >= 0 && start > len(p)-utf8.UTFMax; start-- {
		if utf8.RuneStart(p[start]) && !utf8.FullRune(p[start:]) {
			return p[:start]
		}
	}
	return p
}
