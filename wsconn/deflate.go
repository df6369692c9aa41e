package wsconn

// Compresses reports whether the peer agreed to permessage-deflate.
func (c *Conn) Compresses() bool { return false }

// AppendCompressedFrame is [AppendFrame] for connections whose Compresses is true.
func AppendCompressedFrame(dst []byte, kind Kind, payload []byte) []byte {
	return AppendFrame(dst, kind, payload)
}
