package sse

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strconv"

	"github.com/roomcast/roomcast/internal/event"
)

// A POST's body is a batch: a line with the stream's key and the batch's number, and then frames.
// A frame is a letter for its kind, its size in decimal, a line feed, and that many bytes.
const (
	textFrame   = 't'
	binaryFrame = 'b'
	closeFrame  = 'c'
)

const (
	// usualBatch is how many bytes of frames a batch may have, unless --max-message allows a larger one.
	usualBatch = 64 << 10
	// batchOverhead is room for the first line and one frame's head.
	batchOverhead = 128
)

// key proves that a request comes from a stream's owner, who alone is told it.
// It is the id of the stream's node, and then random bytes.
type key [nodeSize + 16]byte

const nodeSize = 8

func (k key) String() string { return hex.EncodeToString(k[:]) }

type batch struct {
	key    key
	number uint64
	frames []byte
	body   []byte // all of it, as other nodes are sent it
}

var (
	errFirstLine = errors.New("the body must start with a stream's key, a space, the batch's number and a line feed")
	errFrame     = errors.New(`a frame must be "t", "b" or "c", its size, a line feed and that many bytes`)
	errTooLarge  = errors.New("a frame is too large")
)

// parseBatch borrows the body, and leaves its frames unchecked.
func parseBatch(body []byte) (b batch, err error) {
	line, frames, whole := bytes.Cut(body, []byte("\n"))
	keyText, number, _ := bytes.Cut(line, []byte(" "))
	if !whole || len(keyText) != hex.EncodedLen(len(b.key)) {
		return b, errFirstLine
	}
	_, keyErr := hex.Decode(b.key[:], keyText)
	if b.number, err = strconv.ParseUint(string(number), 10, 63); err != nil || keyErr != nil {
		return b, errFirstLine
	}
	b.frames, b.body = frames, body
	return b, nil
}

func maxBatch(maxFrame int) int { return max(maxFrame, usualBatch) + batchOverhead }

// checkBatch takes a POST's body, of which one byte more than [maxBatch] is enough. It cuts a batch off
// after the head of a first frame that is too large, so that its stream refuses that as a WebSocket would.
func checkBatch(body []byte, maxFrame int) (batch, error) {
	b, err := parseBatch(body)
	if err != nil {
		return b, event.AsBadRequest(err)
	}
	if _, _, rest, err := nextFrame(b.frames, maxFrame); errors.Is(err, errTooLarge) {
		b.body, b.frames = body[:len(body)-len(rest)], b.frames[:len(b.frames)-len(rest)]
	}
	if limit := maxBatch(maxFrame); len(b.body) > limit {
		return b, event.TooLarge.Errorf("a batch may have at most %d bytes", limit)
	}
	return b, nil
}

// nextFrame reads the first of some frames. With errTooLarge, rest is what follows the frame's head.
func nextFrame(frames []byte, maxSize int) (kind byte, payload, rest []byte, err error) {
	head, rest, whole := bytes.Cut(frames, []byte("\n"))
	if !whole || len(head) < 2 || head[0] != textFrame && head[0] != binaryFrame && head[0] != closeFrame {
		return 0, nil, nil, errFrame
	}
	switch size, err := strconv.ParseUint(string(head[1:]), 10, 31); {
	case err == nil && int(size) > maxSize:
		return 0, nil, rest, errTooLarge
	case err != nil || int(size) > len(rest):
		return 0, nil, nil, errFrame
	default:
		return head[0], rest[:size], rest[size:], nil
	}
}
