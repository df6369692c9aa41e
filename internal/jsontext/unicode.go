package jsontext

import (
	"bytes"
	"regexp"
	"unicode/utf8"
)

// escapes matches every escape, so that none is looked at from its middle. Its
// group is half of a surrogate pair that stands alone.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f])|\\.`)

// DecodesExactly reports whether the strings in some valid JSON are all Unicode.
// Decoding turns a lone surrogate or a byte that is not UTF-8 into U+FFFD, and
// so two names into one.
func DecodesExactly(json []byte) bool {
	if bytes.IndexByte(json, '\\') >= 0 {
		for _, escape := range escapes.FindAllSubmatchIndex(json, -1) {
			if escape[2] >= 0 {
				return false
			}
		}
	}
	return utf8.Valid(json)
}
