package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Group is a set of processes that are measured as one. A process that has
// ended counts as nothing, so check [Group.Err] before trusting a reading.
type Group []*Process

// CPU returns the user and system time of all threads.
func (g Group) CPU() (total time.Duration) {
	for _, p := range g {
		// The process's CPU clock, as clock_getcpuclockid(3) makes it, has none
		// of the rounding to 10 ms that /proc has.
		var t unix.Timespec
		if unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &t) == nil {
			total += time.Duration(t.Nano())
		}
	}
	return total
}

// Memory returns the resident bytes.
func (g Group) Memory() int64 { return g.status("VmRSS:") }

// PeakMemory returns the most bytes that have been resident.
func (g Group) PeakMemory() int64 { return g.status("VmHWM:") }

func (g Group) status(label string) (total int64) {
	for _, p := range g {
		total += numberAfter(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), label) << 10
	}
	return total
}

// Descriptors counts open files and sockets.
func (g Group) Descriptors() (total int) {
	for _, p := range g {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.cmd.Process.Pid))
		total += len(entries)
	}
	return total
}

// Err reports the first process that has ended.
func (g Group) Err() error {
	for _, p := range g {
		if err := p.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Stop stops them all.
func (g Group) Stop() {
	for _, p := range g {
		p.Stop()
	}
}

// textAfter returns the rest of the line that follows label in a file, or "".
func textAfter(path, label string) string {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), label)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Trim(line, " \t:")
}

func numberAfter(path, label string) int64 {
	word, _, _ := strings.Cut(textAfter(path, label), " ")
	n, _ := strconv.ParseInt(word, 10, 64)
	return n
}
