package session

// Binary reports whether the client has asked for bytes as they are, and not in base64.
func (s *Session) Binary() bool { return s.binary }

// UseBinary makes Binary true for good. The connection's Output may depend on it.
func (s *Session) UseBinary() {
	if s.binary {
		return
	}
	if s.binary = true; s.client != nil {
		s.client.SetEncoder(s.conn.Output().Encoder)
	}
}
