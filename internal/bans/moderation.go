package bans

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	maxReason = 500
	// liftedKeep is how long the store remembers that a ban was lifted or has
	// lapsed. A node that is cut off for longer keeps it until it restarts.
	liftedKeep = 7 * 24 * time.Hour
	// maxRevocationBytes is half of the table. Revocations never lapse, so without
	// a quota of their own they would in the end leave no room for a ban.
	maxRevocationBytes = 32 << 20
)

// revocationSize is at least what a revocation takes in the store, where its key
// is in base64. It is zero for a ban's key.
func revocationSize(key string) int {
	const overhead = 160 // the subject's prefix, the value, and JetStream's own bytes
	if !strings.HasPrefix(key, revocationPrefix) {
		return 0
	}
	return base64.RawURLEncoding.EncodedLen(len(key)) + overhead
}

// Ban keeps a user out of a room, or out of the gateway.
type Ban struct {
	User string
	// Room is empty for the whole gateway.
	Room   string
	Reason string
	// Until is zero for a ban that does not lapse.
	Since, Until time.Time
}

// Ban stores a ban, which replaces an earlier one, and returns once every node
// has enforced it but those that it names. They do when they next reach the store.
func (t *Table) Ban(ctx context.Context, ban Ban) (missing []string, err error) {
	e := entry{time.Now().UTC(), ban.Until, ban.Reason}
	switch {
	case len(ban.Reason) > maxReason:
		return nil, event.BadRequest.Errorf(`"reason" has at most %d bytes, not %d`, maxReason, len(ban.Reason))
	case e.lapsed():
		return nil, event.BadRequest.Errorf(`"until" is in the past`)
	}
	var keep time.Duration
	if !ban.Until.IsZero() && time.Until(ban.Until) < 10*365*24*time.Hour {
		keep = (time.Until(ban.Until) + liftedKeep).Round(time.Second)
	}
	return t.put(ctx, banKey(ban.User, ban.Room), ban.User, ban.Room, &e, keep)
}

// Unban lifts a ban, if there is one.
func (t *Table) Unban(ctx context.Context, user, room string) (missing []string, err error) {
	return t.put(ctx, banKey(user, room), user, room, nil, liftedKeep)
}

// MayRevoke refuses a user's first revocation once the quota for them is used up.
func (t *Table) MayRevoke(user string) error {
	key := revocationPrefix + user
	t.mu.RLock()
	defer t.mu.RUnlock()
	if _, renewed := t.entries.byKey.Get(key); renewed || t.entries.revocationBytes+revocationSize(key) <= maxRevocationBytes {
		return nil
	}
	return event.LimitReached.Errorf("revocations have used their %d MiB; delete those whose tokens have expired", maxRevocationBytes>>20)
}

// Revoke refuses the tokens issued until now. They tell their time in whole
// seconds, so it returns once this second is over, and a token made afterwards works.
func (t *Table) Revoke(ctx context.Context, user string) (missing []string, err error) {
	now := time.Now().UTC()
	if missing, err = t.put(ctx, revocationPrefix+user, user, "", &entry{Since: now}, 0); err == nil {
		flow.Sleep(ctx, time.Until(now.Truncate(time.Second).Add(time.Second)))
	}
	return missing, err
}

// Unrevoke undoes Revoke.
func (t *Table) Unrevoke(ctx context.Context, user string) (missing []string, err error) {
	return t.put(ctx, revocationPrefix+user, user, "", nil, liftedKeep)
}

// put stores e, or deletes the key if it is nil.
func (t *Table) put(ctx context.Context, key, user, room string, e *entry, keep time.Duration) (missing []string, err error) {
	if err = names.CheckUser(user); err == nil && room != "" {
		err = names.CheckRoom(room)
	}
	var value []byte
	if err == nil && e != nil {
		value, err = json.Marshal(e)
	}
	if err != nil {
		return nil, event.AsBadRequest(err)
	}
	change, err := t.store.Put(ctx, store.Bans, key, value, keep)
	if err == nil {
		_, missing = t.refresh.Ask(ctx, change.Seq)
	}
	return missing, err
}

// RefreshEverywhere has every node read and enforce the stored bans now, as they
// do by themselves every few seconds. It names those that did not.
func (t *Table) RefreshEverywhere(ctx context.Context) (missing []string) {
	_, missing = t.refresh.Ask(ctx, 0)
	return missing
}

// List returns the bans that hold, in the order of user and room.
func (t *Table) List(after string, limit int) (event.Page[Ban], error) {
	return t.list(banPrefix, after, limit)
}

// ListOf is List for one user.
func (t *Table) ListOf(user, after string, limit int) (event.Page[Ban], error) {
	if err := names.CheckUser(user); err != nil {
		return event.Page[Ban]{}, event.AsBadRequest(err)
	}
	return t.list(banKey(user, ""), after, limit)
}

func (t *Table) list(keyPrefix, after string, limit int) (event.Page[Ban], error) {
	from, err := base64.RawURLEncoding.DecodeString(after)
	if err != nil || after != "" && !strings.HasPrefix(string(from), banPrefix) {
		return event.Page[Ban]{}, event.BadRequest.Errorf(`"after" is not the "next" of a page of bans`)
	}
	var items []Ban
	limit = event.PageSize(limit)
	t.each(max(keyPrefix, string(from)+"\x00"), func(key string, e entry) bool {
		if !strings.HasPrefix(key, keyPrefix) {
			return false
		}
		if user, room := splitKey(key); !e.lapsed() {
			items = append(items, Ban{user, room, e.Reason, e.Since, e.Until})
		}
		return len(items) <= limit
	})
	return event.CutPage(items, limit, func(b Ban) string { return base64.RawURLEncoding.EncodeToString([]byte(banKey(b.User, b.Room))) }, nil), nil
}
