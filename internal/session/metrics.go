package session

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
)

type metrics struct {
	closes, refusals, limits, errors *prometheus.CounterVec
	dialects                         *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	counter := func(name, label, help string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m := metrics{
		closes:   counter("roomcast_closes_total", "reason", "Connections that have ended."),
		refusals: counter("roomcast_refusals_total", "cause", "Connections that ended before they became a WebSocket or a stream."),
		limits:   counter("roomcast_limits_total", "cause", "Connections that were ended at a limit of the transport."),
		errors:   counter("roomcast_request_errors_total", "code", "Error frames sent to clients."),
		dialects: promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
			Name: "roomcast_dialect_connections", Help: "Clients that have signed in, by the protocol that they speak.",
		}, []string{"dialect"}),
	}
	// A series that starts at zero shows its first event in a rate.
	for _, reason := range reasons {
		m.closes.WithLabelValues(string(reason))
	}
	for _, code := range []event.Code{
		event.BadRequest, event.Unauthorized, event.Forbidden, event.TooLarge,
		event.RateLimited, event.LimitReached, event.Unavailable, event.Internal,
	} {
		m.errors.WithLabelValues(string(code))
	}
	for _, cause := range []string{"timeout", "malformed", "too_large", "not_found", "not_websocket", "origin", "tls", "abandoned", "overload", "unavailable"} {
		m.refusals.WithLabelValues(cause)
	}
	for _, cause := range []string{"queue_full", "message_timeout", "ping_timeout", "stalled", "overload"} {
		m.limits.WithLabelValues(cause)
	}
	for _, dialect := range []string{hub.Native, hub.Pusher, hub.SSE} {
		m.dialects.WithLabelValues(dialect)
	}
	return m
}

// CountRefusal counts a connection that ended before it had a session.
func (m metrics) CountRefusal(cause string) { m.refusals.WithLabelValues(cause).Inc() }

// CountLimit counts a connection that was ended at a limit of its transport.
func (m metrics) CountLimit(cause string) { m.limits.WithLabelValues(cause).Inc() }
