package admin

import (
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/history"
)

func (a *api) editMessage(c *call) (any, error) {
	body := c.body(a.messageBytes(), "data", "encoding")
	data, binary := body.payload()
	if body.err != nil {
		return nil, body.err
	}
	return a.change(c, history.Change{Room: c.room, Target: c.cursor, Data: data, Binary: binary})
}

func (a *api) deleteMessage(c *call) (any, error) {
	return a.change(c, history.Change{Room: c.room, Target: c.cursor, Delete: true})
}

func (a *api) change(c *call, change history.Change) (any, error) {
	cursor, err := (*control.Control)(a.Hub).Hub().Change(c.workContext(), change)
	return receipt{Cursor: cursor}, err
}

func (a *api) eraseUser(c *call) (any, error) {
	messages, err := (*control.Control)(a.Hub).Hub().EraseUser(c.detachedContext(), c.user)
	return map[string]int{"messages": messages}, err
}

func (s scrape) changes(opts Options) {
	stats := (*control.Control)(opts.Hub).Hub().ChangeStats()
	for kind, count := range map[string]uint64{"edit": stats.Edits, "delete": stats.Deletes} {
		s.counter("roomcast_message_changes_total", "Messages edited or deleted through this node.", float64(count), "kind", kind)
	}
	s.gauge("roomcast_erasures_pending", "Replaced, deleted or purged texts that this node has yet to erase from the store's files.", float64(stats.Waiting))
	for result, count := range map[string]uint64{"erased": stats.Erased, "skipped": stats.Discarded} {
		s.counter("roomcast_erasures_total", "Texts that this node erased from the store's files, or only deleted because --history-max-bytes ran short.", float64(count), "result", result)
	}
}
