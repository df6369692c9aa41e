// Package gatewaytest runs the real gateway binary for tests, and talks to it as
// its users do. Methods that can fail the test are for the test's goroutine.
package gatewaytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

// The keys that a node has unless its test gives others.
const (
	AdminKey  = "admin-key-for-tests"
	JWTSecret = "a-secret-for-tests-of-32-bytes-or-more"
)

// Host returns a loopback address that nobody else uses. A server on it can have
// a fixed port, and so come back on the same one after a restart.
func Host() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.N(254), rand.N(256), 1+rand.N(254))
}

// Node is a gateway. Its fields may be changed while it is not running.
type Node struct {
	// Address and AdminAddress are host:port.
	Address, AdminAddress string
	Name, DataDir         string
	// Args follow "serve". The fields above and the keys go in as variables, so any flag beats them.
	Args []string
	// Env is added to those variables.
	Env []string
	// Binary is the gateway to run, such as [testkit.BuildRelease] gives. Empty means today's.
	Binary string
	// Wrapper is a command that runs the gateway, such as prlimit.
	Wrapper []string
	// HTTP makes this package's requests. With Secure they use TLS.
	HTTP   *http.Client
	Secure bool

	t       testing.TB
	logPath string
	process *os.Process
	exited  chan struct{}
	exit    int
}

// Start runs a gateway with some flags, waits until it is ready, and kills it
// when the test ends. The test fails if the gateway has logged a race or a panic.
func Start(t testing.TB, args ...string) *Node {
	t.Helper()
	return New(t, args...).Start()
}

// New returns a node that is not running yet.
func New(t testing.TB, args ...string) *Node {
	host, dir := Host(), t.TempDir()
	n := &Node{
		Address: host + ":20080", AdminAddress: host + ":20081", Name: "node-" + strings.ReplaceAll(host[4:], ".", "-"),
		DataDir: filepath.Join(dir, "data"), Args: args, HTTP: &http.Client{Transport: &http.Transport{}, Timeout: 4 * testkit.Patience},
		t: t, logPath: filepath.Join(dir, "log"),
	}
	t.Cleanup(n.finish)
	return n
}

// Start launches the node, also after Kill or Stop, and waits until it is ready.
func (n *Node) Start() *Node {
	n.t.Helper()
	n.Launch()
	n.AwaitReady()
	return n
}

// Launch does not wait.
func (n *Node) Launch() {
	n.t.Helper()
	log, err := os.OpenFile(n.logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	testkit.Check(n.t, err)
	defer log.Close()
	binary := n.Binary
	if binary == "" {
		binary = testkit.Build(n.t, "cmd/gateway")
	}
	line := slices.Concat(n.Wrapper, []string{binary, "serve"}, n.Args)
	command := exec.Command(line[0], line[1:]...)
	command.Env = slices.Concat(cleanEnv(), []string{
		"GATEWAY_LISTEN=" + n.Address, "GATEWAY_ADMIN_LISTEN=" + n.AdminAddress, "GATEWAY_NODE_NAME=" + n.Name,
		"GATEWAY_DATA_DIR=" + n.DataDir, "GATEWAY_ADMIN_KEY=" + AdminKey, "GATEWAY_JWT_SECRET=" + JWTSecret,
	}, n.Env)
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(n.t, command.Start())
	exited := make(chan struct{})
	n.process, n.exited = command.Process, exited
	go func() {
		_ = command.Wait()
		n.exit = command.ProcessState.ExitCode()
		close(exited)
	}()
}

func cleanEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GATEWAY_") })
	return append(env, "GORACE=atexit_sleep_ms=0")
}

// AwaitReady waits for /readyz on both ports.
func (n *Node) AwaitReady() {
	n.t.Helper()
	for _, base := range []string{n.AdminURL(), n.URL()} {
		// A cluster on a busy machine may need several elections.
		for range 2 {
			if poll(func() bool { return !n.Running() || n.Status(base+"/readyz") == http.StatusOK }) {
				break
			}
		}
		if n.Status(base+"/readyz") != http.StatusOK {
			n.t.Fatalf("%s did not become ready", n.Name)
		}
	}
}

// Running reports whether the process is there.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.exited != nil
	}
}

// PID returns the process's id.
func (n *Node) PID() int { return n.process.Pid }

// Signal does not wait for the effect.
func (n *Node) Signal(signal os.Signal) { _ = n.process.Signal(signal) }

// Wait returns the exit code, which is -1 if a signal ended the process.
func (n *Node) Wait() int {
	n.t.Helper()
	testkit.Receive(n.t, n.Name+" to exit", n.exited)
	return n.exit
}

// Kill is kill -9.
func (n *Node) Kill() {
	n.t.Helper()
	n.Signal(syscall.SIGKILL)
	n.Wait()
}

// Stop sends SIGTERM, and fails the test unless the node exits with 0.
func (n *Node) Stop() {
	n.t.Helper()
	if n.Signal(syscall.SIGTERM); n.Wait() != 0 {
		n.t.Fatalf("%s exited with %d", n.Name, n.exit)
	}
}

// Log returns all that the node has printed, in all its runs.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.logPath)
	return string(text)
}

// AwaitLog waits until the node has printed some text.
func (n *Node) AwaitLog(text string) {
	n.t.Helper()
	testkit.Eventually(n.t, fmt.Sprintf("%s to log %q", n.Name, text), func() bool { return strings.Contains(n.Log(), text) })
}

var trouble = regexp.MustCompile(`DATA RACE|panic|fatal error`)

func (n *Node) finish() {
	if n.Running() {
		n.Kill()
	}
	n.HTTP.CloseIdleConnections()
	log := n.Log()
	if at := trouble.FindStringIndex(log); at != nil {
		n.t.Errorf("%s was in trouble:\n%.6000s", n.Name, log[max(0, at[0]-200):])
	} else if n.t.Failed() {
		n.t.Logf("the end of %s's log:\n%s", n.Name, log[max(0, len(log)-4000):])
	}
}

// Run runs a command of the gateway that ends by itself, with no key or address
// but those in env and args, in an empty directory. It returns all that it printed.
func Run(t testing.TB, env []string, args ...string) (output string, exit int) {
	t.Helper()
	binary := testkit.Build(t, "cmd/gateway")
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, binary, args...)
	command.Dir, command.Env = t.TempDir(), append(cleanEnv(), env...)
	text, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("gateway %v: %v\n%s", args, err, text)
	}
	return string(text), command.ProcessState.ExitCode()
}

// File writes a file that lasts as long as the test, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Freeze returns once every thread of the process has stopped. SIGCONT lets it go on.
func (n *Node) Freeze() {
	n.t.Helper()
	n.Signal(syscall.SIGSTOP)
	testkit.Eventually(n.t, "the process to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", n.PID()))
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, _ := os.ReadFile(path)
			return !bytes.Contains(status, []byte("T (stopped)"))
		})
	})
}
