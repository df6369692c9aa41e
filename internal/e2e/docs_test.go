package e2e

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const root = "../.."

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	testkit.Check(t, err)
	return string(text)
}

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	fileName  = regexp.MustCompile(`\A(?:#|//) (\S+\.\w+)\n`)
	// The examples' ports are moved out of the way of a developer's own servers.
	examplePort = regexp.MustCompile(`(127\.0\.0\.1:|listen\()(\d{2})`)
)

// follow does what a reader of some pages would, in an empty folder: it saves the
// blocks that start with a file's name, and runs the sh blocks in one shell. The
// lines of the text blocks must be printed, in order.
func follow(t *testing.T, pages ...string) {
	var texts []string
	for _, page := range pages {
		texts = append(texts, readPage(t, page))
	}
	followTexts(t, texts)
}

func followTexts(t *testing.T, pages []string) {
	dir, host := t.TempDir(), Host()
	var script, expected string
	for _, page := range pages {
		text := strings.ReplaceAll(examplePort.ReplaceAllString(page, "${1}2$2"), "127.0.0.1", host)
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			switch name := fileName.FindStringSubmatch(block[2]); {
			case block[1] == "sh":
				script += block[2]
			case block[1] == "text":
				expected += block[2]
			case name != nil:
				testkit.Check(t, os.WriteFile(filepath.Join(dir, name[1]), []byte(block[2]), 0o600))
			}
		}
	}
	for _, program := range []string{"bash", "curl", "openssl", "node"} {
		if program == "bash" || strings.Contains(script, program+" ") {
			testkit.NeedProgram(t, program)
		}
	}
	path := filepath.Dir(testkit.Build(t, "cmd/gateway")) + ":" + os.Getenv("PATH")
	output, err := os.Create(filepath.Join(dir, "output"))
	testkit.Check(t, err)
	defer output.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 4*testkit.Patience)
	defer cancel()
	// At its end the shell kills its own jobs, and waits for them.
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", "trap 'kill -9 $(jobs -p) 2>/dev/null || true; wait' EXIT\n"+script)
	shell.Dir, shell.Stdout, shell.Stderr, shell.SysProcAttr = dir, output, output, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.Env = append(os.Environ(), "PATH="+path, "no_proxy=*", "NODE_OPTIONS="+webSocketOption())
	failure := shell.Run()
	printed, err := os.ReadFile(output.Name())
	if testkit.Check(t, err); failure != nil || expected == "" {
		t.Fatalf("%v\n%s", failure, printed)
	}
	rest := string(printed)
	for line := range strings.Lines(expected) {
		contains(t, rest, strings.TrimSpace(line))
		_, rest, _ = strings.Cut(rest, strings.TrimSpace(line))
	}
}

// webSocketOption gives Node 20 the global WebSocket that later ones have.
func webSocketOption() string {
	if exec.Command("node", "-e", "WebSocket").Run() != nil {
		return "--experimental-websocket"
	}
	return ""
}

func TestTheManualsExamplesWork(t *testing.T) {
	t.Parallel()
	walks := [][]string{{"docs/configuration.md"}, {"docs/backend.md"}, {"docs/cluster.md"}, {"docs/streams.md"}}
	for _, pages := range walks {
		t.Run(filepath.Base(pages[len(pages)-1]), func(t *testing.T) {
			t.Parallel()
			follow(t, pages...)
		})
	}
}

func manualPages(t *testing.T) []string {
	pages := []string{"README.md", "bench/README.md"}
	testkit.Check(t, fs.WalkDir(os.DirFS(root), "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	}))
	return pages
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link, heading, dropped := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range manualPages(t) {
		for _, l := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(readPage(t, page), ""), -1) {
			target := page
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(page), l[1])
			}
			_, err := os.Stat(filepath.Join(root, target))
			found := err == nil && l[2] == ""
			if err == nil && !found {
				for _, h := range heading.FindAllStringSubmatch(readPage(t, target), -1) {
					found = found || strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == l[2]
				}
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", page, l[0][1:])
			}
		}
	}
}
