package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/roomcast/roomcast/rooms"
)

const prefix = "/api/v1"

// These bound a call's work, once its body has been read.
const (
	callTimeout = 15 * time.Second
	// batchTimeout leaves room for the minute that a batch may spend pacing itself.
	batchTimeout = 90 * time.Second
	spoolTimeout = time.Hour
)

// route is one operation of the API. Each is also in openapi.json and docs/admin-api.md.
type route struct {
	method, pattern string
	// serve returns what is sent as JSON, or a [responder].
	serve func(*api, *call) (any, error)
	// query names the parameters that it takes. Any other is refused.
	query []string
	// timeout defaults to callTimeout.
	timeout time.Duration
}

func paged(filters ...string) []string { return append(filters, "after", "limit") }

var routes = []route{
	{method: http.MethodPost, pattern: "/rooms/{room}/messages", serve: (*api).publish},
	{method: http.MethodPost, pattern: "/messages", serve: (*api).publishBatch, timeout: batchTimeout},
	{method: http.MethodPost, pattern: "/broadcast", serve: (*api).broadcast, timeout: batchTimeout},
	{method: http.MethodGet, pattern: "/rooms/{room}/messages", serve: (*api).history, query: paged("before")},
	{method: http.MethodDelete, pattern: "/rooms/{room}/messages", serve: (*api).purge},
	{method: http.MethodPut, pattern: "/rooms/{room}/messages/{cursor}", serve: (*api).editMessage},
	{method: http.MethodDelete, pattern: "/rooms/{room}/messages/{cursor}", serve: (*api).deleteMessage},
	{method: http.MethodDelete, pattern: "/users/{user}/messages", serve: (*api).eraseUser, timeout: batchTimeout},
	{method: http.MethodGet, pattern: "/rooms/{room}/state", serve: (*api).listState, query: paged()},
	{method: http.MethodPost, pattern: "/users/{user}/messages", serve: (*api).sendDirect},

	{method: http.MethodGet, pattern: "/rooms", serve: (*api).listRooms, query: paged("prefix", "stored")},
	{method: http.MethodGet, pattern: "/rooms/{room}", serve: (*api).showRoom},
	{method: http.MethodGet, pattern: "/rooms/{room}/storage", serve: (*api).showRoomStorage},
	{method: http.MethodGet, pattern: "/rooms/{room}/members", serve: (*api).listMembers, query: paged()},
	{method: http.MethodPut, pattern: "/rooms/{room}/members/{user}", serve: (*api).addMember},
	{method: http.MethodDelete, pattern: "/rooms/{room}/members/{user}", serve: (*api).removeMember},

	{method: http.MethodPost, pattern: "/online", serve: (*api).online},
	{method: http.MethodGet, pattern: "/connections", serve: (*api).listConnections, query: paged("user", "room", "node")},
	{method: http.MethodGet, pattern: "/connections/{id}", serve: (*api).showConnection},
	{method: http.MethodDelete, pattern: "/connections/{id}", serve: (*api).kickConnection},

	{method: http.MethodDelete, pattern: "/users/{user}/connections", serve: (*api).kickUser, query: []string{"revoke"}},
	{method: http.MethodDelete, pattern: "/users/{user}/revocation", serve: (*api).unrevoke},
	{method: http.MethodPut, pattern: "/users/{user}/ban", serve: (*api).ban},
	{method: http.MethodDelete, pattern: "/users/{user}/ban", serve: (*api).unban},
	{method: http.MethodPut, pattern: "/rooms/{room}/bans/{user}", serve: (*api).ban},
	{method: http.MethodDelete, pattern: "/rooms/{room}/bans/{user}", serve: (*api).unban},
	{method: http.MethodGet, pattern: "/bans", serve: (*api).listBans, query: paged("user")},

	{method: http.MethodGet, pattern: "/nodes", serve: (*api).listNodes, query: paged()},
	{method: http.MethodPost, pattern: "/nodes/{name}/drain", serve: (*api).drain},
	{method: http.MethodDelete, pattern: "/nodes/{name}", serve: (*api).forgetNode},
	{method: http.MethodGet, pattern: "/store", serve: (*api).showStore},
	{method: http.MethodGet, pattern: "/backup", serve: (*api).backup, timeout: spoolTimeout},
	{method: http.MethodPost, pattern: "/restore", serve: (*api).restore, timeout: spoolTimeout},
}

// addRoutes uses no sub-router and no middleware, since each would copy every request.
func (a *api) addRoutes(router chi.Router) {
	for _, rt := range routes {
		router.MethodFunc(rt.method, prefix+rt.pattern, func(w http.ResponseWriter, r *http.Request) { a.handle(rt, w, r) })
	}
	unrouted := func(otherwise http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if path := encodedPath(r); path != prefix && !strings.HasPrefix(path, prefix+"/") {
				otherwise(w, r)
			} else if a.checkKey(w, r) > 0 {
				a.refuseUnrouted(router, w, r)
			}
		}
	}
	router.NotFound(unrouted(cmp.Or(a.Dashboard, http.NotFoundHandler()).ServeHTTP))
	router.MethodNotAllowed(unrouted(func(w http.ResponseWriter, r *http.Request) { a.refuseUnrouted(router, w, r) }))
}

func (a *api) handle(rt route, w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	key := a.checkKey(w, r)
	if key == 0 {
		return
	}
	c := &call{w: w, r: r, key: key, timeout: cmp.Or(rt.timeout, callTimeout)}
	defer c.end()
	var answer any
	err := c.parse(rt.query)
	if err == nil {
		answer, err = rt.serve(a, c)
	}
	if err != nil {
		p := problemOf(err)
		a.log(c, began, slog.String("code", string(p.Code)), slog.String("detail", p.Detail))
		a.refuse(w, p)
		return
	}
	a.log(c, began, slog.String("code", codeOK))
	a.answers.WithLabelValues(codeOK).Inc()
	respond(w, answer)
}

// log records every call that may have changed something. It holds no header
// and no body, and so neither a key nor a message.
func (a *api) log(c *call, began time.Time, outcome ...slog.Attr) {
	if c.r.Method == http.MethodGet || !a.Logger.Enabled(context.Background(), slog.LevelInfo) {
		return
	}
	path := encodedPath(c.r)
	if c.query.Has("revoke") {
		path += "?revoke=" + c.query.Get("revoke")
	}
	// The logger's own methods would walk the stack for a source line that is never shown.
	now := time.Now()
	line := slog.NewRecord(now, slog.LevelInfo, "admin call", 0)
	line.AddAttrs(slog.String("method", c.r.Method), slog.String("path", path), slog.String("from", c.r.RemoteAddr),
		slog.Int("key_number", c.key), slog.Duration("took", now.Sub(began)))
	line.AddAttrs(outcome...)
	_ = a.Logger.Handler().Handle(context.Background(), line)
}

func (a *api) refuseUnrouted(router chi.Router, w http.ResponseWriter, r *http.Request) {
	path := encodedPath(r)
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if router.Match(chi.NewRouteContext(), method, path) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		a.refuse(w, problemOf(rooms.NotFound.Errorf("there is no route %.300q; a / in a name is written %%2F", path)))
		return
	}
	allow := strings.Join(allowed, ", ")
	w.Header().Set("Allow", allow)
	a.refuse(w, newProblem(http.StatusMethodNotAllowed, rooms.BadRequest, "the method must be one of "+allow))
}
