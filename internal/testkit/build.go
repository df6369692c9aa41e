package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/roomcast/roomcast"

var builds sync.Map // from import path to func() (string, error)

// Build compiles a main package of this module, once for each test process, and
// returns the binary's path. pkg is an import path, or a path from the module's
// root such as "cmd/echo" or "./cmd/echo". The binary has the race detector if
// the test has. It lies beside the test's own, in the directory that go test
// removes however the run ends.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	pkg = path.Join(module, strings.TrimPrefix(pkg, module))
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	binary, err := once.(func() (string, error))()
	Check(t, err)
	return binary
}

func build(pkg string) (binary string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	binary = filepath.Join(self+".built", strings.TrimPrefix(pkg, module), path.Base(pkg))
	info, known := debug.ReadBuildInfo()
	race := known && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	command := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", binary, pkg)
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return binary, dependOnSources(pkg)
}

// dependOnSources looks at each of pkg's source files, because go test would
// otherwise repeat a cached result after they have changed.
func dependOnSources(pkg string) error {
	const format = `{{if and .Module .Module.Main}}` +
		`{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`
	files, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", format, pkg).Output()
	if err != nil {
		return fmt.Errorf("listing the sources of %s: %w", pkg, err)
	}
	for file := range strings.Lines(string(files)) {
		_, _ = os.Stat(strings.TrimSpace(file)) // go test notes the call, whatever its result
	}
	return nil
}
