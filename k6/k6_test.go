// Package k6_test runs the scripts with the real k6, against the real gateway.
package k6_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// k6's exit codes.
const (
	exitThresholds = 99
	exitException  = 107
	exitAborted    = 108
)

const connections = 20

// brief makes a script small and short, and patient with a busy machine.
var brief = []string{"CONNECTIONS=20", "ROOM_SIZE=5", "VUS=2", "DURATION=1s", "RATE=5", "STORMS=2", "TIMEOUT=30s", "MAX_LATENCY=30s"}

// pusherApp is a gateway's flags for the app that aim names.
var pusherApp = []string{"--pusher-app-id=7", "--pusher-key=key", "--pusher-secret=a-pusher-secret-for-tests"}

func needK6(t *testing.T) {
	t.Helper()
	switch _, err := exec.LookPath("k6"); {
	case err == nil:
	case os.Getenv("CI") != "":
		t.Fatalf("CI must run the k6 scripts: %v", err)
	default:
		t.Skipf("these tests need k6 (see docs/load-testing.md): %v", err)
	}
	t.Parallel()
}

// scripts also looks at what they import, so that go test does not repeat a
// cached result after a change.
func scripts(t *testing.T) []string {
	t.Helper()
	all, _ := filepath.Glob("*.js")
	shared, _ := filepath.Glob("lib/*.js")
	for _, file := range slices.Concat(all, shared) {
		_, err := os.Stat(file)
		testkit.Check(t, err)
	}
	if len(all) == 0 {
		t.Fatal("found no script")
	}
	return all
}

type outcome struct {
	t       *testing.T
	exit    int
	output  string
	Metrics map[string]struct {
		Count int
		// Thresholds is true for those that were crossed.
		Thresholds map[string]bool
	}
}

// aim returns the variables that point a script at some nodes.
func aim(nodes ...*gatewaytest.Node) []string {
	var urls []string
	for _, node := range nodes {
		urls = append(urls, node.SocketURL())
	}
	return []string{
		"WS_URL=" + strings.Join(urls, ","), "ADMIN_URL=" + nodes[0].AdminURL(),
		"ADMIN_KEY=" + gatewaytest.AdminKey, "JWT_SECRET=" + gatewaytest.JWTSecret,
		"PUSHER_APP_ID=7", "PUSHER_KEY=key", "PUSHER_SECRET=a-pusher-secret-for-tests",
	}
}

// run gives k6 no variables but brief, target and changes, of which the last wins.
func run(t *testing.T, script string, target []string, changes ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*testkit.Patience)
	defer cancel()
	dir := t.TempDir()
	summary := filepath.Join(dir, "summary.json")
	command := exec.CommandContext(ctx, "k6", "run", "--quiet", "--no-color", "--address=", "--summary-export", summary, script)
	command.Env = slices.Concat([]string{"K6_NO_USAGE_REPORT=true", "HOME=" + dir}, brief, target, changes)
	output, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	o := outcome{t: t, exit: command.ProcessState.ExitCode(), output: string(output)}
	if text, err := os.ReadFile(summary); err == nil {
		testkit.Check(t, json.Unmarshal(text, &o))
	}
	return o
}

func (o outcome) expect(exit int, says string) {
	o.t.Helper()
	if o.exit != exit || !strings.Contains(o.output, says) {
		o.t.Fatalf("k6 exited with %d, want %d and %q:\n%s", o.exit, exit, says, o.output)
	}
}

func (o outcome) crossed() (metrics []string) {
	for name, metric := range o.Metrics {
		for _, crossed := range metric.Thresholds {
			if crossed {
				metrics = append(metrics, name)
			}
		}
	}
	slices.Sort(metrics)
	return metrics
}

func allPass(t *testing.T, scripts []string, nodes []*gatewaytest.Node) {
	tests := map[string]func(*testing.T){}
	for _, script := range scripts {
		tests[filepath.Base(script)] = func(t *testing.T) { passes(t, script, nodes) }
	}
	testkit.Concurrently(t, tests)
}

// passes requires a script to deliver each message to every member of its room.
func passes(t *testing.T, script string, nodes []*gatewaytest.Node) {
	o := run(t, script, aim(nodes...))
	o.expect(0, "connect_time")
	readers := 5
	switch filepath.Base(script) {
	case "smoke.js", "fanout.js":
		readers = connections
	case "state.js": // no slot is set twice, so no value is skipped, and the late member gets them all
		readers++
	}
	if sent, received := o.Metrics["messages_sent"].Count, o.Metrics["messages_received"].Count; received != sent*readers {
		t.Errorf("%d messages made %d deliveries, want %d for each", sent, received, readers)
	}
}

func TestScriptsPassAcrossTwoNodes(t *testing.T) {
	needK6(t)
	nodes := gatewaytest.StartOn(t, gatewaytest.NewNATS(t).Start(), 2, pusherApp...)
	allPass(t, scripts(t), nodes)
	for _, node := range nodes {
		// The store may keep a record of its own, which is smaller than any one value.
		testkit.Eventually(t, "state.js to have cleared its slots", func() bool { return node.Metric("roomcast_state_bytes") < 200 })
	}
}

func TestTheFirstReleasesScriptsStillPass(t *testing.T) {
	needK6(t)
	old, err := filepath.Glob(filepath.Join(testkit.ReleaseFiles(t, testkit.FirstRelease, "k6"), "k6", "*.js"))
	testkit.Check(t, err)
	testkit.Equal(t, "the number of scripts", len(old), 6)
	allPass(t, old, gatewaytest.StartOn(t, gatewaytest.NewNATS(t).Start(), 2))
}

func TestScriptsFailAgainstAStoppedGateway(t *testing.T) {
	needK6(t)
	node := gatewaytest.Start(t)
	node.Stop()
	for _, script := range scripts(t) {
		t.Run(script, func(t *testing.T) {
			run(t, script, aim(node)).expect(exitAborted, "connection refused")
		})
	}
}

func TestDevModeWithoutHistory(t *testing.T) {
	needK6(t)
	target := append(aim(gatewaytest.Start(t, "--dev", "--history-size", "0")), "JWT_SECRET=")
	run(t, "smoke.js", target, "ADMIN_KEY=").expect(0, "messages_received")
	run(t, "reconnect.js", target).expect(exitAborted, "resuming needs history")
}

func TestWrongSettingsAreNamed(t *testing.T) {
	needK6(t)
	target := aim(gatewaytest.Start(t, pusherApp...))
	for _, c := range []struct {
		script, change string
		exit           int
		says           string
	}{
		{"fanout.js", "ADMIN_KEY=", exitException, "set ADMIN_KEY"},
		{"admin.js", "ADMIN_KEY=wrong", exitAborted, "401"},
		{"chat.js", "JWT_SECRET=" + strings.Repeat("wrong", 8), exitAborted, "unauthorized"},
		{"chat.js", "DURATION=30", exitException, "DURATION must be a duration"},
		{"pusher.js", "PUSHER_APP_ID=", exitException, "--pusher-app-id"},
		{"pusher.js", "PUSHER_SECRET=wrong", exitAborted, "invalid signature"},
		{"idle.js", "CONNECTIONS=many", exitException, "CONNECTIONS must be a positive number"},
	} {
		t.Run(c.change, func(t *testing.T) { run(t, c.script, target, c.change).expect(c.exit, c.says) })
	}
}

func TestRefusedConnectionsFailTheRun(t *testing.T) {
	needK6(t)
	o := run(t, "chat.js", aim(gatewaytest.Start(t, "--max-connections", "15")), "VUS=1")
	o.expect(exitThresholds, "limit_reached")
	if refused := o.Metrics["failures"].Count; refused != connections-15 || !slices.Equal(o.crossed(), []string{"failures"}) {
		t.Errorf("counted %d failures, and crossed the thresholds of %v", refused, o.crossed())
	}
}
