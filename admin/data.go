package admin

import (
	"encoding/base64"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/rooms"
)

// payload reads the fields "data" and "encoding". It returns JSON, or decoded bytes.
func (o *object) payload() (data []byte, binary bool) {
	data, binary, err := event.ReadData(o.data("data"), o.text("encoding"))
	if err != nil && o.err == nil {
		o.err = rooms.BadRequest.Errorf("%s", err)
		if o.pathPrefix != "" {
			o.err = rooms.BadRequest.Errorf("in %s: %s", o.pathPrefix[:len(o.pathPrefix)-1], err)
		}
	}
	return data, binary
}

// messageBytes is the limit on a body with one message, whose data may be in base64.
func (a *api) messageBytes() int { return base64.StdEncoding.EncodedLen(a.MaxData) + envelopeBytes }
