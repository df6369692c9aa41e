// Package web serves what runs in a browser: the client library, the chat app
// and the dashboard. The files are embedded as they are written, with no build
// step, and the handlers run on net/http's goroutines.
package web

import (
	"bytes"
	"embed"
	"net/http"
)

//go:embed client.js client.d.ts client chat dashboard ui
var embedded embed.FS

// Options chooses what [Public] serves.
type Options struct {
	// ChatPage serves the chat app at /.
	ChatPage bool
	// Dev has the chat app ask for a name instead of a token.
	Dev bool
}

// Public returns the handler for the clients' port. It serves /client.js, which
// any origin may import, its declarations at /client.d.ts, and with ChatPage the
// chat app at / and its files under /chat/ and /ui/. Any other path is not found.
func Public(opts Options) http.Handler {
	s := site{}
	s.add(clientPath, bundle("client.js"))
	s.add("/client.d.ts", read("client.d.ts"))
	if opts.ChatPage {
		page := read("chat/index.html")
		if opts.Dev {
			page = bytes.Replace(page, []byte(`data-sign-in="token"`), []byte(`data-sign-in="name"`), 1)
		}
		s.add("/", page)
		s.addFolders("chat", "ui")
	}
	return s.handler()
}

// Dashboard returns the handler for the dashboard at / and its files under
// /dashboard/ and /ui/. They hold no secret and need no key. The page expects the
// admin API at api/v1 beside it, and signs in by itself when opened as /#key=KEY.
func Dashboard() http.Handler {
	s := site{}
	s.add("/", read("dashboard/index.html"))
	s.addFolders("dashboard", "ui")
	return s.handler()
}
