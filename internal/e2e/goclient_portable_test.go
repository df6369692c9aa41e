package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

// goFor runs the go command on the Go client, for an operating system.
func goFor(t *testing.T, system string, args ...string) string {
	t.Helper()
	testkit.Build(t, "cmd/gateway") // so that go test does not reuse a result after the sources change
	command := exec.Command("go", append(args, "-buildvcs=false", "-race=false", modulePrefix+"client")...)
	command.Env, command.Stderr = append(os.Environ(), "GOOS="+system, "CGO_ENABLED=0"), t.Output()
	output, err := command.Output()
	testkit.Check(t, err)
	return string(output)
}

// The imports of the package's tests count too, since go mod tidy downloads them for its users.
func TestTheGoClientImportsNeitherNATSNorTheServer(t *testing.T) {
	t.Parallel()
	allowed := []string{
		modulePrefix + "client", modulePrefix + "internal/jsontext\n", modulePrefix + "internal/names\n",
		"github.com/coder/websocket", "github.com/golang-jwt/jwt/", "github.com/standard-webhooks/", "golang.org/x/time/rate\n",
	}
	listing := goFor(t, "linux", "list", "-deps", "-test", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}")
	contains(t, listing, allowed...)
	for line := range strings.Lines(listing) {
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(line, prefix) }) {
			t.Errorf("the client depends on %s", line)
		}
	}
}

func TestTheGoClientBuildsOnMacOSAndWindows(t *testing.T) {
	t.Parallel()
	sources := func(t *testing.T, system string) string {
		return goFor(t, system, "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}} {{.GoFiles}} {{.Imports}}{{end}}")
	}
	linux := sources(t, "linux")
	lacks(t, linux, "syscall")
	for _, system := range []string{"darwin", "windows"} {
		t.Run(system, func(t *testing.T) {
			equal(t, "the sources, which the other tests run on Linux", sources(t, system), linux)
			t.Run("compiled", func(t *testing.T) {
				testkit.Long(t) // it first compiles that system's standard library
				goFor(t, system, "build")
			})
		})
	}
}
