package rooms

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/names"
)

const (
	maxReason = 500
	// liftedKeep is how long the store remembers that a ban was lifted or has
	// lapsed. A node that is cut off for longer keeps it until it restarts.
	liftedKeep = 7 * 24 * time.Hour
)

// Ban keeps a user out of a room, or out of the gateway.
type Ban struct {
	User string
	// Room is empty for the whole gateway.
	Room   string
	Reason string
	// Until is zero for a ban that does not lapse.
	Since, Until time.Time
}

// bansCall has a node read the bans at least up to a change. One look may not do
// that, if a deposed leader answers it.
var bansCall = call[uint64, int]{"bans", callWait, func(h *Hub, ctx context.Context, change uint64) (int, error) {
	for {
		if read, err := h.shareBanRefresh(ctx); err != nil || read >= change {
			return 0, err
		}
		if !flow.Sleep(ctx, 50*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
}}

// Ban stores a ban, which replaces an earlier one, and returns once every node
// has enforced it but those that it names. They do when they next reach the store.
func (h *Hub) Ban(ctx context.Context, ban Ban) (missing []string, err error) {
	var keep time.Duration
	switch s := (sanction{time.Now().UTC(), ban.Until, ban.Reason}); {
	case len(ban.Reason) > maxReason:
		return nil, BadRequest.Errorf(`"reason" has at most %d bytes, not %d`, maxReason, len(ban.Reason))
	case s.lapsed():
		return nil, BadRequest.Errorf(`"until" is in the past`)
	default:
		if !ban.Until.IsZero() && time.Until(ban.Until) < 10*365*24*time.Hour {
			keep = (time.Until(ban.Until) + liftedKeep).Round(time.Second)
		}
		return h.sanction(ctx, ban.User, ban.Room, banKey(ban.User, ban.Room), &s, keep)
	}
}

// Unban lifts a ban, if there is one.
func (h *Hub) Unban(ctx context.Context, user, room string) (missing []string, err error) {
	return h.sanction(ctx, user, room, banKey(user, room), nil, liftedKeep)
}

// Revoke kicks a user, and refuses the tokens issued until now. They tell their
// time in whole seconds, so it returns once this second is over, and a token
// made afterwards works.
func (h *Hub) Revoke(ctx context.Context, user string) (Outcome, error) {
	outcome, err := h.KickUser(ctx, user)
	if err != nil {
		return outcome, err
	}
	// Enforcing it also closes whoever has come back since the kick.
	now := time.Now().UTC()
	if outcome.Missing, err = h.sanction(ctx, user, "", revocationPrefix+user, &sanction{Since: now}, 0); err != nil {
		return outcome, err
	}
	flow.Sleep(ctx, time.Until(now.Truncate(time.Second).Add(time.Second)))
	return outcome, nil
}

// Unrevoke undoes Revoke.
func (h *Hub) Unrevoke(ctx context.Context, user string) (missing []string, err error) {
	return h.sanction(ctx, user, "", revocationPrefix+user, nil, liftedKeep)
}

// sanction stores s, or deletes the key if it is nil.
func (h *Hub) sanction(ctx context.Context, user, room, key string, s *sanction, keep time.Duration) (missing []string, err error) {
	if err = names.CheckUser(user); err == nil && room != "" {
		err = names.CheckRoom(room)
	}
	if err = cmp.Or(badRequest(err), h.checkReady()); err != nil {
		return nil, err
	}
	var value []byte
	if s != nil {
		if value, err = json.Marshal(s); err != nil {
			return nil, badRequest(err)
		}
	}
	change, err := h.bus.Put(ctx, bus.Bans, key, value, keep)
	if err == nil {
		_, missing = bansCall.ask(ctx, h, change.Seq)
	}
	return missing, err
}

// RefreshBans has every node read and enforce the stored bans now, as they do
// by themselves every few seconds. It names those that did not.
func (h *Hub) RefreshBans(ctx context.Context) (missing []string) {
	_, missing = bansCall.ask(ctx, h, 0)
	return missing
}

// Bans lists those that hold, in the order of user and room.
func (h *Hub) Bans(after string, limit int) (Page[Ban], error) {
	from, err := base64.RawURLEncoding.DecodeString(after)
	if err != nil || after != "" && !strings.HasPrefix(string(from), banPrefix) {
		return Page[Ban]{}, BadRequest.Errorf(`"after" is not the "next" of a page of bans`)
	}
	if err := h.checkReady(); err != nil {
		return Page[Ban]{}, err
	}
	var items []Ban
	limit = pageSize(limit)
	h.bans.each(string(from)+"\x00", func(key string, s sanction) bool {
		if !strings.HasPrefix(key, banPrefix) {
			return false
		}
		if user, room := splitKey(key); !s.lapsed() {
			items = append(items, Ban{user, room, s.Reason, s.Since, s.Until})
		}
		return len(items) <= limit
	})
	return cutPage(items, limit, func(b Ban) string { return base64.RawURLEncoding.EncodeToString([]byte(banKey(b.User, b.Room))) }, nil), nil
}
