package admin

import (
	"net/http"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/jsontext"
)

// slotOf refuses an empty name, with which the value would become a message.
func slotOf(o *object) string {
	slot := o.text("slot")
	if string(o.value("slot")) == `""` {
		o.refuse("slot", "cannot be empty")
	}
	return slot
}

func (a *api) listState(c *call) (any, error) {
	page, err := (*control.Control)(a.Hub).Hub().Slots(c.workContext(), c.room, c.query.Get("after"), c.limit)
	return statePage(page), err
}

// statePage is put together by hand, because encoding/json would rewrite the data.
type statePage event.Page[*event.Event]

func (page statePage) respond(w http.ResponseWriter) {
	appendValue := func(to []byte, e *event.Event) []byte {
		return event.AddData(jsontext.Begin(to).Text("slot", e.Slot).Text("user", e.User).Number("ts", e.Time), e.Data, e.Binary).End()
	}
	send(w, http.StatusOK, jsonType, append(jsontext.List(jsontext.Begin(nil), "items", page.Items, appendValue).Text("next", page.Next).End(), '\n'))
}

func (s scrape) state(opts Options) {
	stats := (*control.Control)(opts.Hub).Hub().StateStats()
	for stored, count := range map[string]uint64{"true": stats.Stored, "false": stats.Volatile} {
		s.counter("roomcast_slot_writes_total", "Slots that were set or cleared through this node.", float64(count), "stored", stored)
	}
	s.counter("roomcast_state_conflations_total", "Times that a member fell behind a room's state, and went on with only the newest values.", float64(stats.Conflated))
	s.counter("roomcast_state_loads_total", "Times that this node read a room's state from the store.", float64(stats.Loads))
	s.counter("roomcast_state_repairs_total", "Times that this node missed changes of slots on their way from NATS, and read its rooms' state again.", float64(stats.Repairs))
	s.counter("roomcast_state_rewrites_total", "Times that this node rewrote all slots, to remove former values from the store's files.", float64(stats.Rewrites))
	s.flag("roomcast_state_erasing", "1 while this node has yet to remove purged or erased slot values from the store's files.", stats.Erasing)
	s.gauge("roomcast_state_bytes", "Bytes that all rooms' slots took in the store when this node last asked.", float64(stats.StoredBytes))
	s.gauge("roomcast_state_cache_bytes", "Bytes of this node's copies of rooms' state.", float64(stats.CachedBytes))
}
