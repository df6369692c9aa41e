package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// serverLog passes the server's log to ours, and keeps the failures that NATS
// reports in no other way.
type serverLog struct {
	log     *slog.Logger
	started atomic.Bool
	fatal   chan error // the reason why it did not start
	// writeError is the first error after which a stream, a consumer or a Raft group stopped
	// writing. The server's health check misses errors of background writes.
	writeError atomic.Pointer[error]
}

func newServerLog(log *slog.Logger) *serverLog {
	return &serverLog{log: log.With("part", "nats"), fatal: make(chan error, 1)}
}

func (l *serverLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (*serverLog) Debugf(string, ...any)             {}
func (*serverLog) Tracef(string, ...any)             {}

func (l *serverLog) Warnf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	if strings.Contains(strings.ToLower(text), "health check") {
		l.log.Debug(text) // one for each poll while the node catches up
		return
	}
	l.log.Warn(text)
}

func (l *serverLog) Errorf(format string, v ...any) {
	if strings.HasPrefix(format, "Error trying to connect to route") {
		l.Warnf(format, v...) // every start of a cluster has peers that are not up yet
		return
	}
	text := fmt.Sprintf(format, v...)
	if strings.Contains(strings.ToLower(text), "critical write error") {
		l.writeError.CompareAndSwap(nil, new(errors.New(text)))
	}
	l.log.Error(text)
}

func (l *serverLog) Fatalf(format string, v ...any) {
	if l.started.Load() {
		l.Errorf(format, v...)
		return
	}
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
