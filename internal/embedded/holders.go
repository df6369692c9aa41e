package embedded

import (
	"maps"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
)

// Holders names the other nodes that hold a copy of a stream of which this one does. It
// never waits, and needs no majority. A node that has been down for as long as this
// server has run has the empty name, because NATS stores only a hash of it.
func (s *Server) Holders() []string {
	if names := s.holders.Load(); names != nil {
		return *names
	}
	return nil
}

// noteHolders runs on the goroutine of Supervise. A server that starts without a majority
// opens no stream, and until it has one, all members of the cluster count as holders.
func (s *Server) noteHolders(r *instance) {
	names, _ := r.peers(server.DEFAULT_GLOBAL_ACCOUNT)
	if len(names) == 0 {
		if members, led := r.peers(server.DEFAULT_SYSTEM_ACCOUNT); !led {
			names = members
		}
	}
	s.holders.Store(&names)
}

// peers names the other members of an account's Raft groups, and says whether any group has a leader.
func (r *instance) peers(account string) (names []string, led bool) {
	byID := map[string]string{}
	for _, groups := range *r.Raftz(&server.RaftzOptions{AccountFilter: account}) {
		for _, group := range groups {
			led = led || group.Leader != ""
			for id, peer := range group.Peers {
				byID[id] = peer.Name
			}
		}
	}
	return slices.Sorted(maps.Values(byID)), led
}
