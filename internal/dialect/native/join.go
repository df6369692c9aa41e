package native

import (
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/session"
)

// join reads the fields of a single join, or of one item of "rooms".
func (r *request) join() hub.JoinItem {
	return hub.JoinItem{
		Join:        hub.Join{Room: r.room(), Since: r.text(fieldSince), Last: r.count(fieldLast), Presence: r.flag(fieldPresence), State: r.flag(fieldState)},
		CountUnread: r.has(fieldUnread), UnreadAfter: r.text(fieldUnread),
	}
}

// cost is what the request takes of the client's rate.
func (r *request) cost() int {
	if r.op != opJoin || !r.has(fieldRooms) || r.err != nil {
		return 1
	}
	return session.JoinCost(len(r.joinItems()))
}

// joinItems returns the values in "rooms", or none if that is refused as a whole.
func (r *request) joinItems() (items [][]byte) {
	if r.fields[fieldRooms][0] != '[' {
		r.refuse(`"rooms" must be an array of objects`)
	} else if r.has(fieldRoom) {
		r.refuse(`give "room" or "rooms", not both`)
	}
	if r.err != nil {
		return nil
	}
	for item := range jsontext.Items(r.fields[fieldRooms]) {
		if items = append(items, item); len(items) > session.MaxJoinItems {
			r.err = event.TooLarge.Errorf(`"rooms" may have at most %d items`, session.MaxJoinItems)
			return nil
		}
	}
	return items
}

// handleJoin leaves a fault of the whole request in r.err.
func handleJoin(call *session.Call, r *request) {
	if r.has(fieldRooms) {
		handleJoinMany(call, r)
		return
	}
	switch item, resumes := r.join(), r.has(fieldSince); {
	case r.err != nil:
	case item.CountUnread:
		call.JoinItem(item, func(id session.RequestID, result hub.JoinResult) []byte {
			return addJoined(newReply("ok", id, 32), result.Joined, resumes).Number("unread", int64(result.Unread)).End()
		})
	case resumes:
		call.Join(item.Join, encodeResumed)
	default:
		call.Join(item.Join, encodeJoined)
	}
}

func handleJoinMany(call *session.Call, r *request) {
	texts := r.joinItems()
	if r.err != nil {
		return
	}
	items, resumes := make([]session.JoinItem, len(texts)), make([]bool, len(texts))
	for i, text := range texts {
		var item request
		if text[0] != '{' {
			item.refuse(`an item of "rooms" must be an object, such as {"room":"lobby"}`)
		} else {
			item.scan(text)
		}
		items[i].JoinItem, resumes[i] = item.join(), item.has(fieldSince)
		items[i].Err = item.err
	}
	call.JoinMany(items, func(id session.RequestID, results []hub.JoinResult) []byte {
		i := -1
		return jsontext.List(newReply("ok", id, 48*len(results)), "results", results, func(to []byte, result hub.JoinResult) []byte {
			if i++; result.Err != nil {
				e := event.AsError(result.Err)
				return jsontext.Begin(to).Text("code", string(e.Code)).Text("message", e.Message).End()
			}
			o := addJoined(jsontext.Begin(to), result.Joined, resumes[i])
			if items[i].CountUnread {
				o = o.Number("unread", int64(result.Unread))
			}
			return o.End()
		}).End()
	})
}

func encodeJoined(id session.RequestID, joined hub.Joined) []byte {
	return addJoined(newReply("ok", id, 0), joined, false).End()
}

func encodeResumed(id session.RequestID, joined hub.Joined) []byte {
	return addJoined(newReply("ok", id, 16), joined, true).End()
}

func addJoined(o jsontext.Object, joined hub.Joined, resumes bool) jsontext.Object {
	if o = o.Text("cursor", joined.Cursor); resumes {
		o = o.Flag("recovered", joined.Recovered)
	}
	if joined.Truncated {
		o = o.Flag("truncated", true)
	}
	return o
}
