package history

import "github.com/roomcast/roomcast/internal/event"

// fit cuts a page to maxBytes at the end that is far from its query's cursor. The index
// that chose its messages knows only their stored size, to which base64 adds a third.
func (page *Page) fit(maxBytes int, forward bool) {
	all, size := page.Messages, 0
	for count := range all {
		next, kept := all[count], all[:count]
		if !forward {
			next, kept = all[len(all)-1-count], all[len(all)-count:]
		}
		if size += event.Size(next) + len(next.Room) + len(next.User); size > maxBytes && count > 0 {
			page.Messages, page.More, page.Truncated = kept, true, false
			return
		}
	}
}
