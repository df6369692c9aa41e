package wsconn

import (
	"bytes"
	"errors"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/gobwas/httphead"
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
		if equalFold(key, name) {
			values = append(values, string(value))
		}
	}
	return strings.Join(values, ", ")
}

// SameHost reports whether origin names the host that the request was sent to.
// Either may write out the default port of origin's scheme.
func SameHost(origin, host string) bool {
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" {
		return false
	}
	port := defaultPorts[parsed.Scheme]
	return strings.EqualFold(strings.TrimSuffix(parsed.Host, port), strings.TrimSuffix(host, port))
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

var (
	errNotHTTP     = errors.New("this is not an HTTP request")
	errHeadTooLong = errors.New("the request's headers are longer than 16 KiB")
)

// parseRequest reads a request up to its blank line. Its size is zero while p
// holds only a part of it. Lines may end in a bare LF (RFC 9112, section 2.2).
//
// seen is the length of p at the previous call. Without it, a head that trickles
// in would cost time quadratic in its size.
func parseRequest(p []byte, seen int) (r Request, size int, err error) {
	p = p[:min(len(p), maxHead)]
	// Refusing at once spares a TLS client on a plain port the wait for the deadline.
	if len(p) > 0 && !isToken(p[:1]) {
		return r, 0, errNotHTTP
	}
	first, size := bytes.IndexByte(p, '\n')+1, headSize(p, seen)
	switch {
	case (first > seen || size > 0) && !r.parseLine(p[:first]):
		return r, 0, errNotHTTP
	case size > 0:
		r.headers = withoutLineEnd(p[first:size])
	case len(p) == maxHead:
		return r, 0, errHeadTooLong
	}
	return r, size, nil
}

// headSize returns where p's first blank line ends, which is not within its
// first seen bytes, or zero.
func headSize(p []byte, seen int) int {
	for i := seen; ; i++ {
		n := bytes.IndexByte(p[i:], '\n')
		if n < 0 {
			return 0
		}
		if i += n; bytes.HasSuffix(p[:i], []byte("\n\r")) || bytes.HasSuffix(p[:i], []byte("\n")) {
			return i + 1
		}
	}
}

// parseLine reads the request line (RFC 9112, section 3).
func (r *Request) parseLine(line []byte) (valid bool) {
	r.method, line, _ = bytes.Cut(withoutLineEnd(line), []byte(" "))
	r.target, r.version, _ = bytes.Cut(line, []byte(" "))
	isDigit := func(b byte) bool { return '0' <= b && b <= '9' }
	v, isHTTP := bytes.CutPrefix(r.version, []byte("HTTP/"))
	return isHTTP && len(v) == 3 && isDigit(v[0]) && v[1] == '.' && isDigit(v[2]) && isToken(r.method) &&
		len(r.target) > 0 && !slices.ContainsFunc(r.target, func(b byte) bool { return b < ' ' || b == 0x7f })
}

// fields yields each header. A line without a colon has a nil name.
func (r Request) fields() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(r.headers) {
			name, value, found := bytes.Cut(withoutLineEnd(line), []byte(":"))
			if !found {
				name = nil
			}
			if !yield(name, trimBlanks(value)) {
				return
			}
		}
	}
}

func (r Request) wellFormed() bool {
	for name, value := range r.fields() {
		if !isField(name, value) {
			return false
		}
	}
	return true
}

// isField follows RFC 9110, section 5.
func isField(name, value []byte) bool {
	return isToken(name) && bytes.IndexByte(value, '\r') < 0 && bytes.IndexByte(value, 0) < 0
}

// path allows for a target that is an absolute URI (RFC 6455, section 4.2.1).
func (r Request) path() []byte {
	path, _, _ := bytes.Cut(r.target, []byte("?"))
	if scheme, rest, found := bytes.Cut(path, []byte("://")); found && (equalFold(scheme, "http") || equalFold(scheme, "https")) {
		if slash := bytes.IndexByte(rest, '/'); slash >= 0 {
			return rest[slash:]
		}
		return []byte("/")
	}
	return path
}

func withoutLineEnd(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

// trimBlanks trims HTTP's white space, which is narrower than Unicode's.
func trimBlanks(text []byte) []byte { return bytes.Trim(text, " \t") }

// isToken follows RFC 9110, section 5.6.2.
func isToken(text []byte) bool {
	return len(text) > 0 && !slices.ContainsFunc(text, func(b byte) bool { return !httphead.OctetTypes[b].IsToken() })
}

// equalFold compares ignoring case. Equal lengths keep out the Kelvin sign and the
// long s, which Unicode folds to ASCII letters.
func equalFold(text []byte, ascii string) bool {
	return len(text) == len(ascii) && bytes.EqualFold(text, []byte(ascii))
}

// hasToken reports whether a comma-separated list holds token, in any case.
func hasToken(list []byte, token string) bool {
	for item := range bytes.SplitSeq(list, []byte(",")) {
		if equalFold(trimBlanks(item), token) {
			return true
		}
	}
	return false
}
