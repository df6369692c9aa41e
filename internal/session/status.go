package session

import (
	"bytes"
	"encoding/json"

	"github.com/roomcast/roomcast/internal/event"
)

const (
	maxStatus = 1 << 10
	// A change of status or info goes to every room of the connection, and
	// so costs one more request of its rate for each roomsPerRequest of them.
	roomsPerRequest = 100
)

// SetStatus takes JSON, of which null clears the status.
func (c *Call) SetStatus(status []byte, encode Encode[struct{}]) {
	var compact bytes.Buffer
	switch err := json.Compact(&compact, status); {
	case err != nil:
		c.Fail(event.BadRequest.Errorf(`"status" is missing; send null to clear it`))
	case compact.Len() > maxStatus:
		c.Fail(event.TooLarge.Errorf(`"status" may have at most %d bytes, not %d`, maxStatus, compact.Len()))
	case c.signedIn():
		if compact.String() == "null" {
			compact.Reset()
		}
		c.session.client.SetStatus(compact.String())
		c.session.chargeForRooms()
		answer(c, encode, struct{}{}, nil)
	}
}

func (s *Session) chargeForRooms() {
	s.allowance.Charge(s.conn.Transport().Loop().Now(), s.server.Rate, s.client.RoomCount()/roomsPerRequest)
}

func (s *Session) renew(who event.Identity) error {
	if who.Info != s.client.Info() {
		s.chargeForRooms()
	}
	return s.client.Renew(who)
}
