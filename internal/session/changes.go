package session

import (
	"bytes"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/history"
)

// Change edits or deletes one of the user's own messages. It borrows change.Data, and is
// answered with the change's cursor. No other request overlaps with it.
func (c *Call) Change(change history.Change, encode Encode[string]) {
	s := c.session
	if err := s.server.Hub.CheckChange(change); err != nil {
		c.Fail(err)
		return
	}
	if !c.signedIn() {
		return
	}
	if err := s.checkEdits(change.Room); err != nil {
		c.Fail(err)
		return
	}
	change.Data = bytes.Clone(change.Data)
	s.authorize(access.Write, change.Room, func(err error) {
		if err != nil {
			c.Fail(err)
		} else {
			c.submitChange(change, encode)
		}
	})
	c.pause()
}

func (s *Session) checkEdits(room string) error {
	if !s.server.Rules().AllowsEdits(room) {
		return event.Forbidden.Errorf("the rule of room %q does not say edit = true", room)
	}
	return nil
}

// submitChange shows the publish hook only an edit that the client may make.
func (c *Call) submitChange(change history.Change, encode Encode[string]) {
	s := c.session
	submit := func(content access.Content) {
		if err := s.checkEdits(change.Room); err != nil { // a reload came while a hook was asked
			if !s.closed {
				c.Fail(err)
			}
			return
		}
		change.Data, change.Binary = content.Data, content.Binary
		s.client.Change(change, func(cursor string, err error) { answer(c, encode, cursor, err) })
	}
	content := access.Content{Data: change.Data, Binary: change.Binary}
	if change.Delete || !s.server.Rules().HasPublishHook(change.Room) {
		submit(content)
		return
	}
	s.client.FindOwn(change, func(err error) {
		if err != nil {
			c.Fail(err)
		} else {
			c.propose(access.Proposal{Action: access.Edit, Room: change.Room, Target: change.Target, Content: content}, submit)
		}
	})
}
