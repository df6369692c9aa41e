package wsconn

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/internal/pollerhooks"
)

// offer is what a request says about upgrading. gobwas/ws alone would accept repeated and
// undecodable keys, refuse token lists that span lines, and never look at the origin. So it is
// only given requests that have been checked here.
type offer struct {
	upgrade, connection        bool
	host, key, version, origin []byte
	protocol, extension        string // those agreed to
	malformed                  string // why, if it is
}

func readOffer(r Request, s *settings) (o offer) {
	var userAgent []byte
	once := func(field *[]byte, name, value []byte) {
		if *field != nil {
			o.malformed = fmt.Sprintf("the %s header is repeated", name)
		}
		if *field = value; value == nil {
			*field = []byte{}
		}
	}
	for name, value := range r.fields() {
		switch {
		case !isField(name, value):
			o.malformed = "a header line is malformed"
		case equalFold(name, "Upgrade"):
			o.upgrade = o.upgrade || hasToken(value, "websocket")
		case equalFold(name, "Connection"):
			o.connection = o.connection || hasToken(value, "upgrade")
		case equalFold(name, "Host"):
			once(&o.host, name, value)
		case equalFold(name, "Origin"):
			once(&o.origin, name, value)
		case equalFold(name, "Sec-WebSocket-Key"):
			once(&o.key, name, value)
		case equalFold(name, "Sec-WebSocket-Version"):
			once(&o.version, name, value)
		case equalFold(name, "Sec-WebSocket-Protocol") && o.protocol == "":
			o.protocol = firstSupported(value, s.Subprotocols)
		case equalFold(name, "Sec-WebSocket-Extensions") && s.Compression && o.extension == "":
			o.extension = agreeToDeflate(value)
		case equalFold(name, "User-Agent"):
			userAgent = value
		case equalFold(name, "Transfer-Encoding"), equalFold(name, "Content-Length") && string(value) != "0":
			o.malformed = "an upgrade request cannot have a body"
		}
	}
	if o.extension != "" && mishandlesDeflate(userAgent) {
		o.extension = ""
	}
	return o
}

func firstSupported(offered []byte, supported []string) string {
	for item := range bytes.SplitSeq(offered, []byte(",")) {
		name := trimBlanks(item)
		if i := slices.IndexFunc(supported, func(s string) bool { return s == string(name) }); i >= 0 {
			return supported[i]
		}
	}
	return ""
}

// validate applies RFC 6455, section 4.2.1. A status of zero accepts the request.
func (o *offer) validate(r Request, s *settings) (status int, cause string) {
	var nonce [18]byte
	switch {
	case s.Path != "" && string(r.path()) != s.Path:
		return http.StatusNotFound, "WebSocket connections go to " + s.Path
	case !o.upgrade:
		return http.StatusUpgradeRequired, "this address takes WebSocket connections only"
	case string(r.method) != http.MethodGet:
		return http.StatusMethodNotAllowed, "an upgrade request must be a GET"
	case !bytes.HasPrefix(r.version, []byte("HTTP/1.")) || string(r.version) == "HTTP/1.0":
		return http.StatusHTTPVersionNotSupported, "an upgrade request must use HTTP/1.1"
	case o.malformed != "":
		return http.StatusBadRequest, o.malformed
	case !o.connection:
		return http.StatusBadRequest, "the Connection header does not list Upgrade"
	case len(o.host) == 0:
		return http.StatusBadRequest, "the Host header is missing"
	case len(o.version) == 0:
		return http.StatusBadRequest, "the Sec-WebSocket-Version header is missing"
	case string(o.version) != "13":
		return http.StatusUpgradeRequired, "Sec-WebSocket-Version must be 13"
	case len(o.key) != 24 || decodedSize(nonce[:], o.key) != 16:
		return http.StatusBadRequest, "Sec-WebSocket-Key is not 16 bytes in base64"
	case o.origin != nil && !s.CheckOrigin(string(o.origin), string(o.host)):
		return http.StatusForbidden, "this origin is not allowed"
	}
	return 0, ""
}

func decodedSize(dst, encoded []byte) int {
	size, err := base64.StdEncoding.Decode(dst, encoded)
	if err != nil {
		return 0
	}
	return size
}

// exchange is the in-memory connection on which gobwas/ws upgrades, so that it
// can never wait.
type exchange struct {
	request, response bytes.Buffer
}

func (e *exchange) Read(p []byte) (int, error)  { return e.request.Read(p) }
func (e *exchange) Write(p []byte) (int, error) { return e.response.Write(p) }

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// respond returns the HTTP response to an offer that validate accepted.
func (o *offer) respond() ([]byte, error) {
	e := exchanges.Get().(*exchange)
	defer exchanges.Put(e)
	e.request.Reset()
	e.response.Reset()
	e.request.WriteString("GET / HTTP/1.1\r\nHost: -\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ")
	e.request.Write(o.key)
	e.request.WriteString("\r\n\r\n")
	var agreed string
	if o.protocol != "" {
		agreed = "Sec-WebSocket-Protocol: " + o.protocol + "\r\n"
	}
	if o.extension != "" {
		agreed += "Sec-WebSocket-Extensions: " + o.extension + "\r\n"
	}
	upgrader := ws.Upgrader{Header: ws.HandshakeHeaderString(agreed)}
	_, err := upgrader.Upgrade(e)
	return bytes.Clone(e.response.Bytes()), err
}

func refusal(status int, cause string) []byte {
	var advice string
	switch status {
	case http.StatusUpgradeRequired:
		advice = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
	case http.StatusMethodNotAllowed:
		advice = "Allow: GET\r\n"
	case http.StatusServiceUnavailable:
		advice = "Retry-After: 1\r\n"
	}
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%sConnection: close\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\n\r\n%s\n",
		status, http.StatusText(status), advice, len(cause)+1, cause)
}

// handshake consumes the request once all of it is in p.
func (c *Conn) handshake(p []byte) (consumed int) {
	if c.settings.TLS != nil && !c.secured {
		c.startTLS(p)
		return 0
	}
	r, size, err := parseRequest(p, int(c.headSeen))
	switch {
	case errors.Is(err, errHeadTooLong):
		c.refuse(http.StatusRequestHeaderFieldsTooLarge, err.Error())
	case err != nil:
		c.refuse(http.StatusBadRequest, err.Error())
	}
	if size == 0 {
		c.headSeen = uint16(min(len(p), maxHead))
		return 0
	}
	if other := c.passOn(r); other != nil {
		c.state = closed
		pollerhooks.SetHandler(c.transport, other)
		return size + other.OnData(p[size:])
	}
	s := c.settings.settingsFor(r)
	c.settings = s
	o := readOffer(r, s)
	if status, cause := o.validate(r, s); status != 0 {
		if s.Fallback != nil && (status == http.StatusNotFound || !o.upgrade) {
			c.state = closed
			c.transport.Detach(s.Fallback)
		} else {
			c.refuse(status, cause)
		}
		return 0
	}
	if err := s.admit(); err != nil {
		c.refuse(http.StatusServiceUnavailable, err.Error())
		return 0
	}
	response, err := o.respond()
	if err != nil {
		c.refuse(http.StatusInternalServerError, err.Error())
		return 0
	}
	c.transport.Send(response)
	c.state, c.sentAt, c.compresses = open, c.now(), o.extension != ""
	c.armTimer()
	c.handler = s.Open(c, r)
	return size
}

// startTLS is called only when the first bytes arrive, so that a silent peer costs no TLS
// state, and one that speaks plain HTTP gets an answer that it can read.
func (c *Conn) startTLS(first []byte) {
	if isToken(first[:1]) {
		c.refuseAs("tls", refusal(http.StatusBadRequest, "this port speaks TLS: use wss:// or https://"))
		return
	}
	c.secured = true
	c.transport.StartTLS(c.settings.TLS)
}

// refusalCauses maps a status to its cause for Options.OnRefusal. Any other status is
// "malformed".
var refusalCauses = map[int]string{
	http.StatusRequestTimeout:              "timeout",
	http.StatusRequestHeaderFieldsTooLarge: "too_large",
	http.StatusNotFound:                    "not_found",
	http.StatusUpgradeRequired:             "not_websocket",
	http.StatusForbidden:                   "origin",
	http.StatusServiceUnavailable:          "unavailable",
}

func (c *Conn) refuse(status int, explanation string) {
	c.refuseAs(cmp.Or(refusalCauses[status], "malformed"), refusal(status, explanation))
}

func (c *Conn) refuseAs(cause string, response []byte) {
	c.state = closed
	c.settings.OnRefusal(cause)
	c.transport.Send(response)
	c.transport.Close(refusalLinger)
}
