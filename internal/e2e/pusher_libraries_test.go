package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// TestPusherLibraries runs pusher-js, laravel-echo and the server library pusher against two nodes.
func TestPusherLibraries(t *testing.T) {
	const folder = "testdata/pusher"
	node := testkit.NeedProgram(t, "node")
	if _, err := os.Stat(filepath.Join(folder, "node_modules/pusher-js")); err != nil {
		testkit.Unavailable(t, "this test needs Pusher's libraries: npm --prefix internal/e2e/%s ci", folder)
	}
	t.Parallel()
	backend := Host() + ":20090"
	nodes := StartOn(t, NewNATS(t).Start(), 2, pusherFlags("--history-size=0", "--allowed-origins", "http://"+backend,
		"--pusher-webhook-url", "http://"+backend+"/webhooks", "--webhook-grace=100ms")...)
	run := func(t *testing.T, script string, env ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*testkit.Patience)
		defer cancel()
		command := exec.CommandContext(ctx, node, "--test-reporter=tap", script)
		command.Dir, command.Env = folder, append(append(os.Environ(), env...),
			"GATEWAYS="+nodes[0].Address+","+nodes[1].Address, "BACKEND="+backend, "APP_ID=7", "APP_KEY="+pusherKey, "APP_SECRET="+pusherSecret)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		contains(t, string(output), "\nok 1 ", "# fail 0")
	}
	t.Run("Chromium", func(t *testing.T) {
		testkit.Long(t)
		run(t, "browser.test.js", "CHROMIUM="+testkit.NeedProgram(t, "chromium"), "PROFILE="+t.TempDir())
	})
	t.Run("Node", func(t *testing.T) {
		run(t, "node.test.js", "ADMIN_KEY="+AdminKey, "DRAIN_URL="+nodes[1].AdminURL()+"/api/v1/nodes/b/drain")
	})
}
