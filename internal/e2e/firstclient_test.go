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

func TestTheFirstReleasesClientWorksAmongChangesSlotsAndBytes(t *testing.T) {
	t.Parallel()
	node := testkit.NeedProgram(t, "node")
	client, err := exec.Command("git", "show", testkit.FirstRelease+":web/client.js").Output()
	if err != nil {
		testkit.Unavailable(t, "this test needs a git checkout that has commit %s: %v", testkit.FirstRelease, err)
	}
	script := File(t, "main.mjs", readPage(t, "internal/e2e/testdata/first-client.mjs"))
	testkit.Check(t, os.WriteFile(filepath.Join(filepath.Dir(script), "client.mjs"), client, 0o600))

	n := Start(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, node, script)
	command.Env = append(os.Environ(), "NODE_OPTIONS="+webSocketOption(), "SOCKET="+n.SocketURL(), "ADMIN="+n.AdminURL(), "KEY="+AdminKey, "TOKEN="+Token("ada"))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
