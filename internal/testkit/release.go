package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// FirstRelease is the commit of the first release.
const FirstRelease = "22dece72751cc48435a65b70141d942f98e56515"

var releases sync.Map // from commit to func() (string, error)

// BuildRelease returns the path of the gateway as it was at a commit. The binary
// has no race detector, and is kept in the user's cache directory between runs.
// In a checkout without that commit it calls [Unavailable].
func BuildRelease(t testing.TB, commit string) string {
	t.Helper()
	repository := repositoryWith(t, commit)
	once, _ := releases.LoadOrStore(commit, sync.OnceValues(func() (string, error) { return buildRelease(repository, commit) }))
	binary, err := once.(func() (string, error))()
	Check(t, err)
	return binary
}

// ReleaseFiles returns a temporary directory with some files or folders as they were at a
// commit, under their paths in the repository. In a checkout without that commit it calls [Unavailable].
func ReleaseFiles(t testing.TB, commit string, paths ...string) string {
	t.Helper()
	repository, dir := repositoryWith(t, commit), t.TempDir()
	Check(t, extract(repository, commit, dir, paths...))
	return dir
}

func repositoryWith(t testing.TB, commit string) string {
	t.Helper()
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	repository := strings.TrimSpace(string(root))
	if err != nil || exec.Command("git", "-C", repository, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		Unavailable(t, "this test needs a git checkout that has commit %s; try git fetch --unshallow", commit)
	}
	return repository
}

// extract takes no paths for all of them.
func extract(repository, commit, dir string, paths ...string) error {
	archive := filepath.Join(dir, "source.tar")
	if err := runIn(repository, "git", append([]string{"archive", "-o", archive, commit}, paths...)...); err != nil {
		return err
	}
	return runIn(dir, "tar", "-xf", archive)
}

func runIn(dir, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

func buildRelease(repository, commit string) (binary string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "roomcast", "releases", commit+"-"+runtime.GOARCH)
	binary = filepath.Join(dir, "gateway")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	if err := extract(repository, commit, source); err != nil {
		return "", err
	}
	if err := runIn(source, "go", "build", "-buildvcs=false", "-race=false", "-o", "built", "./cmd/gateway"); err != nil {
		return "", fmt.Errorf("building commit %s: %w", commit, err)
	}
	// The tests of another package may be building it too, and must never run half a file.
	return binary, os.Rename(filepath.Join(source, "built"), binary)
}
