package session

import "github.com/roomcast/roomcast/internal/event"

// Confirm takes a room whose name has been checked. It needs no right beyond being a
// member, and may overlap with publishes and other confirms.
func (c *Call) Confirm(room, target string, encode Encode[struct{}]) {
	if target == "" {
		c.Fail(event.BadRequest.Errorf(`"target" is missing`))
	} else if c.signedIn() {
		c.session.client.Confirm(room, target, func(none struct{}, err error) { answer(c, encode, none, err) })
	}
}
