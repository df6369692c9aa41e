package control

import (
	"cmp"
	"context"

	"github.com/roomcast/roomcast/internal/bans"
	"github.com/roomcast/roomcast/internal/event"
)

// Ban is [bans.Table.Ban].
func (c *Control) Ban(ctx context.Context, ban bans.Ban) (missing []string, err error) {
	if err := c.hub.CheckReady(); err != nil {
		return nil, err
	}
	return c.hub.Bans.Ban(ctx, ban)
}

// Unban is [bans.Table.Unban].
func (c *Control) Unban(ctx context.Context, user, room string) (missing []string, err error) {
	if err := c.hub.CheckReady(); err != nil {
		return nil, err
	}
	return c.hub.Bans.Unban(ctx, user, room)
}

// Bans is [bans.Table.List].
func (c *Control) Bans(after string, limit int) (event.Page[bans.Ban], error) {
	page, err := c.hub.Bans.List(after, limit)
	return page, cmp.Or(err, c.hub.CheckReady())
}

// BansOf is [bans.Table.ListOf].
func (c *Control) BansOf(user, after string, limit int) (event.Page[bans.Ban], error) {
	page, err := c.hub.Bans.ListOf(user, after, limit)
	return page, cmp.Or(err, c.hub.CheckReady())
}

// Revoke kicks a user, and refuses the tokens issued until now.
func (c *Control) Revoke(ctx context.Context, user string) (Outcome, error) {
	if err := cmp.Or(c.hub.CheckReady(), c.hub.Bans.MayRevoke(user)); err != nil {
		return Outcome{}, err
	}
	outcome, err := c.KickUser(ctx, user)
	if err == nil {
		// Enforcing it also closes whoever has come back since the kick.
		outcome.Missing, err = c.hub.Bans.Revoke(ctx, user)
	}
	return outcome, err
}

// Unrevoke undoes Revoke.
func (c *Control) Unrevoke(ctx context.Context, user string) (missing []string, err error) {
	if err := c.hub.CheckReady(); err != nil {
		return nil, err
	}
	return c.hub.Bans.Unrevoke(ctx, user)
}
