package history

import (
	"fmt"
	"testing"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

func TestWhatWasReadIsBroughtUpToDateBeforeItIsSent(t *testing.T) {
	s, names := new(shard), new(cursorNames)
	s.names.Store(names)
	s.recent.limit = 1 << 20
	s.recent.reset(0)
	add := func(data string, change *store.Change) Record {
		s.position.Seq++
		r := store.Followed{Room: "r", Message: store.Message{Seq: s.position.Seq, Data: []byte(data), Purge: data == "purge"}, Change: change}
		s.recent.add(r)
		return Record{r.Seq, names.event("r", r)}
	}
	read := []Record{add("a", nil), add("b", nil), add("c", nil), add("c2", &store.Change{Target: 3})}
	readAt := event.Position{Seq: 4}
	add("a2", &store.Change{Target: 1})
	add("a3", &store.Change{Target: 1})
	add("", &store.Change{Target: 3, Deletes: true})

	got, ok := s.refresh("r", read, readAt)
	var texts []string
	for _, r := range got {
		texts = append(texts, string(r.Event.Data))
	}
	if !ok || fmt.Sprint(texts) != "[a3 b]" || string(read[0].Event.Data) != "a" {
		t.Errorf("got %v, %t, and the shared records begin with %s", texts, ok, read[0].Event.Data)
	}
	add("purge", nil)
	if _, ok := s.refresh("r", read, readAt); ok {
		t.Error("they need no new read after a purge")
	}
	s.recent.reset(s.position.Seq)
	if _, ok := s.refresh("r", read, readAt); ok {
		t.Error("they need no new read when the changes are not known")
	}
}
