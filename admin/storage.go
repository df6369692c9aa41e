package admin

import (
	"strings"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/embedded"
	"github.com/roomcast/roomcast/internal/store"
)

type storeHealth struct {
	Status        string `json:"status"`
	Cause         string `json:"cause,omitempty"`
	External      bool   `json:"external"`
	Streams       int    `json:"streams"`
	StreamsDown   int    `json:"streams_down"`
	Copies        int    `json:"copies,omitempty"`
	CopiesUp      int    `json:"copies_up,omitempty"`
	History       *use   `json:"history,omitempty"`
	FullestStream *use   `json:"fullest_stream,omitempty"`
	State         *use   `json:"state,omitempty"`
	Bans          *use   `json:"bans,omitempty"`
}

type use struct {
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
}

// showStore succeeds while the store is away, which is when it is needed.
func (a *api) showStore(c *call) (any, error) {
	h := (*control.Control)(a.Hub).StoreHealth(c.workContext())
	answer := storeHealth{
		Status: "up", External: embedded.Of(a.Bus) == nil, Streams: h.Streams, StreamsDown: h.Down, Copies: h.Copies, CopiesUp: h.CopiesUp,
		History: (*use)(h.History), FullestStream: (*use)(h.FullestShard), State: (*use)(h.State), Bans: (*use)(h.Bans),
	}
	if h.Down > 0 {
		answer.Status, answer.Cause = "down", strings.TrimPrefix(h.Cause.Error(), store.ErrUnavailable.Error()+": ")
	} else if h.CopiesUp < h.Copies {
		answer.Status = "degraded"
	}
	return answer, nil
}

type roomStorage struct {
	History *roomHistory `json:"history,omitempty"`
	State   roomState    `json:"state"`
}

type roomHistory struct {
	Messages    int   `json:"messages"`
	Bytes       int64 `json:"bytes"`
	OldestTS    int64 `json:"oldest_ts,omitempty"`
	MaxMessages int   `json:"max_messages"`
	TTLMS       int64 `json:"ttl_ms"`
}

type roomState struct {
	Slots int   `json:"slots"`
	TTLMS int64 `json:"ttl_ms,omitempty"`
}

func (a *api) showRoomStorage(c *call) (any, error) {
	s, err := (*control.Control)(a.Hub).Hub().Storage(c.workContext(), c.room)
	answer := roomStorage{State: roomState{s.Slots, s.SlotTTL.Milliseconds()}}
	if h := s.History; h != nil {
		answer.History = &roomHistory{h.Messages, h.Bytes, h.Oldest, h.Limits.Size, h.Limits.TTL.Milliseconds()}
	}
	return answer, err
}
