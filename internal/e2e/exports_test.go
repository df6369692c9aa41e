package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

var writeExports = flag.Bool("write-exports", false, "have TestExports rewrite its list, which then needs a review")

const exportsFile = "testdata/exports.txt"

// Every exported name is a promise, so none comes or goes by accident. An alias
// promises the exported fields and methods of the type behind it.
func TestExports(t *testing.T) {
	t.Parallel()
	var exports []string
	publicName := map[string]string{} // of each internal type that has an alias
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			object := pkg.Scope().Lookup(name)
			if alias, ok := object.(*types.TypeName); ok && alias.IsAlias() && alias.Exported() {
				target := types.Unalias(alias.Type()).(*types.Named).Obj()
				publicName[target.Pkg().Path()+"."+target.Name()] = pkg.Name() + "." + name
				object = target
			}
			exports = append(exports, declarations(object)...)
		}
	}
	internalType := regexp.MustCompile(`[\w./-]+/internal/[\w/]+\.\w+`)
	for i, line := range exports {
		exports[i] = internalType.ReplaceAllStringFunc(line, func(name string) string { return cmp.Or(publicName[name], name) })
	}
	if *writeExports {
		testkit.Check(t, os.WriteFile(exportsFile, []byte(strings.Join(exports, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(exportsFile)
	testkit.Check(t, err)
	promised := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range promised {
		if !slices.Contains(exports, line) {
			t.Errorf("promised, and now gone or changed: %s", line)
		}
	}
	for _, line := range exports {
		if strings.Contains(line, "/internal/") {
			t.Errorf("shows an internal type: %s", line)
		} else if !slices.Contains(promised, line) {
			t.Errorf("not in %s; if users need it for good, add it with -write-exports: %s", exportsFile, line)
		}
	}
}

func publicPackages(t *testing.T) (packages []*types.Package) {
	testkit.Build(t, "cmd/gateway") // which tells go test's cache of the sources
	listing, err := exec.Command("go", "list", "-buildvcs=false", "-export", "-f", "{{if .GoFiles}}{{.Name}} {{.ImportPath}} {{.Export}}{{end}}", "../../...").Output()
	testkit.Check(t, err)
	for line := range strings.Lines(string(listing)) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if name, path := fields[0], fields[1]; name != "main" && !strings.Contains(path, "/internal/") && !strings.Contains(path, "/node_modules/") {
			open := func(string) (io.ReadCloser, error) { return os.Open(fields[2]) }
			pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
			testkit.Check(t, err)
			packages = append(packages, pkg)
		}
	}
	return packages
}

// declarations gives a line for an object, and one for each of its fields and methods.
func declarations(object types.Object) (lines []string) {
	if !object.Exported() {
		return nil
	}
	qualify := func(pkg *types.Package) string {
		if strings.Contains(pkg.Path(), "/internal/") {
			return pkg.Path()
		}
		return pkg.Name()
	}
	if constant, ok := object.(*types.Const); ok {
		return []string{types.ObjectString(object, qualify) + " = " + constant.Val().ExactString()}
	}
	if _, ok := object.(*types.TypeName); !ok {
		return []string{types.ObjectString(object, qualify)}
	}
	name := types.TypeString(object.Type(), qualify)
	if structure, ok := object.Type().Underlying().(*types.Struct); ok {
		lines = append(lines, "type "+name+" struct")
		for field := range structure.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", name, field.Name(), types.TypeString(field.Type(), qualify)))
			}
		}
	} else {
		lines = append(lines, types.ObjectString(object, qualify))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, types.ObjectString(method.Obj(), qualify))
		}
	}
	return lines
}
