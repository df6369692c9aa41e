package wsconn

import (
	"bufio"
	"bytes"
	"errors"
	"net/textproto"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

var (
	blankLine   = regexp.MustCompile(`\n\r?\n`)
	upgradeLine = regexp.MustCompile(`^GET [^\x00- \x7f]+ HTTP/1\.[1-9]\r?\n`)
)

// FuzzHandshake requires that reads of any size find the same head, and that
// net/textproto agrees on what an accepted one says.
func FuzzHandshake(f *testing.F) {
	valid := testkit.UpgradeRequest("chat.test", "/ws?a=b", "Origin: https://chat.test", "Sec-WebSocket-Protocol: v0, v1")
	for i, seed := range []string{
		valid,
		valid + "\x81\x80\n\n\n\n",
		strings.ReplaceAll(valid, "\r\n", "\n"),
		strings.Replace(valid, "/ws", "http://chat.test/ws", 1),
		testkit.UpgradeRequest("a", "/ws", "Connection: keep-alive", "Host: b", " folded", "Origin:"),
		testkit.UpgradeRequest("a", "/ws", "Cookie: "+strings.Repeat("c", maxHead)),
		testkit.UpgradeRequest("a", "/ws", `Sec-WebSocket-Extensions: x;y="\"", permessage-deflate; server_max_window_bits="15"; client_max_window_bits`),
		"GET / HTTP/1.0\r\n\r\n",
		"hello\n\n",
		"\x16\x03\x01",
	} {
		f.Add([]byte(seed), uint8(i))
	}
	s := &settings{Options: Options{Path: "/ws", CheckOrigin: SameHost, Subprotocols: []string{"v1"}, Compression: true}}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		r, size, err := parseRequest(input, 0)
		var splitSize int
		var splitErr error
		for seen := 0; seen < len(input) && splitSize == 0 && splitErr == nil; seen += int(step) + 1 {
			_, splitSize, splitErr = parseRequest(input[:min(len(input), seen+int(step)+1)], seen)
		}
		if splitSize != size || !errors.Is(splitErr, err) {
			t.Fatalf("in one read: %d, %v; in several: %d, %v", size, err, splitSize, splitErr)
		}
		end := blankLine.FindIndex(input)
		switch {
		case err != nil:
			return
		case end == nil && size == 0 && len(input) < maxHead:
			return
		case end == nil || size != end[1] || size > maxHead:
			t.Fatalf("the head has %d bytes, but its blank line is at %v", size, end)
		}

		o := readOffer(r, s)
		if status, _ := o.validate(r, s); status != 0 {
			return
		}
		if response, err := o.respond(); err != nil || !bytes.HasPrefix(response, []byte("HTTP/1.1 101 ")) {
			t.Fatalf("an accepted offer got %q, %v", response, err)
		}
		line := upgradeLine.Find(input)
		if line == nil {
			t.Fatal("a bad request line was accepted")
		}
		// RFC 9110, section 5.5, lets a recipient keep the control characters that textproto refuses.
		if bytes.ContainsFunc(r.headers, func(c rune) bool { return c == 0x7f || c < ' ' && !strings.ContainsRune("\x00\t\r\n", c) }) {
			return
		}
		header, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(input[len(line):size]))).ReadMIMEHeader()
		testkit.Check(t, err)
		for name, values := range header {
			if got, want := r.Header(name), strings.Join(values, ", "); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		if len(header["Host"]) != 1 || len(header["Sec-Websocket-Key"]) != 1 || header.Get("Sec-WebSocket-Version") != "13" ||
			len(header["Origin"]) > 1 || header["Origin"] != nil && !SameHost(header.Get("Origin"), header.Get("Host")) {
			t.Errorf("accepted %q", header)
		}
	})
}

func TestTrickledHeadIsSearchedOnce(t *testing.T) {
	// A blank line among the bytes already seen shows whether they are searched again.
	head := []byte("GET / HTTP/1.1\r\n\r\nmore")
	if _, size, err := parseRequest(head, len(head)-1); size != 0 || err != nil {
		t.Errorf("got %d, %v, want neither", size, err)
	}
}
