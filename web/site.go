package web

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"

	"github.com/klauspost/compress/gzhttp"
)

const clientPath = "/client.js"

// contentPolicy allows the pages their own files and their own origin's API, and
// nothing inline. Trusted Types makes the browser refuse any string that a script
// would turn into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes stands in for package mime, whose answers depend on the host's
// files: a browser refuses a module that has the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
	".ts":   "text/plain; charset=utf-8",
	".txt":  "text/plain; charset=utf-8",
}

// site holds files by the path of their URL. It does not change once it serves.
type site map[string]file

type file struct {
	content           []byte
	contentType, etag string
}

func (s site) add(urlPath string, content []byte) {
	sum := sha256.Sum256(content)
	s[urlPath] = file{
		content:     content,
		contentType: contentTypes[cmp.Or(path.Ext(urlPath), ".html")],
		// The ETag is weak, because the compressed form has the same one.
		etag: fmt.Sprintf(`W/"%x"`, sum[:12]),
	}
}

// addFolders leaves out pages, whose relative links work only at /.
func (s site) addFolders(folders ...string) {
	for _, folder := range folders {
		err := fs.WalkDir(embedded, folder, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && path.Ext(name) != ".html" {
				s.add("/"+name, read(name))
			}
			return err
		})
		if err != nil {
			panic(err) // the build has embedded the folder
		}
	}
}

func read(name string) []byte {
	content, err := embedded.ReadFile(name)
	if err != nil {
		panic(err) // the build has embedded the file
	}
	return content
}

func (s site) handler() http.Handler { return gzhttp.GzipHandler(http.HandlerFunc(s.serve)) }

func (s site) serve(w http.ResponseWriter, r *http.Request) {
	f, found := s[r.URL.Path]
	if !found {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "only GET and HEAD are allowed here", http.StatusMethodNotAllowed)
		return
	}
	if r.URL.Path == clientPath {
		header.Set("Access-Control-Allow-Origin", "*")
		header.Set("Cross-Origin-Resource-Policy", "cross-origin")
	}
	header.Set("Content-Type", f.contentType)
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// Browsers ask each time, so that an upgrade never mixes old and new modules.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", f.etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.content))
}
