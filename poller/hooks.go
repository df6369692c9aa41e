package poller

import "github.com/roomcast/roomcast/internal/pollerhooks"

func init() {
	pollerhooks.SetHandler = func(conn, handler any) { conn.(*Conn).handler = handler.(Handler) }
}

func (c *Conn) reportResume() {
	if handler, listens := c.handler.(pollerhooks.Resumer); listens {
		handler.OnResume()
	}
}
