package gatewaytest

import "syscall"

// TryReload sends SIGHUP, waits for the outcome, and reports whether the configuration was applied.
func (n *Node) TryReload() bool {
	n.t.Helper()
	const reloads = "roomcast_config_reloads_total"
	before := n.Metric(reloads)
	n.Signal(syscall.SIGHUP)
	n.AwaitMetric(reloads, before+1)
	return n.Metric("roomcast_config_last_reload_successful") == 1
}

// Reload is TryReload for a configuration that must be applied.
func (n *Node) Reload() {
	n.t.Helper()
	if !n.TryReload() {
		n.t.Fatalf("%s refused the configuration", n.Name)
	}
}
