package session

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/hub"
)

const (
	// maxReviewing is how many members the backend is asked about at a time. It leaves
	// most of the auth hook's calls to clients' requests.
	maxReviewing = 16
	// After maxUnanswered questions in a row without a verdict, the backend counts as down.
	maxUnanswered = 64
)

// doubtful is a membership that the backend has to decide on after a reload.
type doubtful struct {
	session *Session
	room    string
	// vetted says that a backend has allowed it before, so that it is kept if there is no answer.
	vetted bool
}

// ReviewMembers takes clients out of the rooms that the rules in force no longer let them
// read. The backend decides on those that a rule has newly left to it, and with newBackend on all
// that are left to it. That takes as long as it takes, so the caller is given askBackend to run.
func (sv *Server) ReviewMembers(ctx context.Context, former access.Rules, newBackend bool) (askBackend func(), err error) {
	var doubts []doubtful
	rules := sv.Rules()
	_, err = sv.Hub.Visit(ctx, sv.Hub.Clients(), func(c *hub.Client) bool {
		s, ours := c.Member().(*Session)
		if !ours {
			return false
		}
		for _, room := range c.Rooms() {
			switch rules.Decide(c.User(), s.grants, access.Read, room) {
			case access.Deny:
				c.Remove(room, "forbidden")
			case access.AskBackend:
				if vetted := former.Decide(c.User(), s.grants, access.Read, room) == access.AskBackend; newBackend || !vetted {
					doubts = append(doubts, doubtful{s, room, vetted})
				}
			}
		}
		return true
	})
	return func() { resolveDoubts(ctx, doubts) }, err
}

func resolveDoubts(ctx context.Context, doubts []doubtful) {
	var unanswered atomic.Int64
	var running errgroup.Group
	running.SetLimit(maxReviewing)
	for i := 0; i < len(doubts) && ctx.Err() == nil; i++ {
		running.Go(func() error {
			backendDown := unanswered.Load() >= maxUnanswered
			switch answered, _ := flow.Result(ctx, func(done func(bool, error)) { doubts[i].resolve(backendDown, done) }); {
			case !answered:
				unanswered.Add(1)
			case !backendDown:
				unanswered.Store(0)
			}
			return nil
		})
	}
	_ = running.Wait()
}

// resolve calls done also if the connection has closed, and says whether there was a verdict.
func (d doubtful) resolve(backendDown bool, done func(answered bool, _ error)) {
	s := d.session
	post := s.conn.Transport().Loop().Post
	// A later reload, or a new token, may have taken the matter from the backend.
	stillOpen := func() bool {
		return !s.closed && s.server.Rules().Decide(s.client.User(), s.grants, access.Read, d.room) == access.AskBackend
	}
	conclude := func(err error) {
		answered := err == nil || event.AsError(err).Code == event.Forbidden
		if err != nil && (answered || !d.vetted) && stillOpen() {
			s.client.Remove(d.room, "forbidden")
		}
		done(answered, nil)
	}
	post(func() {
		switch {
		case !stillOpen():
			done(true, nil)
		case backendDown:
			conclude(event.Unavailable.Errorf("the backend is down"))
		default:
			s.server.AskBackend(access.Read, s.client.User(), d.room, func(err error) { post(func() { conclude(err) }) })
		}
	})
}
