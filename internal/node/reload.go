package node

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/flow"
	"github.com/roomcast/roomcast/internal/hooks"
)

// Reloading is how a node takes up a changed configuration. With the zero value, it never does.
type Reloading struct {
	// Signals asks for reloads. One that comes during the start waits until the node is ready.
	Signals <-chan os.Signal
	Parse   config.Parse
	// LogLevel is that of the node's logger.
	LogLevel *slog.LevelVar
}

type reloadMetrics struct {
	outcomes                        *prometheus.CounterVec
	successful, at, awaitingRestart prometheus.Gauge
}

func newReloadMetrics(registry prometheus.Registerer) reloadMetrics {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := reloadMetrics{
		outcomes: promauto.With(registry).NewCounterVec(
			prometheus.CounterOpts{Name: "roomcast_config_reloads_total", Help: "Reloads of the configuration, by outcome."}, []string{"result"}),
		successful:      gauge("roomcast_config_last_reload_successful", "Whether the last reload was applied. The start counts as one."),
		at:              gauge("roomcast_config_last_reload_timestamp_seconds", "When the last reload ended, in Unix seconds. The start counts as one."),
		awaitingRestart: gauge("roomcast_config_settings_awaiting_restart", "Changed settings that only a restart applies."),
	}
	m.outcomes.WithLabelValues("applied")
	m.outcomes.WithLabelValues("refused")
	m.successful.Set(1)
	m.at.SetToCurrentTime()
	return m
}

func (m reloadMetrics) record(result string, successful float64) {
	m.successful.Set(successful)
	m.at.SetToCurrentTime()
	m.outcomes.WithLabelValues(result).Inc()
}

// serveReloads starts the goroutine that makes reloads, one at a time, also during a drain.
func (n *node) serveReloads(metrics reloadMetrics) {
	ctx, cancel := context.WithCancel(context.Background())
	n.onStop(func() { cancel(); n.reloads.Wait() })
	n.reloads.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-n.reloading.Signals:
				n.reload(ctx, metrics)
			}
		}
	})
}

func (n *node) reload(ctx context.Context, metrics reloadMetrics) {
	// A file that never ends, such as a pipe, must not hold up a shutdown.
	next, err := flow.Result(ctx, func(done func(config.Reloaded, error)) {
		go func() { done(n.Reload(ctx, n.reloading.Parse)) }()
	})
	if err == nil {
		err = n.apply(ctx, next.Settings)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		n.log.Error("cannot reload the configuration; the old one stays in force", "cause", err)
		metrics.record("refused", 0)
		return
	}
	for _, warning := range next.Settings.Warnings {
		n.log.Warn(warning)
	}
	if len(next.NeedRestart) > 0 {
		n.log.Warn("some changed settings need a restart, and keep their old values until then", "settings", strings.Join(next.NeedRestart, ","))
	}
	n.log.Info("reloaded the configuration", "rules", len(next.Settings.Rules.List))
	metrics.awaitingRestart.Set(float64(len(next.NeedRestart)))
	metrics.record("applied", 1)
}

// apply puts checked settings in force. It fails only if ctx ends.
func (n *node) apply(ctx context.Context, next *config.Settings) error {
	former := n.current.Load()
	n.reloading.LogLevel.Set(next.LogLevel)
	n.setAdminKeys(next.AdminKey)
	n.sessions.Tokens.Replace(n.tokenOptions(next))
	if n.webhooks != nil && next.WebhookURL != "" {
		n.webhooks.Redirect(n.hookOptions(next, next.WebhookURL))
	}
	n.reloadPusher(next)
	err := n.hub.ChangePolicy(ctx, next.Rules.Policy, next.Rules.HistoryDigest(), func() {
		// A rule that needs the auth hook is never in force without its address.
		if next.AuthHookURL != "" {
			n.redirectAuthHook(next)
		}
		n.current.Store(next)
		n.sessions.SetAccess(next.Rules, origins(next))
		if next.AuthHookURL == "" {
			n.redirectAuthHook(next)
		}
	})
	if err != nil {
		return err
	}
	askBackend, err := n.sessions.ReviewMembers(ctx, former.Rules, next.AuthHookURL != former.AuthHookURL)
	if err == nil {
		n.reloads.Go(askBackend) // a slow backend holds up no later reload
	}
	return err
}

func (n *node) redirectAuthHook(s *config.Settings) {
	n.authHook.Redirect(n.hookOptions(s, s.AuthHookURL))
	n.publishHook.Redirect(n.hookOptions(s, s.AuthHookURL))
}

func origins(s *config.Settings) access.Origins {
	return access.Origins{Allowed: s.AllowedOrigins, Loopback: s.Dev}
}

func (n *node) tokenOptions(s *config.Settings) auth.Options {
	keys := s.Signing.Options()
	keys.ExtraSecrets, keys.PublicKeys, keys.JWKSURL, keys.Logger = s.JWTExtraSecret, s.PublicKeys, s.JWKSURL, n.log
	return keys
}

func (n *node) hookOptions(s *config.Settings, url string) hooks.Options {
	return hooks.Options{URL: url, Secret: s.HookSecret, ExtraSecrets: s.HookExtraSecret, Metrics: n.metrics, Logger: n.log}
}
