// Package wsconn speaks WebSocket (RFC 6455) as a server over the bytes of a
// [poller.Conn]. It owns the handshake, framing, compression (RFC 7692), pings
// and the closing handshake, and knows nothing of what messages mean.
//
// All of it runs on the connection's loop and never waits. An idle connection
// holds no buffer. To reach many peers, build a frame once with [AppendFrame]
// and give the same bytes to each one's [Conn.SendFrames].
package wsconn
