package access

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"github.com/roomcast/roomcast/wsconn"
)

// Origin is a page's origin, or a pattern of them: the host may start with "*."
// and the port may be "*". A lone "*" is every origin. No other pattern covers
// "file://" or "null", which have no host.
type Origin struct {
	scheme, host, port string
}

var (
	originSyntax = regexp.MustCompile(`^([a-z][a-z0-9+.-]*)://((?:\*\.)?[^\s/:?#@*\[\]]+|\[[0-9a-f:.]+\])(?::([0-9]+|\*))?/*$`)
	defaultPorts = map[string]string{"http": "80", "https": "443"}
	everyOrigin  = Origin{host: "*"}
	// Pages from a disk, as in Electron and Cordova, send one of these.
	fileOrigin, nullOrigin = Origin{scheme: "file"}, Origin{host: "null"}
)

// UnmarshalText takes an origin as people write it, and keeps it as browsers send it.
func (o *Origin) UnmarshalText(text []byte) (err error) {
	clean := strings.ToLower(strings.TrimSpace(string(text)))
	switch clean {
	case "*":
		*o = everyOrigin
		return nil
	case "file://", "file:///":
		*o = fileOrigin
		return nil
	case "null":
		*o = nullOrigin
		return nil
	}
	parts := originSyntax.FindStringSubmatch(clean)
	if parts == nil {
		return fmt.Errorf("%q is not an origin such as https://example.com or https://*.example.com:8443, with a scheme and no path, nor is it file:// or null", text)
	}
	if *o = (Origin{scheme: parts[1], port: parts[3]}); o.port == "" {
		o.port = defaultPorts[o.scheme]
	}
	o.host, err = idna.Punycode.ToASCII(parts[2])
	return err
}

func (o Origin) covers(page Origin) bool {
	domain, wild := strings.CutPrefix(o.host, "*")
	return o.scheme == page.scheme && (o.port == page.port || o.port == "*") &&
		(o.host == page.host || wild && strings.HasSuffix(page.host, domain))
}

// IsLoopback reports whether a host's name or address can only mean this machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// Origins are the pages that may connect, beside those from the gateway's own host.
type Origins struct {
	Allowed []Origin
	// Loopback also allows this machine's, on any port.
	Loopback bool
}

// Check decides on a request's Origin and Host headers.
func (os Origins) Check(origin, host string) bool {
	if wsconn.SameHost(origin, host) || slices.Contains(os.Allowed, everyOrigin) {
		return true
	}
	var page Origin
	if page.UnmarshalText([]byte(origin)) != nil {
		return false
	}
	return os.Loopback && IsLoopback(page.host) || slices.ContainsFunc(os.Allowed, func(o Origin) bool { return o.covers(page) })
}
