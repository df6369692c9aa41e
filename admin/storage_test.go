package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

type absentNode struct {
	Name      string
	HoldsCopy bool `json:"holds_copy"`
}

func (g gateway) absent() []absentNode {
	g.t.Helper()
	return decode[struct {
		Nodes []absentNode `json:"absent_nodes"`
	}](g.t, g.ok("GET /nodes", "")).Nodes
}

type use struct {
	Bytes    int64
	MaxBytes int64 `json:"max_bytes"`
}

type storeHealth struct {
	Status, Cause  string
	Streams        int
	Down           int `json:"streams_down"`
	History, State *use
	Fullest        *use `json:"fullest_stream"`
}

func (g gateway) store() storeHealth {
	g.t.Helper()
	return decode[storeHealth](g.t, g.ok("GET /store", ""))
}

func TestStorageOfRoomsAndOfTheStore(t *testing.T) {
	t.Parallel()
	nats := gatewaytest.NewNATS(t).Start()
	g := start(t, "--nats-url", nats.URL(), "--history-max-bytes", "64MiB", "--state-max-bytes", "2MiB", "--config", gatewaytest.File(t, "rules.toml", `
		[[rooms]]
		match = "short"
		history-size = 2
		history-ttl = "1h"
		state-ttl = "1m"
		[[rooms]]
		match = "live"
		history = false`))
	testkit.Equal(t, "the state before its first use", g.store().State, &use{0, 2 << 20})
	g.expect("GET /rooms/live/storage", "", `{"state":{"slots":0}}`)
	g.expect("GET /rooms/short/storage", "", `{"history":{"messages":0,"bytes":0,"max_messages":2,"ttl_ms":3600000},"state":{"slots":0,"ttl_ms":60000}}`)

	var last string
	for range 3 {
		last = g.Publish("short", `"`+strings.Repeat("x", 10_000)+`"`)
	}
	g.ok("POST /rooms/short/messages", `{"slot":"s","data":1}`)
	for _, want := range []int{2, 1} {
		got := decode[struct {
			History struct{ Messages, Bytes int }
			State   struct{ Slots int }
		}](t, g.ok("GET /rooms/short/storage", ""))
		if got.History.Messages != want || got.History.Bytes/10_000 != want || got.State.Slots != 1 {
			t.Errorf("got %+v, want %d messages and a slot", got, want)
		}
		if want == 2 {
			if s := g.store(); s.Status != "up" || s.Fullest.Bytes < 20_000 || s.History.Bytes < s.Fullest.Bytes || s.State.Bytes == 0 ||
				s.History.MaxBytes != 64<<20 || s.Fullest.MaxBytes != 3<<20 {
				t.Errorf("the store is %s", g.ok("GET /store", ""))
			}
			g.ok("DELETE /rooms/short/messages/"+last, "")
		}
	}

	nats.Stop()
	g.AwaitMetric("roomcast_bus_connected", 0)
	testkit.Equal(t, "the store without NATS", g.store(), storeHealth{Status: "down", Cause: "not connected to NATS", Streams: 18, Down: 18})
	g.refused("GET /rooms/short/storage", "", http.StatusServiceUnavailable, "unavailable", "")
	nats.Start()
	testkit.Eventually(t, "the store to be up", func() bool { return g.store().Status == "up" })
}

func TestBanOfALengthAndBansOfOneUser(t *testing.T) {
	t.Parallel()
	g := start(t)
	for _, path := range []string{"/users/bo/ban", "/users/bob/ban", "/rooms/r/bans/bob", "/users/bob%20/ban", "/users/bobby/ban"} {
		g.expect("PUT "+path, `{"duration_ms":31536000000}`, `{}`)
	}
	g.expectKeys("/bans?user=bob&limit=1", "bob", "bob r")
	g.expectKeys("/bans?user=Bob")
	ban := decode[struct {
		Items []struct{ Since, Until time.Time }
	}](t, g.ok("GET /bans?user=bo", "")).Items[0]
	testkit.Equal(t, "the ban's length", ban.Until.Sub(ban.Since).Round(time.Minute), 365*24*time.Hour)

	for _, body := range []string{`{"duration_ms":0}`, `{"duration_ms":1.5}`, `{"duration_ms":9000000000000000}`, `{"duration_ms":1000,"until":"2099-01-31T12:00:00Z"}`} {
		g.refused("PUT /users/eve/ban", body, http.StatusBadRequest, "bad_request", "duration_ms")
	}
	g.refused("GET /bans?user=a%00b", "", http.StatusBadRequest, "bad_request", "control character")
}
