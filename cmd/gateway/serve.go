package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/logging"
	"github.com/roomcast/roomcast/internal/node"
)

type serveCommand struct{ config.Settings }

func (*serveCommand) Help() string {
	return `Every flag is also a variable (--admin-key is GATEWAY_ADMIN_KEY) and a key in the TOML file (admin-key). A flag beats a variable, which beats the file. SIGHUP reads the files again.

Examples:

  gateway serve --dev
  gateway serve --jwt-secret-file jwt.secret --admin-key-file admin.key --allowed-origins https://app.example.com
  gateway serve --config roomcast.toml --nats-url nats://10.0.0.5:4222`
}

func (c *serveCommand) Run(sources *config.Sources) error {
	if err := c.Complete(sources); err != nil {
		return err
	}
	output := logging.NewWriter(os.Stderr)
	defer output.Close()
	reloading := node.Reloading{Signals: hangups, Parse: parseAgain, LogLevel: new(slog.LevelVar)}
	reloading.LogLevel.Set(c.LogLevel)
	log, metrics := c.logger(output, reloading.LogLevel), prometheus.NewRegistry()
	metrics.MustRegister(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "roomcast_log_lines_dropped_total", Help: "Log lines that were dropped because the log's reader was too slow."},
		func() float64 { return float64(output.Dropped()) }))
	for _, warning := range c.Warnings {
		log.Warn(warning)
	}
	ctx := untilSignal()
	go releaseMemoryAfterBursts(ctx)
	return node.Run(ctx, &c.Settings, reloading, version(), log, metrics)
}

// parseAgain is a config.Parse.
func parseAgain() (*config.Settings, *config.Sources, error) {
	parsed, sources := new(commands), new(config.Sources)
	_, err := newParser(parsed, sources).Parse(os.Args[1:])
	return &parsed.Serve.Settings, sources, err
}

func (c *serveCommand) logger(output *logging.Writer, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(output, options))
	}
	return slog.New(slog.NewTextHandler(output, options))
}

// untilSignal returns a context that the first signal ends. A second one ends the process.
func untilSignal() context.Context {
	// A reader of the log that has gone away is no reason to drop every client.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		cancel()
		os.Exit(128 + int((<-signals).(syscall.Signal)))
	}()
	return ctx
}
