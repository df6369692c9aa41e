package control

import (
	"context"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// usersPerQuestion of the longest ids fit a question to the other nodes.
	usersPerQuestion = 500
	// maxLookups is the most users that are looked up one by one beside a node of the first release.
	maxLookups = 100
)

// onlineAnswers collects the answers to questions that are asked together.
type onlineAnswers struct {
	mu      sync.Mutex
	online  map[string]bool // has every user who was asked for
	missing []string
}

func (a *onlineAnswers) add(users, missing []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, user := range users {
		if _, asked := a.online[user]; asked {
			a.online[user] = true
		}
	}
	a.missing = append(a.missing, missing...)
}

// Online returns those of some users who have a connection on any node, once each and in the
// given order. missing names the nodes that did not answer.
func (c *Control) Online(ctx context.Context, users []string) (online, missing []string, err error) {
	answers := &onlineAnswers{online: make(map[string]bool, len(users))}
	distinct := make([]string, 0, len(users))
	for i, user := range users {
		if err := names.CheckUser(user); err != nil {
			return nil, nil, event.BadRequest.Errorf(`"users[%d]": %s`, i, err)
		}
		if _, repeated := answers.online[user]; !repeated {
			answers.online[user], distinct = false, append(distinct, user)
		}
	}
	var asking errgroup.Group
	// The first release knows no such question, but it lists its connections.
	switch upgraded := store.Of(c.opts.Bus).CheckUpgraded("") == nil; {
	case upgraded:
		for some := range slices.Chunk(distinct, usersPerQuestion) {
			asking.Go(func() error {
				found, missing := c.calls.online.Ask(ctx, some)
				answers.add(slices.Concat(found...), missing)
				return nil
			})
		}
	case len(distinct) <= maxLookups:
		for _, user := range distinct {
			asking.Go(func() error { return c.findConnected(ctx, ConnectionQuery{User: user, Limit: 1}, answers) })
		}
	default:
		asking.Go(func() error { return c.findConnected(ctx, ConnectionQuery{Limit: math.MaxInt}, answers) })
	}
	err = asking.Wait()
	online = slices.DeleteFunc(distinct, func(user string) bool { return !answers.online[user] })
	return online, slices.Compact(slices.Sorted(slices.Values(answers.missing))), err
}

// findConnected reads all pages, unless the query is for one user.
func (c *Control) findConnected(ctx context.Context, q ConnectionQuery, answers *onlineAnswers) error {
	for ctx.Err() == nil {
		page, err := c.Connections(ctx, q)
		users := make([]string, len(page.Items))
		for i, connection := range page.Items {
			users[i] = connection.User
		}
		answers.add(users, page.Missing)
		if q.After = page.Next; err != nil || q.After == "" || q.User != "" {
			return err
		}
	}
	return ctx.Err()
}

func (c *Control) onlineHere(_ context.Context, users []string) (online []string, _ error) {
	for _, user := range users {
		if c.hub.HasClientOf(user) {
			online = append(online, user)
		}
	}
	return online, nil
}
