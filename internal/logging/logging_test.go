package logging

import (
	"io"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestAStalledOutputCostsLinesAndNoWait(t *testing.T) {
	reader, pipe := io.Pipe()
	w := NewWriter(pipe)
	const lines = 2 * maxLines
	for range lines {
		_, _ = w.Write([]byte("line\n"))
	}
	go func() {
		w.Close()
		_ = pipe.Close()
	}()
	text, err := io.ReadAll(reader)
	testkit.Check(t, err)
	if written := strings.Count(string(text), "line\n"); written < maxLines || written+int(w.Dropped()) != lines || w.Dropped() == 0 {
		t.Fatalf("of %d lines, %d were written and %d dropped", lines, written, w.Dropped())
	}
}
