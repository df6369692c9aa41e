package admin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/embedded"
)

// registerMetrics returns the counter of the API's own answers.
func registerMetrics(opts Options) *prometheus.CounterVec {
	answers := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "roomcast_admin_requests_total", Help: "Responses of the admin API, by code: ok, or the error's code.",
	}, []string{"code"})
	// Start each series at zero, or Prometheus's rate() would miss its first event.
	answers.WithLabelValues(codeOK)
	for code := range statuses {
		answers.WithLabelValues(string(code))
	}
	opts.Metrics.MustRegister(
		answers,
		prometheus.CollectorFunc(func(to chan<- prometheus.Metric) {
			s := scrape{to}
			s.node(opts)
			s.rooms(opts)
			s.retention(opts)
			s.changes(opts)
			s.state(opts)
			s.loops(opts)
			s.bus(opts)
			s.ownStore(opts)
		}),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return answers
}

// scrape reads the counts that the hub, the loops and the bus keep anyway, so that metrics add
// no work to delivering a message. No reading waits for a loop.
type scrape struct {
	to chan<- prometheus.Metric
}

// emit takes labels as pairs of name and value.
func (s scrape) emit(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, labels[i+1])
	}
	s.to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, names, nil), kind, value, values...)
}

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	s.emit(prometheus.GaugeValue, name, help, value, labels)
}

func (s scrape) counter(name, help string, value float64, labels ...string) {
	s.emit(prometheus.CounterValue, name, help, value, labels)
}

func (s scrape) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s scrape) node(opts Options) {
	s.gauge("roomcast_build_info", "Always 1; its labels describe the node.", 1,
		"version", opts.Version, "node", opts.Bus.Name(), "io_model", string(opts.Server.Model()))
	state := (*control.Control)(opts.Hub).Status()
	s.flag("roomcast_ready", "1 while /readyz is 200.", state == control.Ready)
	s.flag("roomcast_draining", "1 once the node has begun to drain.", state == control.Draining)
}

func (s scrape) rooms(opts Options) {
	stats := opts.Hub.Stats()
	s.gauge("roomcast_connections", "Clients that have signed in.", float64(stats.Connections))
	s.gauge("roomcast_rooms", "Rooms that have a member on this node.", float64(stats.Rooms))
	for stored, count := range map[string]uint64{"true": stats.Stored, "false": stats.Unstored} {
		s.counter("roomcast_publishes_total", "Messages published through this node.", float64(count), "stored", stored)
	}
	s.counter("roomcast_published_bytes_total", "Bytes of data in the published messages.", float64(stats.PublishedBytes))
	s.counter("roomcast_deliveries_total", "Deliveries queued; a message counts once for each member that gets it.", float64(stats.Deliveries))
	s.counter("roomcast_delivered_bytes_total", "Bytes queued for members, in messages and all other pushes.", float64(stats.DeliveredBytes))
	s.counter("roomcast_volatile_dropped_total", "Deliveries of volatile messages that were dropped because the member or its event loop was behind.", float64(stats.Dropped))
	s.counter("roomcast_gaps_total", "Times that a member was told that messages may be missing.", float64(stats.Gaps))
	s.counter("roomcast_repairs_total", "Times that a room missed stored messages on their way from NATS, and fetched them from the store.", float64(stats.Repairs))
	for result, count := range map[string]uint64{"recovered": stats.Recovered, "unrecovered": stats.Unrecovered} {
		s.counter("roomcast_resumes_total", "Joins that gave a cursor to resume from.", float64(count), "result", result)
	}
	s.counter("roomcast_store_reads_total", "Reads of the store, for members that are catching up and for history requests.", float64(stats.StoreReads))
	s.gauge("roomcast_fanout_queue_bytes", "Bytes of messages that are waiting for an event loop to deliver them.", float64(stats.FanOutBytes))
	s.gauge("roomcast_replay_cache_bytes", "Bytes of recent messages and of rooms' indexes that are cached for resumes and history requests.", float64(stats.ArchivedBytes))
}

func (s scrape) retention(opts Options) {
	stats := (*control.Control)(opts.Hub).Hub().HistoryStats()
	s.counter("roomcast_history_trimmed_total", "Messages that this node deleted because they were past their room's size or age.", float64(stats.Trimmed))
	for from, count := range map[string]uint64{"largest_rooms": stats.Evicted, "all_rooms": stats.EvictedOldest} {
		s.counter("roomcast_history_evicted_total", "Messages that this node deleted early because --history-max-bytes ran short.", float64(count), "from", from)
	}
}

func (s scrape) loops(opts Options) {
	stats := opts.Server.Stats()
	s.gauge("roomcast_sockets", "Open sockets on the clients' port, including those that have not signed in.", float64(stats.Sockets))
	s.gauge("roomcast_buffered_bytes", "Bytes buffered for slow connections.", float64(stats.Buffered))
	s.counter("roomcast_shed_connections_total", "Connections that were reset because the node reached --max-buffered.", float64(stats.Shed))
	s.counter("roomcast_accept_pauses_total", "Times that the node stopped accepting connections because it had run out of sockets or file descriptors.", float64(stats.AcceptPauses))
	for i, loop := range opts.Server.Loops() {
		load, index := loop.Load(), strconv.Itoa(i)
		s.gauge("roomcast_loop_connections", "Sockets that the loop owns.", float64(load.Connections), "loop", index)
		s.counter("roomcast_loop_busy_seconds_total", "Time that the loop has spent working.", load.BusyTotal.Seconds(), "loop", index)
		s.gauge("roomcast_loop_lag_seconds", "How long the latest test task waited for the event loop to run it, or has been waiting so far.", load.Lag.Seconds(), "loop", index)
	}
}

func (s scrape) bus(opts Options) {
	status := opts.Bus.Status()
	s.flag("roomcast_bus_connected", "1 while the link to NATS is up.", status.Connected)
	s.flag("roomcast_store_up", "1 if the store answered the latest check, and this node can write its own copy.", status.StoreUp)
	s.gauge("roomcast_bus_peers", "Other nodes that are alive.", float64(status.Peers))
	s.gauge("roomcast_absent_nodes", "Nodes that should be in the cluster and are not, as far as this node knows.", float64(len((*control.Control)(opts.Hub).Absent())))
	s.gauge("roomcast_bus_in_flight_bytes", "Bytes published that NATS has not confirmed yet, plus 2 KiB for each such message.", float64(status.InFlight))
	s.counter("roomcast_bus_reconnects_total", "Times that the node reconnected to NATS.", float64(status.Reconnects))
	s.counter("roomcast_bus_misses_total", "Times that something sent to this node over NATS may have been lost.", float64(status.Misses))
}

func (s scrape) ownStore(opts Options) {
	server := embedded.Of(opts.Bus)
	if server == nil {
		return
	}
	health := server.Health()
	s.flag("roomcast_store_writable", "1 while this node can write its own copy of the store.", health.Writable)
	s.flag("roomcast_store_caught_up", "1 while this node's copy of the store is up to date.", health.CaughtUp)
	s.counter("roomcast_store_restarts_total", "Times that this node restarted its embedded NATS server after a failed write.", float64(health.Restarts))
}
