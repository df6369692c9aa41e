package poller

// Acceptor returns the loop that accepts, which may be none of [Server.Loops].
func (s *Server) Acceptor() *Loop { return s.acceptor }
