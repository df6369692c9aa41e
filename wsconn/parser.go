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
	unit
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
	opcode     ws.OpCode
	compressed bool // payload is still to be inflated and checked
	payload    []byte
}

func (u unit) isPlainText() bool { return u.opcode == ws.OpText && !u.compressed }

// next takes bytes from p, which it unmasks in place, and stops after at most
// one frame. It takes none while p ends inside a header or a control frame.
func (ps *parser) next(p []byte, s *settings, compresses bool) (u unit, consumed int, bad *violation) {
	if ps.partial != nil && ps.partial.remaining > 0 {
		return ps.gather(p)
	}
	h, size, bad := parseHeader(p)
	if size == 0 {
		return u, 0, bad
	}
	// Only a message's first frame may have the bit. Any other is left for check to refuse.
	compressed := compresses && h.Rsv == compressedRsv && (h.OpCode == ws.OpText || h.OpCode == ws.OpBinary)
	if compressed {
		h.Rsv = 0
	}
	if bad = ps.check(h, s, compressed); bad != nil {
		return u, 0, bad
	}
	body, length := p[size:], int(h.Length)
	switch whole := len(body) >= length; {
	case h.OpCode.IsControl() && !whole:
		return u, 0, nil
	case h.OpCode != ws.OpContinuation && h.Fin && whole:
		body = body[:length:length]
		ws.Cipher(body, h.Mask, 0)
		if u = (unit{h.OpCode, compressed, body}); u.isPlainText() && !utf8.Valid(body) {
			return unit{}, 0, errInvalidUTF8
		}
		return u, size + length, nil
	case ps.partial == nil:
		ps.partial = &partial{unit: unit{opcode: h.OpCode, compressed: compressed}}
	}
	m := ps.partial
	m.final, m.mask, m.read, m.remaining = h.Fin, h.Mask, 0, length
	u, consumed, bad = ps.gather(body)
	return u, size + consumed, bad
}

var errTextOnly = &violation{UnsupportedData, "only text messages are accepted"}

// check validates a frame's header, before any of its payload is kept.
func (ps *parser) check(h ws.Header, s *settings, compressed bool) *violation {
	state, kept := ws.StateServerSide, 0
	if ps.partial != nil {
		state, kept, compressed = state.Set(ws.StateFragmented), len(ps.partial.payload), ps.partial.compressed
	}
	if err := ws.CheckHeader(h, state); err != nil {
		return &violation{ProtocolError, err.Error()}
	}
	if h.OpCode == ws.OpBinary && s.TextOnly {
		return errTextOnly
	}
	limit := int64(s.MaxMessage)
	if compressed {
		limit = maxCompressed(s.MaxMessage)
	}
	if h.OpCode.IsData() && h.Length > limit-int64(kept) {
		return tooBig(s.MaxMessage)
	}
	return nil
}

func tooBig(limit int) *violation {
	return &violation{MessageTooBig, fmt.Sprintf("a message may have at most %d bytes", limit)}
}

// retained returns the memory that an unfinished message holds.
func (ps *parser) retained() int {
	if ps.partial == nil {
		return 0
	}
	return cap(ps.partial.payload)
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
	if m.isPlainText() {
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
		u, ps.partial = m.unit, nil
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
