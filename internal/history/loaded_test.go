package history

import (
	"testing"

	"github.com/roomcast/roomcast/internal/store"
)

func TestLoadedMessagesServeOneReadOfAnUnchangedRoom(t *testing.T) {
	var cache indexCache
	var index store.Index
	load := func() {
		index = store.Index{}
		records := []store.Followed{{Message: store.Message{Seq: 2}}, {Message: store.Message{Seq: 4}}, {Message: store.Message{Seq: 5}, Floor: 2}, {Message: store.Message{Seq: 9}}}
		for _, r := range records {
			index.Add(r)
		}
		cache.loaded.keep("r", index, records)
	}
	load()
	if got := cache.loaded.take("r", index.Entries); len(got) != 2 || got[0].Seq != 4 || got[1].Seq != 9 {
		t.Errorf("got %v, want the messages 4 and 9", got)
	}
	if got := cache.loaded.take("r", index.Entries); got != nil {
		t.Errorf("a second read got %v", got)
	}
	load()
	cache.add(store.Followed{Room: "r", Message: store.Message{Seq: 10, Purge: true}}, 0)
	if got := cache.loaded.take("r", index.Entries); got != nil || cache.loaded.bytes != 0 {
		t.Errorf("after a purge, got %v, and %d bytes are counted", got, cache.loaded.bytes)
	}
}
