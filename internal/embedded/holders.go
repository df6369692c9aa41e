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

// noteHolders keeps the earlier list while a restarted server has no groups yet.
func (s *Server) noteHolders(r *instance) {
	byID := map[string]string{}
	for _, groups := range *r.Raftz(&server.RaftzOptions{AccountFilter: server.DEFAULT_GLOBAL_ACCOUNT}) {
		for _, group := range groups {
			for id, peer := range group.Peers {
				byID[id] = peer.Name
			}
		}
	}
	if len(byID) > 0 {
		s.holders.Store(new(slices.Sorted(maps.Values(byID))))
	}
}
