package wsconn

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/gobwas/httphead"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsflate"
	"github.com/klauspost/compress/flate"
)

// permessage-deflate (RFC 7692) is agreed without context takeover either way.
// So a message's frame is the same for every peer, and no connection keeps a
// compressor or a window.

const (
	// compressFrom is the smallest message worth compressing without a context.
	compressFrom = 256
	// inflatePerTurn is how much one connection inflates before the loop's others
	// get their turn. One read can hold a thousand times its size.
	inflatePerTurn = 1 << 20
	// keptBuffer is the largest buffer that goes back into a pool.
	keptBuffer = 2 << 20

	// flushMark ends every flushed stream, and is left off the wire (section 7.2.1).
	flushMark = "\x00\x00\xff\xff"
	// streamEnd restores the mark, and adds an empty final block.
	streamEnd = flushMark + "\x01" + flushMark

	agreement = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
)

// agreeToDeflate returns the answer to the first offer in a Sec-WebSocket-Extensions
// header that can be met, or nothing (section 7.1).
func agreeToDeflate(header []byte) string {
	offers, wellFormed := httphead.ParseOptions(header, nil)
	if !wellFormed {
		return ""
	}
	for _, offer := range offers {
		var wanted wsflate.Parameters
		switch {
		case !equalFold(offer.Name, wsflate.ExtensionName) || wanted.Parse(offer) != nil:
		case !wanted.ServerMaxWindowBits.Defined():
			return agreement
		case wanted.ServerMaxWindowBits == 15: // a smaller window would keep this peer from sharing frames with the others
			return agreement + "; server_max_window_bits=15"
		}
	}
	return ""
}

// The WebKit of Safari 15.0 to 15.3 offers compression, and breaks when told
// client_no_context_takeover. On iOS every browser runs on it.
var brokenWebKit = regexp.MustCompile(`Version/15\.[0-3][. ].*Safari/|CPU (iPhone )?OS 15_[0-3][_ ]`)

func mishandlesDeflate(userAgent []byte) bool {
	return brokenWebKit.Match(userAgent[:min(len(userAgent), 256)])
}

// Compresses reports whether the peer agreed to permessage-deflate.
func (c *Conn) Compresses() bool { return c.compresses }

type deflater struct {
	writer *flate.Writer
	output bytes.Buffer
}

var deflaters = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.DefaultCompression) // fails only for a bad level
	return &deflater{writer: writer}
}}

// AppendCompressedFrame is [AppendFrame] for connections whose Compresses is
// true, any number of which may share the result. A message of less than 256
// bytes, or one that does not shrink, stays plain. Any goroutine may call it.
func AppendCompressedFrame(dst []byte, kind Kind, payload []byte) []byte {
	if len(payload) < compressFrom {
		return AppendFrame(dst, kind, payload)
	}
	d := deflaters.Get().(*deflater)
	defer d.release()
	d.writer.Reset(&d.output)
	_, _ = d.writer.Write(payload) // a bytes.Buffer takes every write
	_ = d.writer.Flush()
	compressed := d.output.Bytes()[:d.output.Len()-len(flushMark)]
	if len(compressed) >= len(payload) {
		return AppendFrame(dst, kind, payload)
	}
	start := len(dst)
	dst = AppendFrame(dst, kind, compressed)
	dst[start] |= compressedRsv << 4
	return dst
}

func (d *deflater) release() {
	if d.output.Reset(); d.output.Cap() <= keptBuffer {
		deflaters.Put(d)
	}
}

// maxCompressed is what a message of size bytes may take on the wire. A poor
// compressor spends nine bits on a byte.
func maxCompressed(size int) int64 { return int64(min(size, 1<<60)) + int64(size/8) + 64 }

type inflater struct {
	reader io.Reader
	input  bytes.Buffer
	output []byte
}

var inflaters = sync.Pool{New: func() any {
	f := new(inflater)
	f.reader = flate.NewReader(&f.input)
	return f
}}

var errNotDeflate = &violation{InvalidPayload, "a compressed message does not inflate"}

// inflate returns u's message, which is borrowed until release. It stops as
// soon as that is longer than limit.
func (f *inflater) inflate(u unit, limit int) ([]byte, *violation) {
	f.input.Reset()
	f.input.Write(u.payload)
	f.input.WriteString(streamEnd)
	f.output = f.output[:0]
	// A block that is marked final may have others behind it (section 7.2.3.4).
	for f.input.Len() > len(streamEnd) {
		if bad := f.readStream(limit); bad != nil {
			return nil, bad
		}
	}
	if u.opcode == ws.OpText && !utf8.Valid(f.output) {
		return nil, errInvalidUTF8
	}
	return slices.Clip(f.output), nil
}

func (f *inflater) readStream(limit int) *violation {
	err := f.reader.(flate.Resetter).Reset(&f.input, nil)
	for err == nil {
		size := len(f.output)
		if size == cap(f.output) {
			f.output = slices.Grow(f.output, min(max(size, 4<<10), limit-size)+1)
		}
		var n int
		n, err = f.reader.Read(f.output[size:cap(f.output)])
		if f.output = f.output[:size+n]; len(f.output) > limit {
			return tooBig(limit)
		}
	}
	if !errors.Is(err, io.EOF) {
		return errNotDeflate
	}
	return nil
}

func (f *inflater) release() {
	if cap(f.output) <= keptBuffer && f.input.Cap() <= keptBuffer {
		inflaters.Put(f)
	}
}

// handleCompressed returns the size of the message.
func (c *Conn) handleCompressed(u unit) int {
	f := inflaters.Get().(*inflater)
	defer f.release()
	message, bad := f.inflate(u, c.settings.MaxMessage)
	if bad != nil {
		c.reject(bad)
	} else {
		c.handler.OnMessage(Kind(u.opcode), message)
	}
	return len(message)
}
