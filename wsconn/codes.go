package wsconn

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// Code is the status in a close frame. Applications may use 4000 to 4999.
type Code uint16

// The codes of RFC 6455, section 7.4.1.
const (
	Normal          Code = 1000
	GoingAway       Code = 1001
	ProtocolError   Code = 1002
	UnsupportedData Code = 1003
	// NoStatus stands for a close frame without a code.
	NoStatus Code = 1005
	// Abnormal stands for a connection that ended without a close frame.
	Abnormal        Code = 1006
	InvalidPayload  Code = 1007
	PolicyViolation Code = 1008
	MessageTooBig   Code = 1009
	InternalError   Code = 1011
)

// allowedOnWire follows section 7.4.2 and IANA's registry, which adds 1012 to 1014.
func (c Code) allowedOnWire() bool {
	return 1000 <= c && c <= 1003 || 1007 <= c && c <= 1014 || 3000 <= c && c <= 4999
}

// violation is a peer's fault, with the close that answers it.
type violation struct {
	code   Code
	reason string
}

var errInvalidUTF8 = &violation{InvalidPayload, "text is not valid UTF-8"}

// parseClose checks a close frame's payload (section 5.5.1).
func parseClose(payload []byte) (Code, *violation) {
	switch len(payload) {
	case 0:
		return NoStatus, nil
	case 1:
		return 0, &violation{ProtocolError, "close frame with half a code"}
	}
	code := Code(binary.BigEndian.Uint16(payload))
	if !code.allowedOnWire() {
		return 0, &violation{ProtocolError, "reserved close code"}
	}
	if !utf8.Valid(payload[2:]) {
		return 0, errInvalidUTF8
	}
	return code, nil
}

// closeFrame cuts reason to what a control frame holds, at a character's boundary.
func closeFrame(code Code, reason string) []byte {
	if !code.allowedOnWire() {
		return appendFrame(nil, ws.OpClose, nil)
	}
	const room = ws.MaxControlFramePayloadSize - 2
	reason = strings.ToValidUTF8(reason[:min(len(reason), room)], "")
	return appendFrame(nil, ws.OpClose, append(binary.BigEndian.AppendUint16(nil, uint16(code)), reason...))
}
