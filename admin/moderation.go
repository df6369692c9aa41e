package admin

import (
	"time"

	"github.com/roomcast/roomcast/rooms"
)

func (a *api) kickUser(c *call) (any, error) {
	switch revoke, err := c.flag("revoke"); {
	case err != nil:
		return nil, err
	case revoke:
		return outcomeOf(a.Hub.Revoke(c.detachedContext(), c.user))
	}
	return outcomeOf(a.Hub.KickUser(c.workContext(), c.user))
}

func (a *api) unrevoke(c *call) (any, error) {
	missing, err := a.Hub.Unrevoke(c.detachedContext(), c.user)
	return missingNodes{missing}, err
}

// ban and unban concern the whole gateway on the routes that name no room.
func (a *api) ban(c *call) (any, error) {
	body := c.body(envelopeBytes, "reason", "until")
	ban := rooms.Ban{User: c.user, Room: c.room, Reason: body.text("reason"), Until: body.time("until")}
	if body.err != nil {
		return nil, body.err
	}
	missing, err := a.Hub.Ban(c.detachedContext(), ban)
	return missingNodes{missing}, err
}

func (a *api) unban(c *call) (any, error) {
	missing, err := a.Hub.Unban(c.detachedContext(), c.user, c.room)
	return missingNodes{missing}, err
}

type ban struct {
	User   string    `json:"user"`
	Room   string    `json:"room,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"`
}

func (a *api) listBans(c *call) (any, error) {
	page, err := a.Hub.Bans(c.query.Get("after"), c.limit)
	return listOf(page, func(b rooms.Ban) ban {
		return ban{b.User, b.Room, b.Reason, b.Since.Truncate(time.Millisecond), b.Until}
	}), err
}
