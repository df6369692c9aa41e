package session

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/internal/event"
)

type metrics struct {
	closes, refusals, limits, errors *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	counter := func(name, label, help string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m := metrics{
		closes:   counter("roomcast_closes_total", "reason", "WebSocket connections that have ended."),
		refusals: counter("roomcast_refusals_total", "cause", "Connections that ended before their upgrade."),
		limits:   counter("roomcast_limits_total", "cause", "WebSocket connections that were ended at a limit of the transport."),
		errors:   counter("roomcast_request_errors_total", "code", "Error frames sent to clients."),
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
	return m
}

// CountRefusal counts a connection that ended before it had a session.
func (m metrics) CountRefusal(cause string) { m.refusals.WithLabelValues(cause).Inc() }

// CountLimit counts a connection that was ended at a limit of its transport.
func (m metrics) CountLimit(cause string) { m.limits.WithLabelValues(cause).Inc() }
