package web

import (
	"path"
	"regexp"
)

var (
	importLine = regexp.MustCompile(`(?m)^import \{[^}]*\} from "([^"]+)";\n+`)
	exportWord = regexp.MustCompile(`(?m)^export `)
	// A comment takes its line with it if nothing else is there. The entry's heading is not indented, and stays.
	comment    = regexp.MustCompile(`(?m)^ +// .*\n|^ */\*\*(?:[^*]|\*[^/])*\*/\n|/\*\*(?:[^*]|\*[^/])*\*/ ?`)
	blankLines = regexp.MustCompile(`\n{3,}`)
)

// bundle returns a module with each of its imports replaced by that file's code,
// so that a page fetches one file and a saved copy is complete. The files then
// share one scope: their top-level names must differ, and imports must not rename.
func bundle(entry string) []byte {
	included := map[string]bool{}
	var inline func(name string) []byte
	inline = func(name string) []byte {
		return importLine.ReplaceAllFunc(read(name), func(line []byte) []byte {
			part := path.Join(path.Dir(name), string(importLine.FindSubmatch(line)[1]))
			if included[part] {
				return nil
			}
			included[part] = true
			return append(exportWord.ReplaceAll(inline(part), nil), '\n')
		})
	}
	return blankLines.ReplaceAll(comment.ReplaceAll(inline(entry), nil), []byte("\n\n"))
}
