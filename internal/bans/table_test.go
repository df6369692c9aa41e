package bans

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roomcast/roomcast/internal/cluster"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/internal/testkit"
)

// memoryStore is a log of changes. A new epoch stands for a table that was replaced.
type memoryStore struct {
	mu       sync.Mutex
	log      []store.Entry
	epoch    uint64
	lastKeep time.Duration
	outage   error
	// staleReads is how many reads see nothing new, as those of a deposed leader do.
	staleReads int
}

func (s *memoryStore) Put(_ context.Context, _ store.Table, key string, value []byte, keep time.Duration) (store.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := store.Entry{Key: key, Value: value, Seq: uint64(len(s.log) + 1)}
	if s.outage == nil {
		s.log, s.lastKeep = append(s.log, e), keep
	}
	return e, s.outage
}

func (s *memoryStore) Changes(_ context.Context, _ store.Table, since store.Position, restart func(), visit func(store.Entry)) (store.Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.staleReads--; s.staleReads >= 0 || s.outage != nil {
		return since, s.outage
	}
	if since.Epoch != s.epoch {
		since.Seq = 0
		restart()
	}
	for _, e := range s.log[since.Seq:] {
		visit(e)
	}
	return store.Position{Epoch: s.epoch, Seq: uint64(len(s.log))}, nil
}

type lonelyBus struct{ cluster.Bus }

func (lonelyBus) Name() string { return "here" }
func (lonelyBus) Alone() bool  { return true }

type node struct {
	*Table
	t        *testing.T
	enforced []string
}

func newNode(t *testing.T, s *memoryStore) *node {
	n := &node{t: t}
	n.Table = New(s, cluster.New(t.Context(), lonelyBus{}), func(_ context.Context, user, room string) error {
		n.enforced = append(n.enforced, user+"/"+room)
		return nil
	})
	return n
}

// confirmed takes the result of a change, which this node must have enforced.
func (n *node) confirmed(missing []string, err error) {
	n.t.Helper()
	testkit.Check(n.t, err)
	testkit.Equal(n.t, "missing", missing, nil)
}

func (n *node) cause(user string, issued time.Time) event.Cause {
	why, _ := errors.AsType[event.Dismissal](n.Check(event.Identity{User: user, IssuedAt: issued.Unix()}))
	return why.Cause
}

func TestABanHoldsWhereItWasMadeUntilItLapsesOrIsLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(memoryStore)
		n := newNode(t, s)
		n.confirmed(n.Ban(t.Context(), Ban{User: "eve", Room: "r"}))
		testkit.Equal(t, "the time that a ban without end is kept", s.lastKeep, 0)
		n.confirmed(n.Ban(t.Context(), Ban{User: "mal", Reason: "spam", Until: time.Now().Add(time.Hour)}))
		testkit.Equal(t, "the time that it is kept", s.lastKeep, time.Hour+liftedKeep)
		testkit.Equal(t, "enforced", n.enforced, []string{"eve/r", "mal/"})
		testkit.Equal(t, "the refusal", n.Check(event.Identity{User: "mal"}).Error(), "banned until 2000-01-01T01:00:00Z: spam")
		testkit.Equal(t, "the code", event.AsError(n.CheckRoom("r", "eve")).Code, event.Forbidden)
		testkit.Check(t, errors.Join(n.Check(event.Identity{User: "eve"}), n.CheckRoom("other", "eve"), n.CheckRoom("r", "ada")))

		time.Sleep(time.Hour)
		n.confirmed(n.Unban(t.Context(), "eve", "r"))
		testkit.Check(t, errors.Join(n.Check(event.Identity{User: "mal"}), n.CheckRoom("r", "eve")))
		page, _ := n.List("", 0)
		testkit.Equal(t, "bans", page.Items, nil)
	})
}

func TestABadBanIsNotStored(t *testing.T) {
	s := new(memoryStore)
	for _, ban := range []Ban{
		{}, {User: "a\x00b"}, {User: "eve", Room: "*"},
		{User: "eve", Reason: strings.Repeat("x", maxReason+1)}, {User: "eve", Until: time.Now().Add(-time.Second)},
	} {
		_, err := newNode(t, s).Ban(t.Context(), ban)
		testkit.Equal(t, "the code", event.AsError(err).Code, event.BadRequest)
	}
	testkit.Equal(t, "the store", s.log, nil)
}

func TestARevocationRefusesEarlierTokensAndNeverLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(memoryStore)
		n, before := newNode(t, s), time.Now()
		n.confirmed(n.Revoke(t.Context(), "ada"))
		testkit.Equal(t, "a token made as it returns", n.cause("ada", time.Now()), 0)
		testkit.Equal(t, "the time that it is kept", s.lastKeep, 0)
		time.Sleep(100 * 365 * 24 * time.Hour)
		n.forgetLapsed()
		testkit.Equal(t, "a token of the same second", n.cause("ada", before), event.Revoked)
		n.confirmed(n.Unrevoke(t.Context(), "ada"))
		testkit.Equal(t, "that token afterwards", n.cause("ada", before), 0)
	})
}

func TestRevocationsHaveAQuota(t *testing.T) {
	s := new(memoryStore)
	n, user := newNode(t, s), func(i int) string { return fmt.Sprintf("%0200d", i) }
	for i := range maxRevocationBytes / revocationSize(revocationPrefix+user(0)) {
		_, _ = s.Put(t.Context(), store.Bans, revocationPrefix+user(i), []byte("{}"), 0)
	}
	testkit.Check(t, n.Refresh(t.Context()))
	testkit.Equal(t, "one more", event.AsError(n.MayRevoke(user(-1))).Code, event.LimitReached)
	testkit.Check(t, n.MayRevoke(user(0)))
	n.confirmed(n.Unrevoke(t.Context(), user(0)))
	testkit.Check(t, n.MayRevoke(user(-1)))
}

func TestBansAreListedInPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, new(memoryStore))
		for _, ban := range []Ban{{User: "b"}, {User: "a", Room: "r"}, {User: "a"}} {
			n.confirmed(n.Ban(t.Context(), ban))
			time.Sleep(time.Second)
		}
		n.confirmed(n.Revoke(t.Context(), "a"))
		var pages []string
		for after := ""; pages == nil || after != ""; {
			page, err := n.List(after, 2)
			testkit.Check(t, err)
			text := ""
			for _, ban := range page.Items {
				text += ban.User + "/" + ban.Room + ";"
			}
			pages, after = append(pages, text), page.Next
		}
		testkit.Equal(t, "pages", pages, []string{"a/;a/r;", "b/;"})
		_, err := n.List("AAAA", 2)
		testkit.Equal(t, "the code for a made-up position", event.AsError(err).Code, event.BadRequest)
	})
}

func TestACopyFollowsTheStoreAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(memoryStore)
		n, follower := newNode(t, s), newNode(t, s)
		go follower.Follow(t.Context())
		causeAfter := func(d time.Duration, change func()) event.Cause {
			s.mu.Lock()
			change()
			s.mu.Unlock()
			time.Sleep(d)
			synctest.Wait()
			return follower.cause("eve", time.Now())
		}
		n.confirmed(n.Ban(t.Context(), Ban{User: "eve"}))
		testkit.Equal(t, "after a poll", causeAfter(pollInterval, func() {}), event.Banned)
		testkit.Equal(t, "in an outage", causeAfter(time.Minute, func() { s.outage = event.ErrUnavailable }), event.Banned)
		testkit.Equal(t, "once told that the table is new", causeAfter(0, func() {
			s.outage, s.log, s.epoch = nil, nil, 1
			follower.Missed()
		}), 0)
	})
}

func TestANodeConfirmsOnlyWhatItHasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &memoryStore{staleReads: 3}
		n := newNode(t, s)
		n.confirmed(n.Ban(t.Context(), Ban{User: "eve"}))
		testkit.Equal(t, "the cause", n.cause("eve", time.Now()), event.Banned)
		s.staleReads = 1000
		missing, _ := n.Ban(t.Context(), Ban{User: "mal"})
		testkit.Equal(t, "missing", missing, []string{"here"})
	})
}

func TestTheStoredFormatIsTheFirstReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(memoryStore)
		n := newNode(t, s)
		n.confirmed(n.Ban(t.Context(), Ban{User: "eve", Room: "r", Reason: "spam", Until: time.Now().UTC().Add(time.Hour)}))
		n.confirmed(n.Revoke(t.Context(), "ada"))
		var got []string
		for _, e := range s.log {
			got = append(got, e.Key, string(e.Value))
		}
		testkit.Equal(t, "keys and values", got, []string{
			"ban\x00eve\x00r", `{"since":"2000-01-01T00:00:00Z","until":"2000-01-01T01:00:00Z","reason":"spam"}`,
			"revocation\x00ada", `{"since":"2000-01-01T00:00:00Z"}`,
		})
	})
}
