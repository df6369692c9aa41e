package handoff

import (
	"context"
	"net"
	"net/http"
	"time"
)

// idleTimeout outlasts that of common clients and proxies, so that they are the ones to close.
const idleTimeout = 2 * time.Minute

// keptAlive is the key of a *bool in the context of a connection's requests. Only the
// connection's goroutine uses it.
type keptAlive struct{}

func trackKeepAlive(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, keptAlive{}, new(bool))
}

// KeepAlive lets a request's connection carry another. It is for callers that have shown who
// they are, since an open connection has a goroutine here.
func KeepAlive(w http.ResponseWriter, r *http.Request) {
	if kept, ours := r.Context().Value(keptAlive{}).(*bool); ours {
		*kept = true
		w.Header().Del("Connection")
	}
}

// closeByDefault ends a connection with its answer, unless the handler calls [KeepAlive].
//
// On a connection that was kept alive, a proxy may send a WebSocket upgrade next, and net/http
// has no way to give the connection back to a loop. It is then closed without an answer, as
// if it had just been idle for too long, upon which a proxy tries again on a new one.
func closeByDefault(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if kept := r.Context().Value(keptAlive{}).(*bool); *kept && r.Method == http.MethodGet && r.Header.Get("Sec-Websocket-Key") != "" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
	})
}
