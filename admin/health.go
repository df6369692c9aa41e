package admin

import (
	"net/http"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/rooms"
)

// Health serves /healthz, which is 200 while the process runs, and /readyz. That is 200 from
// when the store has been reached until draining starts, except while the node's own copy of
// the store cannot be written or is behind. An outage of the bus shows only in the body: it
// hits all nodes at once, and a 503 would make the load balancer remove them all. Neither
// route needs a key or involves a loop.
func Health(hub *rooms.Hub, bus *bus.Bus) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		respond(w, map[string]string{"status": "ok"})
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		state, link, status := (*control.Control)(hub).Status(), bus.Status(), http.StatusServiceUnavailable
		if state == control.Ready {
			status = http.StatusOK
		}
		send(w, status, jsonType, encode(struct {
			Status string `json:"status"`
			Bus    string `json:"bus"`
			Store  string `json:"store"`
		}{state, upOrDown(link.Connected), upOrDown(link.StoreUp)}))
	})
	return mux
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}
