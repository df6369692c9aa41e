// Package logging keeps a slow terminal or a full pipe from stalling a loop:
// log lines are queued, and one goroutine writes them.
package logging

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	// maxLines may wait. Further ones are dropped and counted.
	maxLines = 4096
	// maxWrite is about the most that is written at once.
	maxWrite = 4 << 10
	// restTime is how long lines gather after a write that emptied the queue. A line that
	// comes alone is written at once.
	restTime = 10 * time.Millisecond
	// closeTime is how long Close waits for an output that takes nothing.
	closeTime = 2 * time.Second
)

// Writer takes one line for each Write, as slog's handlers give them. Any
// goroutine may call its methods.
type Writer struct {
	lines   chan []byte // a nil line ends the goroutine
	stopped chan struct{}
	dropped atomic.Uint64
}

// NewWriter returns a writer, which must be closed.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{lines: make(chan []byte, maxLines), stopped: make(chan struct{})}
	go w.writeTo(out)
	return w
}

// writeTo joins the lines that have piled up, so that a busy log costs few system calls.
func (w *Writer) writeTo(out io.Writer) {
	defer close(w.stopped)
	var text []byte
	for count, open := 0, true; open; {
		line := <-w.lines
		if open = line != nil; open {
			text, count = append(text, line...), count+1
		}
		if count == 0 || open && len(w.lines) > 0 && len(text) < maxWrite {
			continue
		}
		if _, err := out.Write(text); err != nil {
			w.dropped.Add(uint64(count))
		}
		if text, count = text[:0], 0; open && len(w.lines) == 0 {
			time.Sleep(restTime)
		}
	}
}

// Write never waits and never fails.
func (w *Writer) Write(line []byte) (int, error) {
	if len(line) == 0 {
		return 0, nil
	}
	select {
	case w.lines <- bytes.Clone(line):
	default:
		w.dropped.Add(1)
	}
	return len(line), nil
}

// Dropped counts the lines that were not written.
func (w *Writer) Dropped() uint64 { return w.dropped.Load() }

// Close writes what is queued.
func (w *Writer) Close() {
	giveUp := time.After(closeTime)
	for lines := w.lines; ; lines = nil {
		select {
		case lines <- nil:
		case <-w.stopped:
			return
		case <-giveUp:
			return
		}
	}
}
