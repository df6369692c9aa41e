package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestDevModeNeedsNothing(t *testing.T) {
	t.Parallel()
	n := New(t, "--dev", "--log-format=json")
	n.Env = []string{"GATEWAY_ADMIN_KEY=", "GATEWAY_JWT_SECRET=", "GATEWAY_NODE_NAME="}
	n.Start().AwaitLog("Admin API")
	contains(t, n.Log(), n.URL()+"/ ")
	lacks(t, n.Log(), "beyond loopback")
	equal(t, "the chat page", n.Status(n.URL()+"/"), http.StatusOK)

	key := regexp.MustCompile(`/#key=(\w+)`).FindStringSubmatch(n.Log())[1]
	request, err := http.NewRequest(http.MethodGet, n.AdminURL()+"/api/v1/nodes", nil)
	testkit.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := n.HTTP.Do(request)
	testkit.Check(t, err)
	defer response.Body.Close()
	equal(t, "status with the printed key", response.StatusCode, http.StatusOK)

	c := n.Dial()
	c.Refused("bad_request", "hello", Fields{"user": "anon:me"})
	equal(t, "user", c.OK("hello", Fields{"user": "ada"}).User, "ada")
	c.Join("any room")
	c.Publish("any room", 1)
	c.ExpectData("1")

	n.AwaitLog(`"msg":"ready"`)
	for line := range strings.Lines(n.Log()) {
		if line[0] == '{' && (!json.Valid([]byte(line)) || strings.Contains(line, key)) {
			t.Errorf("a bad log line: %s", line)
		}
	}
}

func TestCommandsEndWithOneClearLine(t *testing.T) {
	t.Parallel()
	busy := Start(t, "--history-size=0")
	free := Host()
	for _, c := range []struct {
		args  string
		exit  int
		words []string
	}{
		{"version", 0, []string{"roomcast ", "linux/"}},
		{"--version", 0, []string{"roomcast "}},
		{"--dev", 1, []string{"gateway serve --dev"}},
		{"check --dev", 0, []string{"valid"}},
		{"serve", 1, []string{"--admin-key", "--jwt-secret", "--dev"}},
		{"serve --admin-key=0123456789abcdef", 1, []string{"--jwt-secret", "--jwks-url"}},
		{"serve --dev --colour", 1, []string{"--colour"}},
		{"serve --dev --io-model=fast", 1, []string{"--io-model", "proactor"}},
		{"serve --dev --config=absent.toml", 1, []string{"absent.toml", "no such file"}},
		{"serve --dev --admin-listen=" + free + ":20081 --listen=" + busy.Address, 1, []string{"--listen", busy.Address, "in use"}},
		{"serve --dev --listen=" + free + ":20080 --admin-listen=" + busy.AdminAddress, 1, []string{"--admin-listen", "in use"}},
		{"serve --dev --data-dir=/dev/null/data", 1, []string{"data directory", "not a directory"}},
		{"token --user=ada", 1, []string{"--jwt-secret"}},
		{"token --user=anon:ada --jwt-secret=" + JWTSecret, 1, []string{"anon:"}},
	} {
		output, exit := Run(t, nil, strings.Fields(c.args)...)
		equal(t, c.args+": exit code", exit, c.exit)
		equal(t, output+": lines", strings.Count(output, "\n"), 1)
		contains(t, output, c.words...)
	}
	help, exit := Run(t, nil, "serve", "--help")
	equal(t, "the help's exit code", exit, 0)
	contains(t, help, "Examples:", "\nLimits\n", "--history-ttl")
}
