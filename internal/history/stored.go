package history

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// Rooms lists the rooms that have history, in the order of their names.
func (h *History) Rooms(ctx context.Context, prefix, after string, limit int) (page event.Page[string], err error) {
	var names, found []string
	for shard := range h.shards {
		err := h.reads.run(ctx, func(ctx context.Context) error {
			counts, err := h.store.CountRooms(ctx, shard, 0)
			for room := range counts {
				if room > after && strings.HasPrefix(room, prefix) {
					names = append(names, room)
				}
			}
			return err
		})
		if err != nil {
			return page, err
		}
	}
	slices.Sort(names)
	limit = event.PageSize(limit)
	for i := 0; i < len(names) && len(found) <= limit; i++ {
		has, err := h.hasHistory(ctx, names[i])
		if err != nil {
			return page, err
		}
		if has {
			found = append(found, names[i])
		}
	}
	return event.CutPage(found, limit, func(room string) string { return room }, nil), nil
}

// hasHistory is false for a room whose records are only a purge, or have expired.
func (h *History) hasHistory(ctx context.Context, room string) (bool, error) {
	var newest store.Followed
	err := h.reads.run(ctx, func(ctx context.Context) (err error) {
		newest, err = h.store.Newest(ctx, room)
		return err
	})
	if err != nil || newest.Floor == 0 && newest.Change == nil {
		return newest.Seq != 0 && !newest.Purge && time.Since(time.UnixMilli(newest.Time)) < h.store.Limits(room).TTL, err
	}
	view, err := h.shardOf(room).retained(ctx, room)
	return len(view.Entries) > 0, err
}
