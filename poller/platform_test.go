package poller_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
)

func TestOtherSystemsStopWithOneLine(t *testing.T) {
	oneLine := regexp.MustCompile(`^.*Roomcast_needs_Linux.*\n$`)
	// The gateway for Windows would download a module that nothing else needs.
	for system, command := range map[string]string{"darwin": "../cmd/gateway", "windows": "../cmd/echo"} {
		build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", command)
		build.Env = append(os.Environ(), "GOOS="+system, "GOARCH=arm64", "GOFLAGS=")
		if output, err := build.CombinedOutput(); err == nil || !oneLine.Match(output) {
			t.Errorf("building for %s gave %v:\n%s", system, err, output)
		}
	}
}
