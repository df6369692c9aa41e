package poller

// MultishotRoom is the room for sockets below which the proactor accepts one by one.
const MultishotRoom = multishotRoom

// HandshakeGrace is how long a handshake may run while others are waiting to start.
const HandshakeGrace = handshakeGrace

// Acceptor returns the loop that accepts, which may be none of [Server.Loops].
func (s *Server) Acceptor() *Loop { return s.acceptor }
