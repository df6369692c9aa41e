package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// process is a running echo binary.
type process struct {
	scheme, address string
	command         *exec.Cmd
	// wait fails unless the process ends with status zero and has logged nothing.
	wait func() error
}

func echoCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	binary := testkit.Build(t, "cmd/echo")
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, binary, args...)
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return command
}

var banner = regexp.MustCompile(`^Echoing on (wss?)://(\S+) \((\S+)\)\n$`)

func start(t *testing.T, model poller.Model, flags ...string) *process {
	t.Helper()
	p := &process{command: echoCommand(t, append(flags, "--listen", "127.0.0.1:0", "--io-model", string(model))...)}
	var log bytes.Buffer
	p.command.Stderr = &log
	stdout, err := p.command.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, p.command.Start())
	p.wait = sync.OnceValue(func() error {
		err := p.command.Wait()
		for line := range strings.Lines(log.String()) {
			// The watchdog may well find a loop late on a busy machine.
			if !strings.Contains(line, " loop is stuck ") && !strings.Contains(line, " loop is running again ") {
				return errors.Join(err, errors.New(log.String()))
			}
		}
		return err
	})
	t.Cleanup(func() {
		_ = p.command.Process.Signal(syscall.SIGTERM) // the test may have ended it
		testkit.Check(t, p.wait())
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	match := banner.FindStringSubmatch(line)
	if match == nil || match[3] != string(model) {
		t.Fatalf("the first line is %q", line)
	}
	p.scheme, p.address = match[1], match[2]
	return p
}

func (p *process) dial(t *testing.T) *testkit.RawClient {
	t.Helper()
	return testkit.DialWebSocket(t, p.address, "/")
}

// noise returns bytes in which any loss or swap shows.
func noise(size int) []byte {
	const prime = 65521 // repeating a block is quicker, and no buffer has this size
	block := make([]byte, min(size, prime))
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(block) // never fails
	return bytes.Repeat(block, size/prime+1)[:size]
}

func TestSignalsCloseWithGoingAway(t *testing.T) {
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
			p := start(t, model)
			testkit.DialTCP(t, p.address).Write([]byte("GET / HT"))
			idle, midMessage := p.dial(t), p.dial(t)
			midMessage.Send(fragment(testkit.OpText, "half"), ping("read"))
			midMessage.Expect(pong("read"))
			testkit.Check(t, p.command.Process.Signal(signal))
			idle.ExpectClose(1001)
			midMessage.ExpectClose(1001)
			testkit.Check(t, p.wait())
		}
	})
}

func TestFailureToStartIsOneLine(t *testing.T) {
	taken := start(t, poller.Reactors).address
	expect := func(t *testing.T, cause string, args ...string) {
		t.Helper()
		output, err := echoCommand(t, args...).CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() <= 0 {
			t.Errorf("%v ended with %v, want a status of failure", args, err)
		}
		if bytes.Count(output, []byte("\n")) != 1 || !bytes.Contains(output, []byte(cause)) {
			t.Errorf("%v printed %q, want one line with %q", args, output, cause)
		}
	}
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		expect(t, "address already in use", "--listen", taken, "--io-model", string(model))
	})
	expect(t, "missing port", "--listen", "127.0.0.1")
	expect(t, "kqueue", "--listen", "127.0.0.1:0", "--io-model", "kqueue")
	certificate := testkit.NewCertificate(t)
	expect(t, "--tls-key", "--tls-cert", certificate.CertFile)
	expect(t, "absent.pem: no such file", "--tls-cert", "absent.pem", "--tls-key", certificate.KeyFile)
	expect(t, "does not match", "--tls-cert", certificate.CertFile, "--tls-key", testkit.NewCertificate(t).KeyFile)
}
