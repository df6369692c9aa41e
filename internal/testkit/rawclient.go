package testkit

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// The key and its answer from RFC 6455, section 1.3.
const (
	SampleKey    = "dGhlIHNhbXBsZSBub25jZQ=="
	SampleAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
)

// UpgradeRequest returns a valid handshake, with more header lines at its end.
func UpgradeRequest(host, target string, headers ...string) string {
	return strings.Join(append([]string{
		"GET " + target + " HTTP/1.1",
		"Host: " + host,
		"Upgrade: websocket",
		"Connection: Upgrade",
		"Sec-WebSocket-Key: " + SampleKey,
		"Sec-WebSocket-Version: 13",
	}, headers...), "\r\n") + "\r\n\r\n"
}

// RawClient is a WebSocket client that sends whatever it is told to and answers
// nothing by itself. Methods that return no error fail the test, and so belong
// on its goroutine. None waits longer than Patience.
type RawClient struct {
	// Conn may be written to from any goroutine. Reading it would miss buffered
	// bytes. It lies below TLS.
	Conn    *net.TCPConn
	t       testing.TB
	input   *bufio.Reader
	output  io.Writer
	deflate bool // the server agreed to an extension
}

// DialTCP connects and sends nothing. The connection ends with the test.
func DialTCP(t testing.TB, address string) *RawClient {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, Patience)
	Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &RawClient{Conn: conn.(*net.TCPConn), t: t, input: bufio.NewReader(conn), output: conn}
}

// DialTLS is DialTCP followed by a TLS handshake.
func DialTLS(t testing.TB, address string, config *tls.Config) *RawClient {
	t.Helper()
	c := DialTCP(t, address)
	secure := tls.Client(c.Conn, config)
	Check(t, c.Conn.SetDeadline(time.Now().Add(Patience)))
	Check(t, secure.Handshake())
	c.input, c.output = bufio.NewReader(secure), secure
	return c
}

// DialWebSocket connects and completes the handshake of [UpgradeRequest].
func DialWebSocket(t testing.TB, address, target string, headers ...string) *RawClient {
	t.Helper()
	c := DialTCP(t, address)
	c.Write([]byte(UpgradeRequest(address, target, headers...)))
	c.ExpectUpgrade()
	return c
}

// Write sends bytes as they are.
func (c *RawClient) Write(p []byte) {
	c.t.Helper()
	Check(c.t, c.Conn.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := c.output.Write(p)
	Check(c.t, err)
}

// Send sends the frames in one write.
func (c *RawClient) Send(frames ...Frame) {
	c.t.Helper()
	c.Write(Encode(frames...))
}

func (c *RawClient) reader() *bufio.Reader {
	_ = c.Conn.SetReadDeadline(time.Now().Add(Patience)) // if this fails, so does the read
	return c.input
}

// Response reads an HTTP response and its body. Frames behind it are kept.
func (c *RawClient) Response() (status int, header http.Header, body string) {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader(), nil)
	Check(c.t, err)
	content, err := io.ReadAll(response.Body)
	Check(c.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, response.Header, string(content)
}

// ExpectUpgrade reads the response that accepts [SampleKey], and returns its headers.
func (c *RawClient) ExpectUpgrade() http.Header {
	c.t.Helper()
	status, header, body := c.Response()
	if status != http.StatusSwitchingProtocols || header.Get("Sec-WebSocket-Accept") != SampleAccept ||
		!strings.EqualFold(header.Get("Upgrade"), "websocket") || !strings.EqualFold(header.Get("Connection"), "upgrade") {
		c.t.Fatalf("got %d %v %q, want an upgrade", status, header, body)
	}
	c.deflate = header.Get("Sec-WebSocket-Extensions") != ""
	return header
}

// Next returns the next frame, or io.EOF if the server has closed in order. A
// frame that no server may send is an error.
func (c *RawClient) Next() (Frame, error) { return readFrame(c.reader(), c.deflate) }

// Read returns the next frame.
func (c *RawClient) Read() Frame {
	c.t.Helper()
	f, err := c.Next()
	Check(c.t, err)
	return f
}

// Expect reads exactly these frames.
func (c *RawClient) Expect(frames ...Frame) {
	c.t.Helper()
	for i, want := range frames {
		if got := c.Read(); got.Op != want.Op || got.More != want.More || got.Reserved != want.Reserved || !bytes.Equal(got.Payload, want.Payload) {
			c.t.Fatalf("frame %d is %v, want %v", i, got, want)
		}
	}
}

// ExpectClose requires that the next frame closes with code, 1005 standing for
// none, and that the server then closes TCP first. It hangs up in turn, and
// returns the reason.
func (c *RawClient) ExpectClose(code int) (reason string) {
	c.t.Helper()
	return c.finish(c.Read(), code)
}

// SkipToClose is ExpectClose after any other frames, which it returns.
func (c *RawClient) SkipToClose(code int) (skipped []Frame, reason string) {
	c.t.Helper()
	f := c.Read()
	for ; f.Op != OpClose; f = c.Read() {
		skipped = append(skipped, f)
	}
	return skipped, c.finish(f, code)
}

func (c *RawClient) finish(f Frame, code int) (reason string) {
	c.t.Helper()
	const noStatus = 1005
	matches := len(f.Payload) == 0
	if code != noStatus {
		matches = len(f.Payload) >= 2 && int(binary.BigEndian.Uint16(f.Payload)) == code && utf8.Valid(f.Payload[2:])
	}
	if f.Op != OpClose || !matches {
		c.t.Fatalf("got %v, want a close with %d", f, code)
	}
	c.ExpectEOF()
	return string(f.Payload[min(2, len(f.Payload)):])
}

// ExpectEOF requires that the server closes TCP, without another byte or a
// reset. It hangs up in turn.
func (c *RawClient) ExpectEOF() {
	c.t.Helper()
	if b, err := c.reader().ReadByte(); err == nil {
		c.t.Fatalf("got the byte %#x, want the end of the stream", b)
	} else if !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %v, want the end of the stream", err)
	}
	Check(c.t, c.Conn.Close())
}
