package certs

import (
	"bytes"
	"encoding/pem"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/roomcast/roomcast/internal/testkit"
)

var first, second = bytes.Repeat([]byte("first key "), 10), bytes.Repeat([]byte("second key "), 10)

func encode(content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: content}))
}

func TestPEMAsPeopleSaveIt(t *testing.T) {
	a, b := encode(first), encode(second)
	lineEnds := func(text, end string) string { return strings.ReplaceAll(text, "\n", end) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + b)
	testkit.Check(t, err)
	for name, text := range map[string]string{
		"CRLF":                       lineEnds(a+b, "\r\n"),
		"CR":                         lineEnds(a+b, "\r"),
		"UTF-16":                     utf16,
		"two files with a BOM":       "\ufeff" + a + "\ufeff" + b,
		"two files without line end": strings.TrimSpace(a) + strings.TrimSpace(b),
		"indented":                   a + "\t" + lineEnds(b, "\n\t"),
		"no-break spaces":            a + "\u00a0" + lineEnds(b, "\u00a0\n\u00a0"),
		"blank lines":                lineEnds(a+b, "\n\n"),
		"escaped":                    lineEnds(a+b, `\n`),
		"escaped CRLF":               lineEnds(a+b, `\r\n`),
		"escaped twice":              lineEnds(a+b, `\\n`),
		"quoted":                     `"` + lineEnds(a, `\n`) + `", '` + b + `'`,
		"echoed without quotes":      lineEnds(a+b, " "),
		"titles":                     "FRONT-END KEY\n" + a + "--- end of the old key ---\nsubject=CN = new\n" + b,
		"a header":                   a + strings.Replace(b, "\n", "\nkid: 2\n\n", 1),
		"a key in a comment":         a + "# " + lineEnds(strings.TrimSpace(a), "\n# ") + "\n" + b,
		"an escaped one in one":      a + "# " + lineEnds(a, `\n`) + "\n" + b,
	} {
		blocks, err := DecodePEM([]byte(text))
		if err != nil || len(blocks) != 2 || !bytes.Equal(blocks[0].Bytes, first) || !bytes.Equal(blocks[1].Bytes, second) {
			t.Errorf("%s: %d blocks, %v", name, len(blocks), err)
		}
	}
}

func TestNoPEMBlockIsLostInSilence(t *testing.T) {
	a, b := encode(first), encode(second)
	_, headless, _ := strings.Cut(b, "\n")
	for name, c := range map[string]struct{ block, cause string }{
		"no END":            {b[:80] + "\n", "lacks"},
		"no BEGIN":          {headless, "lacks"},
		"four dashes":       {strings.ReplaceAll(b, "-----", "----"), "lacks"},
		"a word processor":  {strings.ReplaceAll(b, "-----", "—–"), "lacks"},
		"lower case":        {strings.ToLower(b), "lacks"},
		"two types":         {strings.Replace(b, "PUBLIC", "PRIVATE", 1), "lacks"},
		"a lost character":  {b[:40] + b[41:], "base64"},
		"an ellipsis":       {b[:40] + "…" + b[41:], "base64"},
		"nothing in it":     {encode(nil), "base64"},
		"retired by a word": {"old " + b, "text before"},
	} {
		for _, text := range []string{a + c.block, a + c.block + a} {
			if _, err := DecodePEM([]byte(text)); err == nil || !strings.Contains(err.Error(), "block 2") || !strings.Contains(err.Error(), c.cause) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
