// Package proc starts child processes on chosen cores, and reads what they use.
package proc

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// Process is a child in a process group of its own. It dies with its parent.
type Process struct {
	cmd    *exec.Cmd
	output tail
	exited chan struct{}
}

// Start runs cmd on the given cores. Output that cmd does not direct elsewhere
// is kept for [Process.Output].
func Start(cmd *exec.Cmd, cores Cores) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stderr = &p.output; cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cores.forkOn(cmd.Start); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Err reads the outcome from cmd.ProcessState
		close(p.exited)
	}()
	return p, nil
}

// Err is nil while the process runs, and afterwards says how it ended.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s ended (%s): %s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, p.Output())
	default:
		return nil
	}
}

// Output returns the end of what the process has printed.
func (p *Process) Output() string { return p.output.String() }

// Stop kills the process and its group, and waits for it.
func (p *Process) Stop() {
	if p.Err() == nil {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just ended
	}
	<-p.exited
}

// tail keeps the last tailSize bytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const tailSize = 1500

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(t.text))
}
