package poller

// Stats is a reading of a server's limits.
type Stats struct {
	// Buffered is the number of bytes that count towards Options.MaxBuffered.
	Buffered int64
	// Shed counts the connections that were reset for Options.MaxBuffered.
	Shed uint64
	// Sockets is the number that count towards Options.MaxSockets.
	Sockets int
	// AcceptPauses counts the times that accepting has paused, at
	// Options.MaxSockets or for want of descriptors.
	AcceptPauses uint64
}

// Stats reads the figures without involving a loop.
func (s *Server) Stats() Stats {
	return Stats{Buffered: s.budget.used(), Shed: s.shed.Load(), Sockets: int(s.sockets.Load()), AcceptPauses: s.acceptPauses.Load()}
}
