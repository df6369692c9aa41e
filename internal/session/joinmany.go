package session

import (
	"time"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
)

const (
	// MaxJoinItems is how many rooms one request may join.
	MaxJoinItems = 1000
	// joinsPerRequest of them cost as much of the client's rate as one request.
	joinsPerRequest = 10
	// maxAskingPerJoin leaves some of the auth hook's calls to other clients.
	maxAskingPerJoin = 50
	// After askingTime, the backend is not asked about further rooms of a request.
	// Otherwise one that is down would hold the connection for a minute.
	askingTime = 15 * time.Second
)

var errAskedTooLong = event.Unavailable.Errorf("the application's backend took too long over the earlier rooms of this request")

// JoinItem is one room of [Call.JoinMany].
type JoinItem struct {
	hub.JoinItem
	// Err refuses an item that is malformed. Otherwise its room's name has been checked.
	Err error
}

// JoinCost is what a request with some items costs, for [Session.BeginCostly].
func JoinCost(items int) int { return max(1, (items+joinsPerRequest-1)/joinsPerRequest) }

// JoinMany is answered with a result for each item, of which any may have failed.
func (c *Call) JoinMany(items []JoinItem, encode Encode[[]hub.JoinResult]) {
	c.joinMany(items, func(results []hub.JoinResult) {
		failed := false
		for _, result := range results {
			if result.Err != nil {
				failed = true
				c.session.server.errors.WithLabelValues(string(event.AsError(result.Err).Code)).Inc()
			}
		}
		if failed && c.id == NoID { // no failure goes untold
			c.finish(encode(NoID, results))
		} else {
			answer(c, encode, results, nil)
		}
	})
}

// JoinItem is [Call.Join] with all that an item may ask for.
func (c *Call) JoinItem(item hub.JoinItem, encode Encode[hub.JoinResult]) {
	c.joinMany([]JoinItem{{JoinItem: item}}, func(results []hub.JoinResult) { answer(c, encode, results[0], results[0].Err) })
}

func (c *Call) joinMany(items []JoinItem, done func([]hub.JoinResult)) {
	if !c.signedIn() {
		return
	}
	s := c.session
	j := &joinRights{session: s, items: items, batch: s.client.JoinMany(len(items), done), askUntil: s.conn.Transport().Loop().Now() + askingTime}
	j.decide()
	c.pause()
}

// joinRights decides on a request's items in order, and asks the backend about several at a time.
type joinRights struct {
	session      *Session
	items        []JoinItem
	batch        *hub.JoinBatch
	next, asking int
	askUntil     time.Duration
}

func (j *joinRights) decide() {
	s := j.session
	user, loop := s.client.User(), s.conn.Transport().Loop()
	for j.next < len(j.items) && j.asking < maxAskingPerJoin {
		index, item := j.next, &j.items[j.next]
		if j.next++; item.Err != nil {
			j.batch.Refuse(index, item.Err)
			continue
		}
		switch verdict := s.server.Rules().Decide(user, s.grants, access.Read, item.Room); {
		case verdict == access.Allow:
			j.batch.Start(index, item.JoinItem)
		case verdict == access.Deny:
			j.batch.Refuse(index, access.Denial(access.Read, item.Room))
		case s.closed || loop.Now() > j.askUntil:
			j.batch.Refuse(index, errAskedTooLong)
		default:
			j.asking++
			// The loop's Post also runs after the connection has closed, and the batch needs every item.
			s.server.AskBackend(access.Read, user, item.Room, func(err error) { loop.Post(func() { j.takeVerdict(index, err) }) })
		}
	}
}

func (j *joinRights) takeVerdict(index int, err error) {
	s, item := j.session, j.items[index].JoinItem
	if err == nil && s.server.Rules().Decide(s.client.User(), s.grants, access.Read, item.Room) == access.Deny {
		err = access.Denial(access.Read, item.Room) // the rules were reloaded meanwhile
	}
	if j.asking--; err != nil {
		j.batch.Refuse(index, err)
	} else {
		j.batch.Start(index, item)
	}
	j.decide()
}
