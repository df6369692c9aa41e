package access

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Network is an address, or a range of them.
type Network struct{ prefix netip.Prefix }

// UnmarshalText takes an address or CIDR notation.
func (n *Network) UnmarshalText(text []byte) (err error) {
	clean := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(clean); err == nil {
		clean = fmt.Sprintf("%s/%d", address.Unmap(), address.Unmap().BitLen())
	}
	if n.prefix, err = netip.ParsePrefix(clean); err != nil {
		return fmt.Errorf("%q is not an address such as 10.0.0.1 or a range such as 10.0.0.0/8", text)
	}
	return nil
}

// Proxies are the peers whose X-Forwarded-For header is trusted.
type Proxies []Network

func (ps Proxies) trust(address netip.Addr) bool {
	return slices.ContainsFunc(ps, func(n Network) bool { return n.prefix.Contains(address) })
}

// Client returns the last address in the chain that is not a trusted proxy's. Each proxy
// appends the address of its own peer, so anything further left could have been forged by the
// client.
func (ps Proxies) Client(peer netip.Addr, forwardedFor string) netip.Addr {
	for _, hop := range slices.Backward(strings.Split(forwardedFor, ",")) {
		address, readable := parseHop(strings.TrimSpace(hop))
		if !ps.trust(peer) || !readable {
			break
		}
		peer = address.Unmap().WithZone("")
	}
	return peer
}

// parseHop allows the port that some proxies add.
func parseHop(hop string) (netip.Addr, bool) {
	if withPort, err := netip.ParseAddrPort(hop); err == nil {
		return withPort.Addr(), true
	}
	address, err := netip.ParseAddr(hop)
	return address, err == nil
}
