package admin_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// shownAnswer is a command and the comment lines below it.
	shownAnswer = regexp.MustCompile(`(?m)^(curl .*)\n((?:# .*\n)+)`)
)

const separator = "\x1e"

// The examples run as they are written, but for their addresses: those lead to
// proxies that hold each answer against openapi.json.
func TestExamplesInTheDocsRunAndCoverEveryRoute(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"bash", "curl", "jq"} {
		testkit.NeedProgram(t, tool)
	}
	node, dead := startWithAbsentNode(t)
	validator := newValidator(t, node)
	front := func(n *gatewaytest.Node) string {
		target, err := url.Parse(n.AdminURL())
		testkit.Check(t, err)
		server := httptest.NewServer(&httputil.ReverseProxy{Transport: validator, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }})
		t.Cleanup(server.Close)
		return server.URL
	}
	node.Connect("ada")
	addresses := strings.NewReplacer("http://127.0.0.1:8081", front(node), "http://127.0.0.1:9081", front(gatewaytest.Start(t)), "node-b", dead)

	for _, doc := range []string{"monitoring.md", "admin-api.md"} {
		var script string
		for _, block := range shellBlock.FindAllStringSubmatch(readDoc(t, doc), -1) {
			script += addresses.Replace(block[1])
		}
		// Building pprof would take longer than all other tests; gzip still checks the download.
		script = strings.Replace(script, "go tool pprof -top", "gzip -t <", 1)
		marked := shownAnswer.ReplaceAllString(script, "echo "+separator+"; $1; echo "+separator+"\n")
		command := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", marked)
		command.Dir, command.Env = t.TempDir(), append(os.Environ(), "ADMIN_KEY="+gatewaytest.AdminKey, "no_proxy=*")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", doc, err, output)
		}
		answers := bytes.Split(output, []byte(separator))
		for i, example := range shownAnswer.FindAllStringSubmatch(script, -1) {
			shown := strings.ReplaceAll("\n"+example[2], "\n#", "")
			if got := answers[2*i+1]; shapeOf(decode[any](t, got)) != shapeOf(decode[any](t, []byte(shown))) {
				t.Errorf("%s: %s\nanswers %s\nbut shows %s", doc, example[1], bytes.TrimSpace(got), shown)
			}
		}
	}
	for path, item := range validator.Paths.Map() {
		for method, operation := range item.Operations() {
			if _, ran := validator.succeeded.Load(operation.OperationID); !ran {
				t.Errorf("%s %s has no example that works", method, path)
			}
		}
	}
}

// startWithAbsentNode returns a node that has given up on another, and that one's name.
func startWithAbsentNode(t *testing.T) (*gatewaytest.Node, string) {
	nodes := gatewaytest.StartOn(t, gatewaytest.NewNATS(t).Start(), 2)
	nodes[1].Kill()
	nodes[0].AwaitMetric("roomcast_absent_nodes", 1)
	return nodes[0], nodes[1].Name
}

// shapeOf keeps of a JSON value what does not differ from run to run: its
// fields, their types, the shapes that a list holds, and any error.
func shapeOf(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if slices.Contains([]string{"code", "detail", "message", "status"}, name) {
				parts = append(parts, fmt.Sprint(name, "=", value[name]))
			} else {
				parts = append(parts, name+":"+shapeOf(value[name]))
			}
		}
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, shapeOf(item))
		}
		return "[" + strings.Join(slices.Compact(parts), ",") + "]"
	}
	return fmt.Sprintf("%T", value)
}
