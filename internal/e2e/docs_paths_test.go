package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

var (
	// sourcePath matches a path below a top-level folder, in prose or in a command.
	sourcePath = regexp.MustCompile("[\\s`](?:\\./)?((?:\\.ci|admin|bench|bus|client|cmd|docs|internal|k6|poller|rooms|web|wsconn)/[\\w./-]*)")
	// goFile matches any Go file, so that one named without its full path fails too.
	goFile = regexp.MustCompile("`([\\w./-]+\\.go)`")
)

func TestTheManualsSourcePathsExist(t *testing.T) {
	checked := 0
	for _, page := range manualPages(t) {
		text := readPage(t, page)
		for _, match := range append(sourcePath.FindAllStringSubmatch(text, -1), goFile.FindAllStringSubmatch(text, -1)...) {
			checked++
			if _, err := os.Stat(filepath.Join(root, strings.TrimRight(match[1], "."))); err != nil {
				t.Errorf("%s names %s, which does not exist", page, match[1])
			}
		}
	}
	if checked == 0 {
		t.Error("found no source path in the manual")
	}
}

func TestTheArchitecturePageNamesEveryInternalPackage(t *testing.T) {
	page := readPage(t, "docs/architecture.md")
	folders, err := os.ReadDir(filepath.Join(root, "internal"))
	testkit.Check(t, err)
	for _, folder := range folders {
		if name := "`internal/" + folder.Name(); !strings.Contains(page, name+"`") && !strings.Contains(page, name+"/") {
			t.Errorf("docs/architecture.md does not name internal/%s", folder.Name())
		}
	}
}
