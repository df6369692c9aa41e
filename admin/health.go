package admin

import (
	"errors"
	"net/http"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/embedded"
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
		state, link, status := readiness(hub, bus), bus.Status(), http.StatusServiceUnavailable
		if state == stateReady {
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

const (
	stateStarting = "starting"
	stateReady    = "ready"
	stateDraining = "draining"
	// In these two the node still serves its clients, and any that arrive.
	stateUnwritable = "unwritable"
	stateCatchingUp = "catching_up"
)

// readiness is the status that /readyz gives.
func readiness(hub *rooms.Hub, bus *bus.Bus) string {
	state, server := stateOf(hub), embedded.Of(bus)
	if server == nil || state == stateDraining {
		return state
	}
	switch health := server.Health(); {
	case !health.Writable:
		return stateUnwritable
	case !health.CaughtUp && state == stateReady:
		return stateCatchingUp
	}
	return state
}

func stateOf(hub *rooms.Hub) string {
	switch why, refused := errors.AsType[rooms.Dismissal](hub.Admitting()); {
	case !refused:
		return stateReady
	case why.Cause == rooms.Draining:
		return stateDraining
	}
	return stateStarting
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}
