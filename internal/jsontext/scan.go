package jsontext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// MaxDepth is how deeply a request may nest, itself included. Every member's
// parser has to cope with its data.
const MaxDepth = 128

var (
	errNotObject = errors.New("a request must be a JSON object")
	// ErrTooDeep refuses an object that nests deeper than MaxDepth.
	ErrTooDeep = fmt.Errorf("a request may nest at most %d deep", MaxDepth)
)

// ScanObject visits the members of a JSON object, each value as the bytes that
// were sent. It reports ErrTooDeep only after visiting them all.
func ScanObject(text []byte, visit func(key, value []byte)) (err error) {
	if !json.Valid(text) {
		return fmt.Errorf("the request is not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	// From here on the text is known to be well formed.
	if text = skipBlanks(text); text[0] != '{' {
		return errNotObject
	}
	for text = skipBlanks(text[1:]); text[0] != '}'; {
		key := text[:stringLength(text)]
		text = skipBlanks(skipBlanks(text[len(key):])[1:])
		length, depth := measureValue(text)
		if depth >= MaxDepth {
			err = ErrTooDeep
		}
		visit(Unquote(key), text[:length:length])
		if text = skipBlanks(text[length:]); text[0] == ',' {
			text = skipBlanks(text[1:])
		}
	}
	return err
}

func isBlank(b byte) bool { return b <= ' ' }

func skipBlanks(text []byte) []byte {
	for isBlank(text[0]) {
		text = text[1:]
	}
	return text
}

// stringLength includes both quotes.
func stringLength(text []byte) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// Depth returns how deeply a valid JSON value nests.
func Depth(value []byte) int {
	_, depth := measureValue(skipBlanks(value))
	return depth
}

// measureValue reads the valid value at the start of text.
func measureValue(text []byte) (length, deepest int) {
	for depth := 0; length < len(text); length++ {
		switch b := text[length]; {
		case b == '"':
			length += stringLength(text[length:]) - 1
		case b == '{' || b == '[':
			depth++
			deepest = max(deepest, depth)
		case depth == 0 && (b == ',' || b == '}' || b == ']' || isBlank(b)):
			return length, deepest
		case b == '}' || b == ']':
			depth--
		}
	}
	return length, deepest
}

// Unquote returns a JSON string's text, which may share its bytes.
func Unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it has been validated
	return []byte(text)
}
