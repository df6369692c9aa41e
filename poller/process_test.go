package poller_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// inOwnProcess runs the current test again in a process of its own, which body
// may restrict for good.
func inOwnProcess(t *testing.T, body func()) {
	t.Helper()
	const marker = "POLLER_TEST_PROCESS"
	if os.Getenv(marker) != "" {
		body()
		return
	}
	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run="+pattern)
	child.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, output)
	}
}

// expectRest fails if the process spins.
func expectRest(t *testing.T) {
	t.Helper()
	const period = 250 * time.Millisecond
	used := func() time.Duration {
		var usage unix.Rusage
		testkit.Check(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	time.Sleep(period)
	if spent := used() - before; spent > period/4 {
		t.Errorf("used %v of CPU in %v with nothing to do", spent, period)
	}
}

func TestRunningOutOfDescriptorsOnlyPausesAccepting(t *testing.T) {
	const pausedLine = "accepting is paused"
	testkit.EachModel(t, func(t *testing.T, model poller.Model) {
		inOwnProcess(t, func() {
			testkit.Check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
			r := newRig(t, poller.Options{Model: model, Loops: 1}, "127.0.0.1:0")
			served, _ := r.connect(nil)

			// Level-triggered readiness could spin on each of these too.
			paused, _ := r.connect(func(p *peer) { p.Pause() })
			write(t, paused, "unread")
			halfClosed, p := r.connect(nil)
			p.stall()
			testkit.Check(t, halfClosed.CloseWrite())

			var hoard []int
			dialer := net.Dialer{Control: func(string, string, syscall.RawConn) error {
				for range 2 { // an accept that finds nothing holds a descriptor for an instant
					expectEcho(t, served)
					for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
						hoard = append(hoard, fd)
					}
				}
				return nil
			}}
			waiting, err := dialer.Dial("tcp", r.address)
			testkit.Check(t, err)
			defer func() { _ = waiting.Close() }()
			testkit.Check(t, waiting.SetDeadline(time.Now().Add(testkit.Patience)))

			testkit.Eventually(t, "the warning", func() bool { return r.log.count(pausedLine) > 0 })
			expectRest(t)
			expectEcho(t, served)
			for _, fd := range hoard {
				testkit.Check(t, unix.Close(fd))
			}
			expectEcho(t, waiting)
			expectEcho(t, r.dial())
			if pauses := r.Stats().AcceptPauses; pauses != 1 {
				t.Errorf("%d pauses were counted, want one however often it retried", pauses)
			}
			if r.log.count(pausedLine) != 1 || r.log.count("too many open files") != 1 {
				t.Errorf("want one line with the cause, got:\n%s", r.log)
			}
		})
	})
}

// forbid makes a system call fail in this process from now on, as a container's profile does.
func forbid(t *testing.T, call uint32, errno unix.Errno) {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // the first call prepares only its own thread for the second
	defer runtime.UnlockOSThread()
	testkit.Check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatalf("seccomp: %v", errno)
	}
}

func TestForbiddenIOUringIsExplained(t *testing.T) {
	for _, ban := range []struct {
		name  string
		call  uint32
		errno unix.Errno
		cause string
	}{
		{"io_uring_setup", unix.SYS_IO_URING_SETUP, unix.EPERM, "seccomp"},
		{"io_uring_setup", unix.SYS_IO_URING_SETUP, unix.ENOSYS, "does not provide it"},
		{"io_uring_register", unix.SYS_IO_URING_REGISTER, unix.EPERM, "seccomp"},
		{"io_uring_enter", unix.SYS_IO_URING_ENTER, unix.EPERM, "seccomp"},
	} {
		t.Run(fmt.Sprint(ban.name, "_", unix.ErrnoName(ban.errno)), func(t *testing.T) {
			if ban.call != unix.SYS_IO_URING_SETUP {
				testkit.NeedModel(t, poller.Proactor) // or it would not get that far
			}
			inOwnProcess(t, func() {
				forbid(t, ban.call, ban.errno)
				_, err := poller.New(poller.Options{Model: poller.Proactor})
				if !errors.Is(err, ban.errno) {
					t.Fatalf("New returned %v, want %v", err, ban.errno)
				}
				for _, phrase := range []string{ban.name, ban.cause, "use the reactors model"} {
					if !strings.Contains(err.Error(), phrase) {
						t.Errorf("%q does not say %q", err, phrase)
					}
				}
				expectEcho(t, newRig(t, poller.Options{Model: poller.Reactors}, "127.0.0.1:0").dial())
			})
		})
	}
}

// The main thread is the one that cannot exit, so no loop may get onto it.
func init() { runtime.LockOSThread() }

// io_uring ties an operation to the thread that submitted it, and Go ends a
// thread whenever a goroutine that is locked to it returns.
func TestTheProactorOutlivesTheThreadThatSubmitted(t *testing.T) {
	testkit.NeedModel(t, poller.Proactor)
	r := newIdleRig(t, poller.Options{Model: poller.Proactor, Loops: 1})
	threads := make(chan int, 1)
	r.Loops()[0].Post(func() { runtime.LockOSThread(); threads <- unix.Gettid() })
	thread := testkit.Receive(t, "the loop's thread", threads)
	r.listen("127.0.0.1:0")
	idle, _ := r.connect(nil)
	behind, p := r.connect(nil)
	p.stall()
	time.Sleep(aWhile) // so that the send is submitted from this thread; the test holds either way
	p.do(runtime.UnlockOSThread)

	testkit.Eventually(t, "the thread to exit", func() bool {
		var ending sync.WaitGroup
		for range 8 {
			ending.Go(runtime.LockOSThread)
		}
		ending.Wait()
		return errors.Is(unix.Tgkill(os.Getpid(), thread, 0), unix.ESRCH)
	})
	expectEcho(t, idle)
	expect(t, behind, noise())
	expectEcho(t, r.dial())
	if log := r.log.String(); log != "" {
		t.Errorf("it logged:\n%s", log)
	}
}
