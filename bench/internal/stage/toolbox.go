// Package stage builds, installs and starts the servers that are measured. They
// listen on loopback only, and end with the tool. It runs on its caller's goroutine.
package stage

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

const (
	rootModule = "github.com/roomcast/roomcast"

	centrifugoModule = "github.com/centrifugal/centrifugo/v6@v6.9.1"
	bunPackage       = "bun@1.5.0"
	wsPackage        = "ws@8.23.4"
	// bufferutilPackage is the native masking that ws advises.
	bufferutilPackage = "bufferutil@4.3.0"
)

// Toolbox provides programs. Those of the checkout are built afresh for each
// toolbox, and the peers' releases are installed once.
type Toolbox struct {
	root, scratch, cache string
	built                map[string]string // from package to binary
	progress             io.Writer
}

// NewToolbox must be called inside the checkout. cache keeps installed peers.
// gateway, unless empty, is a binary to use in place of the checkout's.
func NewToolbox(ctx context.Context, cache, gateway string, progress io.Writer) (*Toolbox, error) {
	root, err := execute(ctx, "", nil, "go", "list", "-m", "-f", "{{.Dir}}", rootModule)
	if err != nil {
		return nil, fmt.Errorf("run this from the checkout's bench directory: %w", err)
	}
	scratch, err := os.MkdirTemp("", "roomcast-bench")
	if err != nil {
		return nil, err
	}
	t := &Toolbox{root: root, scratch: scratch, cache: cache, built: map[string]string{}, progress: progress}
	if gateway != "" {
		t.built[gatewayPackage] = gateway
	}
	return t, nil
}

// Close removes what was built.
func (t *Toolbox) Close() { os.RemoveAll(t.scratch) }

// Build compiles the main package in dir, a path from the checkout's root.
func (t *Toolbox) Build(ctx context.Context, dir string) (string, error) {
	if binary, done := t.built[dir]; done {
		return binary, nil
	}
	fmt.Fprintln(t.progress, "building", dir)
	binary := filepath.Join(t.scratch, path.Base(dir))
	if _, err := execute(ctx, filepath.Join(t.root, dir), nil, "go", "build", "-buildvcs=false", "-o", binary); err != nil {
		return "", err
	}
	t.built[dir] = binary
	return binary, nil
}

func (t *Toolbox) source(name string) string { return filepath.Join(t.root, "bench", "servers", name) }

func (t *Toolbox) installGo(ctx context.Context, module string) (string, error) {
	return t.install(module, func(dir string) error {
		_, err := execute(ctx, dir, []string{"GOBIN=" + dir}, "go", "install", module)
		return err
	})
}

func (t *Toolbox) installNode(ctx context.Context, packages ...string) (string, error) {
	dir, err := t.install(strings.Join(packages, "+"), func(dir string) error {
		_, err := execute(ctx, dir, []string{noTracking}, "npm", append([]string{"install", "--no-audit", "--no-fund", "--prefix", dir}, packages...)...)
		return err
	})
	return filepath.Join(dir, "node_modules"), err
}

// install fills a directory of the cache, which gets its name only once it is whole.
func (t *Toolbox) install(release string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(t.cache, strings.ReplaceAll(release, "/", "_"))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Fprintln(t.progress, "installing", release, "in", t.cache)
	if err := os.MkdirAll(t.cache, 0o755); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(t.cache, "partial")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := fill(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func execute(ctx context.Context, dir string, env []string, program string, args ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, complaints.String())
	}
	return strings.TrimSpace(string(output)), nil
}
