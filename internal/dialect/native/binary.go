package native

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/wsconn"
)

// A binary frame is a JSON object without "data" and "encoding", a line feed, and the data's bytes.

// These are for members that asked for binary frames. They share all other events' bytes with the rest.
var (
	binaryFrames = event.ForBinary(plainFrames, func(e *event.Event) []byte {
		return wsconn.AppendFrame(nil, wsconn.Binary, binaryPush(e))
	})
	compressedBinaryFrames = event.ForBinary(compressedFrames, func(e *event.Event) []byte {
		return wsconn.AppendCompressedFrame(nil, wsconn.Binary, binaryPush(e))
	})
)

func binaryPush(e *event.Event) []byte {
	return append(append(event.AppendHeader(make([]byte, 0, event.Size(e)), e), '\n'), e.Data...)
}

// AcceptsBinary makes a conn a wshooks.BinaryHandler.
func (c *conn) AcceptsBinary() bool { return c.session.Binary() }

// heldBinary goes before a binary frame that may have to wait for earlier requests,
// since the session keeps only its bytes. No text starts with it.
const heldBinary = "\xff"

// keepable returns a message in the form that [request.parseKept] takes.
func keepable(kind wsconn.Kind, payload []byte) []byte {
	if kind == wsconn.Binary {
		return slices.Concat([]byte(heldBinary), payload)
	}
	return payload
}

func (r *request) parseKept(kept []byte) {
	if payload, binary := bytes.CutPrefix(kept, []byte(heldBinary)); binary {
		r.parseBinary(payload)
	} else {
		r.parse(kept)
	}
}

func (r *request) parseMessage(kind wsconn.Kind, payload []byte) {
	if kind == wsconn.Binary {
		r.parseBinary(payload)
	} else {
		r.parse(payload)
	}
}

func (r *request) parseBinary(payload []byte) {
	header, body, found := bytes.Cut(payload, []byte("\n"))
	if !utf8.Valid(header) {
		r.refuse("a binary frame must start with a JSON object in UTF-8, and a line feed")
		header = nil
	} else if !found {
		r.refuse("a binary frame needs a line feed between its JSON object and its bytes")
	}
	r.parse(header) // also after a fault, for the id
	r.body = body
	if r.has(fieldData) || r.has(fieldEncoding) {
		r.refuse(`a binary frame has its bytes after the line feed, and no "data" or "encoding"`)
	}
	if op := r.text(fieldOp); op != "publish" && op != "edit" {
		r.refuse(`%.40q has no "data", so send it as a text frame`, op)
	}
}

// data returns a request's JSON data, or the bytes that it sent in either of their forms.
func (r *request) data() (data []byte, binary bool) {
	if r.body != nil {
		return r.body, true
	}
	data, binary, err := event.ReadData(r.fields[fieldData], r.text(fieldEncoding))
	r.check(err)
	return data, binary
}
