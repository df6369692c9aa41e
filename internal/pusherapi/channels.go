package pusherapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/presence"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

// maxListed bounds the API's lists, which have no pages.
const maxListed = 100_000

// info says which attributes of a channel are asked for.
type info struct{ users, subscriptions, cache bool }

func parseInfo(list string) (i info, err error) {
	for name := range strings.SplitSeq(list, ",") {
		switch strings.TrimSpace(name) {
		case "":
		case "user_count":
			i.users = true
		case "subscription_count":
			i.subscriptions = true
		case "cache":
			i.cache = true
		default:
			return i, event.BadRequest.Errorf(`"info" lists user_count, subscription_count or cache, and not %.50q`, name)
		}
	}
	return i, nil
}

// attributes describes a channel. What was not asked for is nil.
type attributes struct {
	Occupied      *bool           `json:"occupied,omitempty"`
	Users         *int            `json:"user_count,omitempty"`
	Subscriptions *int            `json:"subscription_count,omitempty"`
	Cache         json.RawMessage `json:"cache,omitempty"`
}

// of leaves out the cache, and what does not apply to the channel.
func (i info) of(channel pusherwire.Channel, counts control.Occupancy) (a attributes) {
	if i.users && channel.IsPresence() {
		a.Users = &counts.Users
	}
	if i.subscriptions {
		a.Subscriptions = &counts.Connections
	}
	return a
}

// checkAnswered refuses a result that lacks some nodes' part, since Pusher's answers have no field to say so.
func checkAnswered(missing []string) error {
	if len(missing) > 0 {
		return event.Unavailable.Errorf("a node did not answer: %s", strings.Join(missing, ", "))
	}
	return nil
}

// count has no entry for a channel that is empty. It leaves out the nodes that it names as missing.
func (a *API) count(ctx context.Context, channels ...pusherwire.Channel) (_ map[pusherwire.Channel]control.Occupancy, missing []string) {
	rooms, counts := make([]string, len(channels)), map[pusherwire.Channel]control.Occupancy{}
	for i, channel := range channels {
		rooms[i] = channel.Room()
	}
	page := a.control.NamedRooms(ctx, rooms)
	for _, o := range page.Items {
		channel, _ := pusherwire.ChannelOf(o.Room)
		counts[channel] = o
	}
	return counts, page.Missing
}

var errNotPresence = event.BadRequest.Errorf("only presence channels have users and a user_count")

func (a *API) listChannels(ctx context.Context, c call) (any, error) {
	prefix := pusherwire.Channel(c.query.get("filter_by_prefix"))
	wanted, err := parseInfo(c.query.get("info"))
	switch {
	case err != nil:
		return nil, err
	case wanted.users && !prefix.IsPresence():
		return nil, event.BadRequest.Errorf("user_count needs a filter_by_prefix that starts with presence-")
	case wanted.cache:
		return nil, event.BadRequest.Errorf("the cache is shown for one channel at a time")
	}
	channels := map[pusherwire.Channel]attributes{}
	for q := (control.RoomQuery{Prefix: prefix.Room(), Limit: maxListed}); ctx.Err() == nil; {
		page := a.control.Rooms(ctx, q)
		if err := checkAnswered(page.Missing); err != nil {
			return nil, err
		}
		for _, o := range page.Items {
			channel, _ := pusherwire.ChannelOf(o.Room)
			if _, isOwn := channel.User(); !isOwn {
				channels[channel] = wanted.of(channel, o)
			}
		}
		if len(channels) > maxListed {
			return nil, event.TooLarge.Errorf("more than %d channels are occupied; narrow the list with filter_by_prefix", maxListed)
		}
		if q.After = page.Next; q.After == "" {
			return map[string]any{"channels": channels}, nil
		}
	}
	return nil, ctx.Err()
}

func (a *API) showChannel(ctx context.Context, c call, channel pusherwire.Channel) (any, error) {
	wanted, err := parseInfo(c.query.get("info"))
	switch err = cmp.Or(channel.Check(), err); {
	case err != nil:
		return nil, err
	case wanted.users && !channel.IsPresence():
		return nil, errNotPresence
	case wanted.cache && !channel.IsCache():
		return nil, event.BadRequest.Errorf("only cache channels have a cache")
	}
	counts, missing := a.count(ctx, channel)
	if err := checkAnswered(missing); err != nil {
		return nil, err
	}
	answer := wanted.of(channel, counts[channel])
	if answer.Occupied = new(counts[channel].Connections > 0); wanted.cache {
		answer.Cache, err = a.showCache(ctx, channel)
	}
	return answer, err
}

func (a *API) showCache(ctx context.Context, channel pusherwire.Channel) (json.RawMessage, error) {
	value, err := a.hub.Slot(ctx, channel.Room(), pusherwire.CacheSlot)
	if e, left, found := pusherwire.Cached(value); found {
		return fmt.Appendf(nil, `{"data":%s,"ttl":%d}`, e.Data, (left+time.Second-1)/time.Second), nil
	}
	return json.RawMessage("null"), err
}

func (a *API) listUsers(ctx context.Context, channel pusherwire.Channel) (any, error) {
	if err := channel.Check(); err != nil || !channel.IsPresence() {
		return nil, cmp.Or(err, errNotPresence)
	}
	type user struct {
		ID string `json:"id"`
	}
	users := []user{}
	for q := (presence.Query{Room: channel.Room(), Limit: maxListed}); ; {
		page, err := a.hub.Present(ctx, q)
		if err = cmp.Or(err, checkAnswered(page.Missing)); err != nil {
			return nil, err
		}
		for _, p := range page.Items {
			users = append(users, user{p.User})
		}
		if q.After = page.Next; q.After == "" || len(users) >= maxListed {
			return map[string]any{"users": users}, nil
		}
	}
}
