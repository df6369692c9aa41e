package web_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/web"
)

func get(handler http.Handler, path string, header ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	handler.ServeHTTP(response, request)
	return response
}

func TestEachPortServesOnlyItsOwnFiles(t *testing.T) {
	handlers := map[string]http.Handler{
		"bare": web.Public(web.Options{}), "chat": web.Public(web.Options{ChatPage: true}), "dashboard": web.Dashboard(),
	}
	for path, servers := range map[string]string{
		"/": "chat dashboard", "/ui/theme.css": "chat dashboard", "/client.js": "bare chat", "/client.d.ts": "bare chat",
		"/chat/main.js": "chat", "/dashboard/main.js": "dashboard", "/dashboard/vendor/LICENSE.txt": "dashboard",
		"/chat/": "", "/chat/index.html": "", "/package.json": "", "/chat/../client.js": "",
	} {
		for name, handler := range handlers {
			response, want := get(handler, path), http.StatusNotFound
			if strings.Contains(servers, name) {
				want = http.StatusOK
			}
			if response.Code != want || response.Header().Get("Content-Type") == "" {
				t.Errorf("%s answers %s with %d %v, want %d", name, path, response.Code, response.Header(), want)
			}
		}
	}
}

func TestPagesHaveAStrictPolicy(t *testing.T) {
	for _, handler := range []http.Handler{web.Public(web.Options{ChatPage: true}), web.Dashboard()} {
		header := get(handler, "/").Header()
		policy := header.Get("Content-Security-Policy")
		for _, part := range []string{"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
			if !strings.Contains(policy, part) || strings.Contains(policy, "unsafe") {
				t.Errorf("the policy is %q, want %s and nothing unsafe", policy, part)
			}
		}
		if origin := header.Get("Access-Control-Allow-Origin"); origin != "" {
			t.Errorf("a page may be read by %q", origin)
		}
	}
}

func TestChatPageAsksForANameOnlyInDevMode(t *testing.T) {
	for dev, want := range map[bool]string{true: `data-sign-in="name"`, false: `data-sign-in="token"`} {
		if page := get(web.Public(web.Options{ChatPage: true, Dev: dev}), "/").Body.String(); !strings.Contains(page, want) {
			t.Errorf("with Dev %v the page lacks %s", dev, want)
		}
	}
}

func TestClientIsCompressedAndRevalidated(t *testing.T) {
	handler := web.Public(web.Options{})
	header := get(handler, "/client.js", "Accept-Encoding", "gzip").Header()
	for name, want := range map[string]string{
		"Content-Encoding": "gzip", "Content-Type": "text/javascript; charset=utf-8", "Access-Control-Allow-Origin": "*", "Cache-Control": "no-cache",
	} {
		if got := header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if again := get(handler, "/client.js", "Accept-Encoding", "gzip", "If-None-Match", header.Get("ETag")); again.Code != http.StatusNotModified {
		t.Errorf("asking again gave %d", again.Code)
	}
	response := httptest.NewRecorder()
	if handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/client.js", nil)); response.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST gave %d", response.Code)
	}
}
