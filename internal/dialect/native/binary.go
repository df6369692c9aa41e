package native

import (
	"github.com/roomcast/roomcast/internal/event"
)

// data returns a request's JSON data, or the bytes that it sent in either of their forms.
func (r *request) data() (data []byte, binary bool) {
	data, binary, err := event.ReadData(r.fields[fieldData], r.text(fieldEncoding))
	r.check(err)
	return data, binary
}
