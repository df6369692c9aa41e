package admin

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/rooms"
)

// This file has the routes that take a long list of names.

const (
	maxNames = 10_000
	// maxNamesBytes fits that many of the longest names, also with escapes.
	maxNamesBytes = 8 << 20
)

// broadcast is a batch whose messages differ only in their rooms, and share their data.
func (a *api) broadcast(c *call) (any, error) {
	body := c.body(a.messageBytes()+maxNamesBytes, append([]string{"rooms"}, messageFields...)...)
	names, message := body.names("rooms"), publicationOf(body, "any")
	if body.err != nil {
		return nil, body.err
	}
	// What is wrong in every room is said once.
	if err := a.Hub.Check(message); err != nil {
		return nil, err
	}
	batch := make([]rooms.Publication, len(names))
	for i, room := range names {
		batch[i] = message
		batch[i].Room = room
	}
	return receiptsOf(a.Hub.PublishAll(c.workContext(), batch)), nil
}

func (a *api) online(c *call) (any, error) {
	body := c.body(maxNamesBytes, "users")
	users := body.names("users")
	if body.err != nil {
		return nil, body.err
	}
	online, missing, err := (*control.Control)(a.Hub).Online(c.workContext(), users)
	return struct {
		Online []string `json:"online"`
		missingNodes
	}{online, missingNodes{missing}}, err
}

// names reads an array of up to maxNames strings.
func (o *object) names(name string) (names []string) {
	value := o.value(name)
	if o.err != nil || len(value) == 0 || string(value) == "null" {
		o.refuse(name, "is missing")
		return nil
	}
	items := json.NewDecoder(bytes.NewReader(value))
	if start, _ := items.Token(); start != json.Delim('[') {
		o.refuse(name, "must be an array")
	}
	for item := json.RawMessage(nil); o.err == nil && items.More(); {
		switch err := items.Decode(&item); {
		case len(names) == maxNames:
			o.err = rooms.TooLarge.Errorf("%q may have at most %d items", name, maxNames)
		case err != nil || item[0] != '"' || !jsontext.DecodesExactly(item):
			o.refuse(name+"["+strconv.Itoa(len(names))+"]", "must be a string of valid Unicode")
		default:
			names = append(names, string(jsontext.Unquote(item)))
		}
	}
	return names
}

// milliseconds reads a time that must be positive, and leaves its range to the hub.
func (o *object) milliseconds(name string) time.Duration {
	var count *int64
	if o.decode(name, &count, "a whole number of milliseconds"); count == nil {
		return 0
	}
	return time.Duration(min(max(*count, 1), 1<<32)) * time.Millisecond
}
