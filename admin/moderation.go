package admin

import (
	"time"

	"github.com/roomcast/roomcast/internal/control"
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
	body := c.body(envelopeBytes, "reason", "until", "duration_ms")
	ban := rooms.Ban{User: c.user, Room: c.room, Reason: body.text("reason"), Until: banEnd(body)}
	if body.err != nil {
		return nil, body.err
	}
	missing, err := a.Hub.Ban(c.detachedContext(), ban)
	return missingNodes{missing}, err
}

// maxBanMS is 100 years.
const maxBanMS = 100 * 365 * 24 * 60 * 60 * 1000

// banEnd is zero for a ban that lasts. A duration counts on the gateway's clock, whatever the caller's says.
func banEnd(body *object) time.Time {
	var ms *int64
	body.decode("duration_ms", &ms, "a whole number of milliseconds")
	until := body.time("until")
	switch {
	case ms == nil:
	case !until.IsZero():
		body.refuse("duration_ms", `cannot be given beside "until"`)
	case *ms < 1000 || *ms > maxBanMS:
		body.refuse("duration_ms", "must be from one second to 100 years")
	default:
		until = time.Now().UTC().Add(time.Duration(*ms) * time.Millisecond).Truncate(time.Millisecond)
	}
	return until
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
	var page rooms.Page[rooms.Ban]
	var err error
	if user, after := c.query.Get("user"), c.query.Get("after"); user != "" {
		page, err = (*control.Control)(a.Hub).BansOf(user, after, c.limit)
	} else {
		page, err = a.Hub.Bans(after, c.limit)
	}
	return listOf(page, func(b rooms.Ban) ban {
		return ban{b.User, b.Room, b.Reason, b.Since.Truncate(time.Millisecond), b.Until}
	}), err
}
