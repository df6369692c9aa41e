package main

import (
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// validText has both ends of every row of the grammar in RFC 3629, section 4,
// and then the byte order mark, the replacement character and noncharacters.
var validText = []string{
	"\x00", "\x7f", "\u0080", "\u07ff", "\u0800", "\u0fff", "\u1000", "\ucfff", "\ud000", "\ud7ff", "\ue000", "\uffff",
	"\U00010000", "\U0003ffff", "\U00040000", "\U000fffff", "\U00100000", "\U0010ffff",
	"\ufeff", "\ufffd", "\ufffe", "\ufdd0", "\U0001fffe", "aé€😀z",
}

// invalidText is cut after the first byte that no valid text could have.
var invalidText = []struct{ fatal, rest string }{
	// Continuation bytes without a start.
	{"\x80", ""}, {"\xbf", ""}, {"\x80", "\xbf\x80\xbf"}, {"é\x80", ""}, {"€\x80", ""}, {"😀\x80", ""},
	// Overlong forms.
	{"\xc0", "\x80"}, {"\xc0", "\xaf"}, {"\xc1", "\xbf"}, {"\xe0\x80", "\x80"}, {"\xe0\x9f", "\xbf"},
	{"\xf0\x80", "\x80\x80"}, {"\xf0\x8f", "\xbf\xbf"},
	// Surrogates, single and paired.
	{"\xed\xa0", "\x80"}, {"\xed\xaf", "\xbf"}, {"\xed\xb0", "\x80"}, {"\xed\xbf", "\xbf"}, {"\xed\xa0", "\xbd\xed\xb8\x80"},
	// Past U+10FFFF, and bytes that never occur.
	{"\xf4\x90", "\x80\x80"}, {"\xf5", "\x80\x80\x80"}, {"\xf7", "\xbf\xbf\xbf"},
	{"\xf8", "\x88\x80\x80\x80"}, {"\xfc", "\x84\x80\x80\x80\x80"}, {"\xfe", ""}, {"\xff", ""},
	// Characters that are interrupted.
	{"\xc2 ", ""}, {"\xe2 ", ""}, {"\xe2\x82 ", ""}, {"\xf0 ", ""}, {"\xf0\x9f ", ""}, {"\xf0\x9f\x98 ", ""},
	{"\xc2\xc2", "\x80"}, {"\xe2\x82\xe2", "\x82\xac"}, {"\xf0\x9f\x98\xf0", "\x9f\x98\x80"},
}

// cutText is invalid only because the message ends.
var cutText = []string{"\xc2", "\xdf", "\xe0", "\xe0\xa0", "\xed\x9f", "\xef\xbf", "\xf0", "\xf0\x90", "\xf0\x90\x80", "\xf4\x8f\xbf"}

// eachSplit sends text as a whole message, cut at every byte: once into two
// frames and once into two reads. After each it calls check.
func eachSplit(t *testing.T, p *process, text string, check func(*testkit.RawClient)) {
	t.Helper()
	wire := testkit.Encode(testkit.Text(text))
	for cut := range len(text) + 1 {
		c := p.dial(t)
		c.Send(fragment(testkit.OpText, text[:cut]), last(text[cut:]))
		check(c)

		// The pong shows that the server has read the packet with the first part.
		c = p.dial(t)
		at := len(wire) - len(text) + cut
		c.Write(append(testkit.Encode(ping("")), wire[:at]...))
		c.Expect(pong(""))
		c.Write(wire[at:])
		check(c)
	}
}

func TestUTF8(t *testing.T) {
	p := start(t, poller.Reactors)
	refused := func(c *testkit.RawClient) { c.ExpectClose(1007) }
	for _, text := range validText {
		t.Run(fmt.Sprintf("valid %x", text), func(t *testing.T) {
			eachSplit(t, p, text, func(c *testkit.RawClient) { c.Expect(testkit.Text(text)) })
		})
	}
	for _, text := range cutText {
		t.Run(fmt.Sprintf("cut %x", text), func(t *testing.T) { eachSplit(t, p, "κ"+text, refused) })
	}
	for _, text := range invalidText {
		t.Run(fmt.Sprintf("invalid %x %x", text.fatal, text.rest), func(t *testing.T) {
			eachSplit(t, p, "κ"+text.fatal+text.rest+"z", refused)

			// Neither the message nor the frame ever ends, so only failing fast passes.
			c := p.dial(t)
			c.Send(fragment(testkit.OpText, "κ"))
			for i := range len(text.fatal) {
				c.Send(ping(""), more(text.fatal[i:i+1]))
				c.Expect(pong(""))
			}
			refused(c)
			c = p.dial(t)
			c.Send(frame{Op: testkit.OpText, Announce: 100, Payload: []byte("κ" + text.fatal)})
			refused(c)

			c = p.dial(t)
			binary := frame{Op: testkit.OpBinary, Payload: []byte(text.fatal + text.rest)}
			c.Send(binary)
			c.Expect(binary)
		})
	}
}

func TestEveryCharacterIsEchoed(t *testing.T) {
	var text []byte
	for r := range rune(utf8.MaxRune + 1) {
		if utf8.ValidRune(r) {
			text = utf8.AppendRune(text, r)
		}
	}
	c := start(t, poller.Reactors).dial(t)
	c.Send(testkit.Text(string(text)))
	c.Expect(testkit.Text(string(text)))
}
