// Package access decides who may connect and who may use which room, alike for
// every wire dialect. Nothing here waits, and any goroutine may call it.
package access

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
)

// Action is what somebody wants to do in a room.
type Action string

// The actions. Reading covers joining, history and presence.
const (
	Read  Action = "read"
	Write Action = "write"
)

// Audience is who a rule allows, in addition to users whose token grants the room.
type Audience string

// The audiences. The empty one is Granted.
const (
	Anyone  Audience = "anyone"
	Users   Audience = "users"
	Owner   Audience = "owner"
	Granted Audience = "granted"
	Backend Audience = "backend"
)

// UnmarshalText ignores case and outer spaces.
func (a *Audience) UnmarshalText(text []byte) error {
	*a = Audience(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains([]Audience{Anyone, Users, Owner, Granted, Backend}, *a) {
		return fmt.Errorf("%q is not one of anyone, users, owner, granted and backend", text)
	}
	return nil
}

// Rule is one [[rooms]] table of the configuration file.
type Rule struct {
	Match             names.Pattern
	Read, Write       Audience
	History, Presence bool
	PublishHook       bool
	// SaysHistory tells a History that was written from one that is the default.
	SaysHistory bool
	// Edit lets a client that may write edit and delete its user's own messages.
	Edit bool
	// Status shows users' statuses in presence.
	Status bool
	// HistorySize and HistoryTTL are zero where the flags of those names apply.
	HistorySize int
	HistoryTTL  time.Duration
	Slots       Slots
	// StateTTL is zero where a slot's value lasts until it is replaced.
	StateTTL time.Duration
}

// The most that a rule may keep.
const (
	MaxHistorySize = 100_000
	MaxHistoryTTL  = 365 * 24 * time.Hour
)

// SetsRetention reports whether the rule has a limit of its own on history.
func (r Rule) SetsRetention() bool { return r.HistorySize != 0 || r.HistoryTTL != 0 }

// Check says what is wrong with the rule.
func (r Rule) Check() error {
	if err := r.Match.Check(); err != nil {
		return fmt.Errorf(`key "match": %w`, err)
	}
	if r.admits(Owner) && !strings.HasSuffix(string(r.Match), "*") {
		return fmt.Errorf(`"owner" needs a * in match to stand for the user id, and %q has none`, r.Match)
	}
	if r.SetsRetention() && !r.History {
		return errors.New(`"history-size" and "history-ttl" have no effect with history = false; remove them or that`)
	}
	return nil
}

func (r Rule) admits(a Audience) bool { return r.Read == a || r.Write == a }

// Rules are a gateway's rules, of which the first to match a room counts.
type Rules struct {
	List []Rule
	// Open lets everybody do everything, for --dev.
	Open bool
	// Pusher sets the rooms apart that are Pusher's channels.
	Pusher bool
}

func (rs Rules) find(room string) (rule Rule, rest string) {
	for _, r := range rs.List {
		if rest, matches := rs.match(r.Match, room); matches {
			return r, rest
		}
	}
	return Rule{History: !rs.isChannel(room), Presence: true}, ""
}

// Covering returns the index of the first rule that fits every room of a pattern, or -1.
func (rs Rules) Covering(p names.Pattern) int {
	return slices.IndexFunc(rs.List, func(r Rule) bool {
		_, covers := rs.match(r.Match, string(p))
		return covers
	})
}

// Policy says whether a room has history and presence.
func (rs Rules) Policy(room string) event.Policy {
	r, _ := rs.find(room)
	return event.Policy{History: r.History, Presence: r.Presence}
}

// AllowsEdits says whether clients may change their users' own messages in a room.
func (rs Rules) AllowsEdits(room string) bool {
	r, _ := rs.find(room)
	return rs.Open || r.Edit
}

// Retention returns a room's limits on history. Each is zero unless its rule sets it.
func (rs Rules) Retention(room string) (size int, ttl time.Duration) {
	r, _ := rs.find(room)
	return r.HistorySize, r.HistoryTTL
}

// LongestTTL returns the longest that any rule sets, or zero.
func (rs Rules) LongestTTL() (longest time.Duration) {
	for _, r := range rs.List {
		longest = max(longest, r.HistoryTTL)
	}
	return longest
}

// HistoryDigest is equal for rules that give history to the same rooms in the same way.
func (rs Rules) HistoryDigest() string {
	hash := fnv.New64a()
	for _, r := range rs.List {
		_, _ = fmt.Fprintf(hash, "%q %t\n", r.Match, r.History)
	}
	if rs.Pusher {
		_, _ = fmt.Fprintln(hash, names.PusherPrefix)
	}
	return string(hash.Sum(nil))
}

// UsesAudience reports whether some rule has an audience.
func (rs Rules) UsesAudience(a Audience) bool {
	return slices.ContainsFunc(rs.List, func(r Rule) bool { return r.admits(a) })
}

// Verdict is the result of [Rules.Decide].
type Verdict uint8

// The verdicts.
const (
	Deny Verdict = iota
	Allow
	// AskBackend leaves it to the auth hook.
	AskBackend
)

// Decide says whether a user may do something in a room. grants may be nil.
func (rs Rules) Decide(user string, grants *auth.Grants, action Action, room string) Verdict {
	if rs.isOpen(room) || rs.granted(grants, action, room) {
		return Allow
	}
	rule, rest := rs.find(room)
	audience := rule.Read
	if action == Write {
		audience = rule.Write
	}
	switch named := !names.IsAnonymous(user); {
	case audience == Anyone, audience == Users && named, audience == Owner && named && rest == user:
		return Allow
	case audience == Backend:
		return AskBackend
	}
	return Deny
}

func (rs Rules) granted(grants *auth.Grants, action Action, room string) bool {
	if grants == nil {
		return false
	}
	patterns := grants.Read
	if action == Write {
		patterns = grants.Write
	}
	return slices.ContainsFunc(patterns, func(p names.Pattern) bool {
		_, matches := rs.match(p, room)
		return matches
	})
}

// Denial is the error for [Deny].
func Denial(action Action, room string) error {
	return event.Forbidden.Errorf("no %s grant for room %q", action, room)
}
