package rooms

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/roomcast/roomcast/bus"
)

// banPoll is how often a node looks for changes that it was not told of.
const banPoll = 2 * time.Second

// The keys and values of the table bus.Bans, which are a stored format. No name
// holds a control character.
const (
	banPrefix        = "ban\x00"
	revocationPrefix = "revocation\x00"
)

// banKey has an empty room for a ban from the whole gateway.
func banKey(user, room string) string { return banPrefix + user + "\x00" + room }

func splitKey(key string) (user, room string) {
	_, names, _ := strings.Cut(key, "\x00")
	user, room, _ = strings.Cut(names, "\x00")
	return user, room
}

type sanction struct {
	// Since is when it was made. A revocation holds for tokens issued up to that second.
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

func (s sanction) lapsed() bool { return !s.Until.IsZero() && !time.Now().Before(s.Until) }

// banTable is this node's copy of all bans and revocations, so that loops can
// check them without waiting.
type banTable struct {
	mu        sync.RWMutex
	sanctions btree.Map[string, sanction]

	refreshing  sync.Mutex
	read        bus.Position // guarded by refreshing
	refreshedAt time.Time    // when the last refresh that succeeded began; guarded by refreshing
	stale       chan struct{}
}

func (t *banTable) find(key func() string) (s sanction, holds bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.sanctions.Len() > 0 {
		s, holds = t.sanctions.Get(key())
	}
	return s, holds && !s.lapsed()
}

// judge returns the Dismissal that keeps an identity out, if there is one.
func (t *banTable) judge(who Identity) error {
	if s, banned := t.find(func() string { return banKey(who.User, "") }); banned {
		return Dismissal{Banned, s.explain("banned")}
	}
	if s, revoked := t.find(func() string { return revocationPrefix + who.User }); revoked && who.IssuedAt <= s.Since.Unix() {
		return Dismissal{Revoked, "the token has been revoked"}
	}
	return nil
}

func (t *banTable) judgeRoom(room, user string) error {
	if s, banned := t.find(func() string { return banKey(user, room) }); banned {
		return Forbidden.Errorf("%s", s.explain(`banned from room "`+room+`"`))
	}
	return nil
}

func (s sanction) explain(what string) string {
	if !s.Until.IsZero() {
		what += " until " + s.Until.UTC().Format(time.RFC3339)
	}
	if s.Reason != "" {
		what += ": " + s.Reason
	}
	return what
}

func (h *Hub) followBans() {
	for swept := time.Now(); ; {
		select {
		case <-h.ctx.Done():
			return
		case <-h.bans.stale:
		case <-time.After(banPoll):
		}
		_ = h.refreshBans(h.ctx) // the bus logs an outage, and the copy holds meanwhile
		if time.Since(swept) > time.Hour {
			swept = time.Now()
			h.bans.forgetLapsed()
		}
	}
}

// refreshBans brings the copy up to date, and enforces what is new in it.
func (h *Hub) refreshBans(ctx context.Context) error {
	_, err := h.shareBanRefresh(ctx)
	return err
}

// shareBanRefresh returns the last change that has been read. All who are waiting
// when a refresh begins share it, so nobody waits for more than two.
func (h *Hub) shareBanRefresh(ctx context.Context) (read uint64, err error) {
	t, called := &h.bans, time.Now()
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	if began := time.Now(); !t.refreshedAt.After(called) {
		if err = h.readBans(ctx); err == nil {
			t.refreshedAt = began
		}
	}
	return t.read.Seq, err
}

// readBans must be called under the lock refreshing.
func (h *Hub) readBans(ctx context.Context) error {
	t := &h.bans
	var changes []bus.Entry
	replace := false
	read, err := h.bus.Changes(ctx, bus.Bans, t.read, func() { replace = true }, func(e bus.Entry) { changes = append(changes, e) })
	if err != nil {
		return err
	}
	t.read = read
	if replace {
		var fresh btree.Map[string, sanction]
		applySanctions(&fresh, changes)
		t.mu.Lock()
		t.sanctions = *fresh.Copy()
		t.mu.Unlock()
	} else if len(changes) > 0 {
		t.mu.Lock()
		applySanctions(&t.sanctions, changes)
		t.mu.Unlock()
	}
	for _, e := range changes {
		user, room := splitKey(e.Key)
		if _, failure := h.visit(ctx, h.clients.of(user), func(c *Client) bool { return c.enforce(room) }); failure != nil {
			err = failure
		}
	}
	return err
}

func applySanctions(to *btree.Map[string, sanction], changes []bus.Entry) {
	for _, e := range changes {
		var s sanction
		if json.Unmarshal(e.Value, &s) == nil {
			to.Set(e.Key, s)
		} else {
			to.Delete(e.Key)
		}
	}
}

// enforce applies what the table now says of the client, and of its place in a room.
func (c *Client) enforce(room string) bool {
	if room != "" {
		return c.mayUse(room) != nil && c.Remove(room, "banned")
	}
	why, refused := c.hub().bans.judge(Identity{User: c.user, IssuedAt: c.issuedAt}).(Dismissal) //nolint:errorlint // it is never wrapped
	if why.Cause == Revoked {
		why.Cause = Kicked
	}
	return refused && c.dismiss(why)
}

// each visits sanctions in order, from a key on, until visit returns false. It
// reads a snapshot, so that a long list holds up no loop.
func (t *banTable) each(from string, visit func(key string, s sanction) bool) {
	t.mu.Lock()
	snapshot := t.sanctions.Copy()
	t.mu.Unlock()
	snapshot.Ascend(from, visit)
}

func (t *banTable) forgetLapsed() {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.each("", func(key string, s sanction) bool {
		if s.lapsed() {
			t.mu.Lock()
			t.sanctions.Delete(key)
			t.mu.Unlock()
		}
		return true
	})
}
