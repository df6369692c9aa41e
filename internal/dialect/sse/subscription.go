package sse

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/internal/session"
)

// maxRooms keeps an id within the 8 KiB that proxies allow a header: a room takes at most 25 bytes of it.
const maxRooms = 250

// subscription is what a listening stream's request asks for.
type subscription struct {
	credentials session.Credentials
	joins       []session.JoinItem // sorted by room
}

// parseSubscription copies the strings that a connection keeps, or they would keep the whole query in memory.
func parseSubscription(query url.Values, header func(name string) string) (s subscription, err error) {
	rooms := slices.Compact(slices.Sorted(slices.Values(query["room"])))
	switch {
	case len(rooms) == 0:
		return s, event.BadRequest.Errorf("name at least one room, as in %s?room=lobby", Path)
	case len(rooms) > maxRooms:
		return s, event.BadRequest.Errorf("a stream may have at most %d rooms", maxRooms)
	}
	var join session.JoinItem
	var faults [3]error
	join.Last, faults[0] = count(query, "last")
	join.Presence, faults[1] = flag(query, "presence")
	join.State, faults[2] = flag(query, "state")
	if err := cmp.Or(faults[:]...); err != nil {
		return s, err
	}
	cursors := splitID(cmp.Or(header("Last-Event-ID"), query.Get("since")), len(rooms))
	for i, room := range rooms {
		if err := names.CheckRoom(room); err != nil {
			return s, event.AsBadRequest(err)
		}
		join.Room, join.Since = strings.Clone(room), cursors[i]
		s.joins = append(s.joins, join)
	}
	token := query.Get("token")
	if scheme, given, _ := strings.Cut(header("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = given
	}
	s.credentials = session.Credentials{Token: strings.TrimSpace(token), NamesUser: query.Has("user"), User: strings.Clone(query.Get("user"))}
	return s, nil
}

func count(query url.Values, name string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(query.Get(name), "0"))
	if err != nil || n < 0 {
		return 0, event.BadRequest.Errorf("%q must be a whole number, zero or more", name)
	}
	return min(n, math.MaxInt32), nil
}

// flag takes a parameter without a value as true.
func flag(query url.Values, name string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(query.Get(name), "true"))
	if err != nil {
		return false, event.BadRequest.Errorf("%q must be true or false", name)
	}
	return value && query.Has(name), nil
}
