package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

const modulePrefix = "github.com/roomcast/roomcast/"

// layers lists every package, from the top down. A package may import only those
// on later lines, so the packages of one line do not know each other.
var layers = [][]string{
	{"cmd/gateway", "cmd/echo", "k6", "internal/e2e"},
	{"internal/node"},
	{"internal/dialect/sse"},
	{"admin", "web", "internal/config", "internal/dialect/native", "internal/dialect/pusher", "internal/pusherapi"},
	{"rooms", "internal/session", "internal/hooks", "internal/ingest"},
	{"internal/control"},
	{"internal/hub"},
	{"internal/fanout", "internal/history", "internal/state", "internal/presence", "internal/bans", "internal/confirm"},
	{"internal/cluster"},
	{"bus"},
	{"internal/store", "internal/embedded", "internal/access", "internal/pusherwire"},
	{"client", "internal/event", "internal/auth"},
	{"wsconn"},
	{"internal/wshooks", "internal/bushooks"},
	{"poller", "internal/certs"},
	{"internal/flow", "internal/handoff", "internal/pollerhooks", "internal/jsontext", "internal/logging", "internal/names"},
}

var natsUsers = []string{"bus", "internal/store", "internal/embedded"}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
}

func isTestKit(pkg string) bool { return strings.HasPrefix(pkg+"/", "internal/testkit/") }

// isNATS leaves out nkeys, which only parses credentials.
func isNATS(path string) bool {
	return strings.HasPrefix(path, "github.com/nats-io/") && path != "github.com/nats-io/nkeys"
}

// importFaults checks one package, named from the module's root, and its full import paths.
func importFaults(pkg string, imports []string) (faults []string) {
	if isTestKit(pkg) {
		return nil
	}
	if layerOf(pkg) < 0 {
		return []string{pkg + " is in no layer; add it to the list in this test"}
	}
	for _, path := range imports {
		switch other, ours := strings.CutPrefix(path, modulePrefix); {
		case ours && layerOf(other) <= layerOf(pkg):
			faults = append(faults, fmt.Sprintf("%s imports %s, which is not in a lower layer", pkg, other))
		case isNATS(path) && !slices.Contains(natsUsers, pkg):
			faults = append(faults, fmt.Sprintf("%s imports %s, and only %v may use NATS", pkg, path, natsUsers))
		}
	}
	return faults
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	testkit.Build(t, "cmd/gateway") // so that go test does not reuse a result after the sources change
	listing, err := exec.Command("go", "list", "-buildvcs=false", "-f", `{{.ImportPath}} {{join .Imports " "}}`, modulePrefix+"...").Output()
	testkit.Check(t, err)
	unseen := slices.Concat(layers...)
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		pkg := strings.TrimPrefix(paths[0], modulePrefix)
		if strings.Contains(pkg, "/node_modules/") {
			continue
		}
		for _, fault := range importFaults(pkg, paths[1:]) {
			t.Error(fault)
		}
		unseen = slices.DeleteFunc(unseen, func(listed string) bool { return listed == pkg })
	}
	equal(t, "packages that are listed and do not exist", unseen, nil)
}

func TestTheImportRulesFindEachKindOfFault(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ pkg, imports, fault string }{
		{"internal/hub", modulePrefix + "internal/session", "lower layer"},
		{"internal/fanout", modulePrefix + "internal/presence", "lower layer"},
		{"internal/hub", modulePrefix + "internal/testkit", "lower layer"},
		{"internal/history", "github.com/nats-io/nats.go/jetstream", "may use NATS"},
		{"internal/stranger", "fmt", "no layer"},
	} {
		contains(t, fmt.Sprint(importFaults(c.pkg, []string{c.imports})), c.fault)
	}
}
