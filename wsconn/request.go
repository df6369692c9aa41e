package wsconn

import (
	"bytes"
	"errors"
	"iter"
	"net/url"
	"strings"
)

// maxHead bounds a request's line and headers, with room for 8 KB of cookies.
const maxHead = 16 << 10

// Request is the HTTP request that opened a connection. It is borrowed until
// [Options.Open] returns; the strings that its methods return are copies.
type Request struct {
	method, target, version []byte
	headers                 []byte
}

// Target returns the path and query, as the client sent them.
func (r Request) Target() string { return string(r.target) }

// Header returns a header's value. Repeated ones are joined by commas.
func (r Request) Header(name string) string {
	var values []string
	for key, value := range r.fields() {
		if is(key, name) {
			values = append(values, string(value))
		}
	}
	return strings.Join(values, ", ")
}

// SameHost reports whether origin names the host that the request was sent to.
func SameHost(origin, host string) bool {
	parsed, err := url.Parse(origin)
	return err == nil && parsed.Host != "" && strings.EqualFold(parsed.Host, host)
}

var (
	errNotHTTP     = errors.New("this is not an HTTP request")
	errHeadTooLong = errors.New("the request's headers are longer than 16 KiB")
)

// parseRequest reads a request up to its blank line. Its size is zero while p
// holds only a part of it. Lines may end in a bare LF (RFC 9112, section 2.2).
func parseRequest(p []byte) (r Request, size int, err error) {
	// Refusing at once spares a TLS client on a plain port the wait for the deadline.
	if len(p) > 0 && (p[0] < 'A' || p[0] > 'z') {
		return r, 0, errNotHTTP
	}
	var first []byte
	for line := range bytes.Lines(p[:min(len(p), maxHead)]) {
		size += len(line)
		if first == nil {
			first = line
		} else if string(line) == "\r\n" || string(line) == "\n" {
			r.headers = p[len(first) : size-len(line)]
			r.method, first, _ = bytes.Cut(bytes.TrimSpace(first), []byte(" "))
			r.target, r.version, _ = bytes.Cut(first, []byte(" "))
			if !bytes.HasPrefix(r.version, []byte("HTTP/")) {
				return r, 0, errNotHTTP
			}
			return r, size, nil
		}
	}
	if len(p) >= maxHead {
		return r, 0, errHeadTooLong
	}
	return r, 0, nil
}

// fields yields each header. A line without a colon has a nil name.
func (r Request) fields() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(r.headers) {
			name, value, found := bytes.Cut(line, []byte(":"))
			if !found {
				name = nil
			}
			if !yield(name, bytes.TrimSpace(value)) {
				return
			}
		}
	}
}

func (r Request) path() []byte {
	path, _, _ := bytes.Cut(r.target, []byte("?"))
	return path
}

// is compares ignoring case. Equal lengths keep out the Kelvin sign and the
// long s, which Unicode folds to ASCII letters.
func is(text []byte, ascii string) bool {
	return len(text) == len(ascii) && bytes.EqualFold(text, []byte(ascii))
}

// listed reports whether a comma-separated list holds token, in any case.
func listed(list []byte, token string) bool {
	for item := range bytes.SplitSeq(list, []byte(",")) {
		if is(bytes.TrimSpace(item), token) {
			return true
		}
	}
	return false
}
