package presence

import "github.com/roomcast/roomcast/internal/event"

// Query asks for a page of a room's users, in the order of their ids.
type Query struct {
	Room string
	// After is the previous page's Next.
	After string
	Limit int
}

// Present is a user in a room.
type Present struct {
	User string
	// Info is JSON, or empty.
	Info string
	// Status is JSON, or empty.
	Status string
}

// Page answers a [Query].
type Page struct {
	event.Page[Present]
	// Count is of all pages.
	Count int
}

// List calls done, on the bus's receiver, with a page of about maxBytes at most.
// It reflects every join and leave that any node had answered before the call.
func (t *Tracker) List(q Query, maxBytes int, done func(Page, error)) {
	t.bus.Sync(func(missing []string, err error) {
		if err != nil {
			done(Page{}, err)
			return
		}
		r := t.Open(q.Room)
		answer := func() {
			r.mu.Lock()
			page := r.roster.page(q.After, event.PageSize(q.Limit), maxBytes)
			r.roster.release()
			r.mu.Unlock()
			r.Close()
			page.Missing = missing
			done(page, nil)
		}
		if r.Load(answer) {
			answer()
		}
	})
}

func (ro *roster) page(after string, limit, maxBytes int) (page Page) {
	page.Count = ro.users.Len()
	size := 0
	ro.users.Ascend(after+"\x00", func(user string, v visitor) bool {
		status := ro.details.of(user).status.Value
		size += 2*len(user) + len(v.info) + len(status) + event.Overhead/4
		if taken := len(page.Items); taken == limit || taken > 0 && size > maxBytes {
			page.Next = page.Items[taken-1].User
			return false
		}
		page.Items = append(page.Items, Present{user, v.info, status})
		return true
	})
	return page
}
