package admin

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/roomcast/roomcast/internal/testkit"
)

// hublessRouter panics if a request gets as far as a route's work.
func hublessRouter(keys ...string) *chi.Mux {
	answers := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "answers"}, []string{"code"})
	a := &api{answers: answers}
	a.setKeys(keys)
	return a.router()
}

func walk(t *testing.T, router chi.Routes, visit func(method, pattern string)) {
	testkit.Check(t, chi.Walk(router, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		visit(method, pattern)
		return nil
	}))
}

func serve(router http.Handler, method, path, authorization string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, "/", nil), httptest.NewRecorder()
	request.URL.Path = path
	request.Header.Set("Authorization", authorization)
	router.ServeHTTP(answer, request)
	return answer
}

func TestEveryRouteNeedsAKeyButThoseKnownToBeOpen(t *testing.T) {
	open := []string{"/healthz", "/readyz", "/metrics", "/openapi.json"}
	router, parameter, guarded := hublessRouter("right-key", ""), regexp.MustCompile(`{\w+}|\*`), 0
	walk(t, router, func(method, pattern string) {
		if slices.Contains(open, pattern) {
			return
		}
		if strings.HasPrefix(pattern, prefix) {
			guarded++
		}
		for _, authorization := range []string{"", "Bearer", "Bearer ", "Bearer wrong", "Bearer right", "Bearer right-key2", "Basic right-key", "right-key"} {
			answer := serve(router, method, parameter.ReplaceAllString(pattern, "x"), authorization)
			if answer.Code != http.StatusUnauthorized || answer.Header().Get("WWW-Authenticate") == "" {
				t.Errorf("%s %s with %q: %d %v", method, pattern, authorization, answer.Code, answer.Header())
			}
		}
	})
	if guarded != len(routes) {
		t.Errorf("the walk found %d of the %d routes", guarded, len(routes))
	}
}

func TestEachKeyIsValid(t *testing.T) {
	router := hublessRouter("old", "new")
	for _, authorization := range []string{"Bearer old", "Bearer new", "bearer  new"} {
		if answer := serve(router, http.MethodGet, "/debug/pprof/", authorization); answer.Code != http.StatusOK {
			t.Errorf("%q: %d", authorization, answer.Code)
		}
	}
}

func TestProfilesDoNotShowTheArguments(t *testing.T) {
	if answer := serve(hublessRouter("key"), http.MethodGet, "/debug/pprof/cmdline", "Bearer key"); answer.Code != http.StatusNotFound {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
}

func TestOpenAPIDescribesExactlyTheRoutes(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromData(openAPIDocument)
	testkit.Check(t, err)
	testkit.Check(t, document.Validate(t.Context())) // which holds the examples against their schemas

	queries := map[string][]string{}
	for _, rt := range routes {
		queries[rt.method+" "+prefix+rt.pattern] = slices.Sorted(slices.Values(rt.query))
	}
	undescribed := map[string]bool{}
	walk(t, hublessRouter(), func(method, pattern string) {
		if method != http.MethodHead && !strings.HasPrefix(pattern, "/debug/") {
			undescribed[method+" "+pattern] = true
		}
	})
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			name := method + " " + path
			if !undescribed[name] {
				t.Errorf("%s is described and not served", name)
			}
			delete(undescribed, name)
			var query []string
			for _, parameter := range operation.Parameters {
				if parameter.Value.In == openapi3.ParameterInQuery {
					query = append(query, parameter.Value.Name)
				}
			}
			if slices.Sort(query); !slices.Equal(query, queries[name]) {
				t.Errorf("%s is described with %v and takes %v", name, query, queries[name])
			}
			if needsKey := operation.Security == nil; needsKey != strings.HasPrefix(path, prefix) {
				t.Errorf("%s is described with the wrong security", name)
			}
			if content := operation.Responses.Status(http.StatusOK).Value.Content[jsonType]; content != nil && content.Example == nil {
				t.Errorf("%s has no example", name)
			}
		}
	}
	if len(undescribed) > 0 {
		t.Errorf("served and not described: %v", slices.Sorted(maps.Keys(undescribed)))
	}

	for schema, fields := range map[string][]string{"Publication": messageFields, "BatchMessage": batchedFields} {
		if described := slices.Sorted(maps.Keys(document.Components.Schemas[schema].Value.Properties)); !slices.Equal(described, slices.Sorted(slices.Values(fields))) {
			t.Errorf("%s is described with %v and takes %v", schema, described, fields)
		}
	}
}

func TestOpenAPIShowsTheVersion(t *testing.T) {
	if body := serve(openAPI("v1.2.3"), http.MethodGet, "/openapi.json", "").Body.Bytes(); !bytes.Contains(body, []byte(`"version": "v1.2.3"`)) {
		t.Errorf("got %.300s", body)
	}
}
