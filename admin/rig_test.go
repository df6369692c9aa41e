package admin_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/go-chi/chi/v5"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

type fields = gatewaytest.Fields

const (
	closeDraining     = 4000
	closeUnauthorized = 4401
	closeBanned       = 4403
	closeKicked       = 4410
)

type description struct {
	*openapi3.T
	paths *chi.Mux
}

// describe loads openapi.json with its objects closed, so that a field which it
// does not mention is a fault.
var describe = sync.OnceValues(func() (description, error) {
	document, err := openapi3.NewLoader().LoadFromFile("openapi.json")
	if err != nil {
		return description{}, err
	}
	for _, schema := range document.Components.Schemas {
		if schema.Value.Type.Is("object") {
			schema.Value.WithoutAdditionalProperties()
		}
	}
	openapi3filter.RegisterBodyDecoder("application/gzip", openapi3filter.FileBodyDecoder)
	paths := chi.NewRouter()
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			paths.Method(method, path, http.NotFoundHandler())
		}
	}
	return description{document, paths}, nil
})

// validator holds each answer to a described operation against openapi.json.
type validator struct {
	*http.Transport
	description
	t testing.TB
	// port is the admin port, as the clients' has some of the same paths.
	port string
	// succeeded holds the ids of the operations that have answered 200.
	succeeded sync.Map
}

func newValidator(t testing.TB, n *gatewaytest.Node) *validator {
	d, err := describe()
	testkit.Check(t, err)
	_, port, _ := strings.Cut(n.AdminAddress, ":")
	v := &validator{Transport: &http.Transport{}, description: d, t: t, port: port}
	t.Cleanup(v.CloseIdleConnections)
	return v
}

func (v *validator) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := v.Transport.RoundTrip(request)
	path := v.paths.Find(chi.NewRouteContext(), request.Method, request.URL.EscapedPath())
	if err != nil || path == "" || request.URL.Port() != v.port {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	route := &routers.Route{Spec: v.T, Operation: v.Paths.Value(path).GetOperation(request.Method)}
	input := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 response.StatusCode, Header: response.Header, Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}
	if err := openapi3filter.ValidateResponse(request.Context(), input.SetBodyBytes(body)); err != nil {
		v.t.Errorf("%s %s answered %d, against openapi.json: %.1000v", request.Method, request.URL.Path, response.StatusCode, err)
	}
	if response.StatusCode == http.StatusOK {
		v.succeeded.Store(route.Operation.OperationID, true)
	}
	return response, nil
}

// gateway is a real one, all of whose answers are validated. Its methods take a
// request as a method and a path under /api/v1, such as "GET /nodes".
type gateway struct {
	*gatewaytest.Node
	t *testing.T
}

func watch(t *testing.T, n *gatewaytest.Node) gateway {
	n.HTTP.CloseIdleConnections()
	n.HTTP.Transport = newValidator(t, n)
	return gateway{n, t}
}

func start(t *testing.T, args ...string) gateway {
	t.Helper()
	return watch(t, gatewaytest.Start(t, args...))
}

func startPair(t *testing.T, args ...string) (a, b gateway) {
	t.Helper()
	nodes := gatewaytest.StartOn(t, gatewaytest.NewNATS(t).Start(), 2, args...)
	return watch(t, nodes[0]), watch(t, nodes[1])
}

func (g gateway) try(request, body string) (gatewaytest.Response, error) {
	method, path, _ := strings.Cut(request, " ")
	return g.Try(method, "/api/v1"+path, body)
}

// ok returns the body of an answer that must be 200.
func (g gateway) ok(request, body string) []byte {
	g.t.Helper()
	response, err := g.try(request, body)
	if testkit.Check(g.t, err); response.Status != http.StatusOK {
		g.t.Fatalf("%s: %d %s", request, response.Status, response.Body)
	}
	return response.Body
}

// expect compares an answer with some JSON.
func (g gateway) expect(request, body, want string) {
	g.t.Helper()
	if got := g.ok(request, body); !reflect.DeepEqual(decode[any](g.t, got), decode[any](g.t, []byte(want))) {
		g.t.Fatalf("%s: got %s, want %s", request, bytes.TrimSpace(got), want)
	}
}

// refused requires a problem whose detail holds some text.
func (g gateway) refused(request, body string, status int, code, text string) {
	g.t.Helper()
	response, err := g.try(request, body)
	testkit.Check(g.t, err)
	p := decode[struct {
		Status       int
		Code, Detail string
	}](g.t, response.Body)
	if response.Status != status || p.Status != status || p.Code != code || !strings.Contains(p.Detail, text) ||
		response.Header.Get("Content-Type") != "application/problem+json" {
		g.t.Errorf("%.100s %.100q: got %d %.300s, want %d %s about %s", request, body, response.Status, response.Body, status, code, text)
	}
}

func decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in %.300s", err, text)
	}
	return value
}

// item has the fields of every list's items.
type item struct {
	ID, User, Room, Node, Name, Reason, Address string
	Rooms                                       json.RawMessage
	Connections, Users                          int
	Draining                                    bool
	Reactors                                    []struct{ Connections int }
}

// key is what a list is ordered by.
func (i item) key() string { return cmp.Or(i.ID, i.Name, strings.TrimSpace(i.User+" "+i.Room)) }

type page struct {
	Items   []item
	Next    string
	Missing []string `json:"missing_nodes"`
}

func (g gateway) page(path string) page {
	g.t.Helper()
	return decode[page](g.t, g.ok("GET "+path, ""))
}

// keys walks a list, whose path has a query, and calls between after each page but the last.
func (g gateway) keys(path string, between func()) (keys []string) {
	g.t.Helper()
	for after := ""; ; between() {
		p := g.page(path + "&after=" + url.QueryEscape(after))
		if len(p.Missing) > 0 {
			g.t.Fatalf("%s lacks %v", path, p.Missing)
		}
		for _, i := range p.Items {
			keys = append(keys, i.key())
		}
		if after = p.Next; after == "" {
			return keys
		}
	}
}

func (g gateway) expectKeys(path string, want ...string) {
	g.t.Helper()
	if got := g.keys(path, func() {}); !reflect.DeepEqual(got, want) {
		g.t.Fatalf("%s: got %q, want %q", path, got, want)
	}
}

// expectRefusedHello requires that a hello with a token ends in a close.
func (g gateway) expectRefusedHello(token string, code websocket.StatusCode) (cause string) {
	g.t.Helper()
	c := g.Dial()
	reply := c.Call("hello", fields{"token": token})
	if reply.Op != "error" {
		g.t.Fatalf("%s answered %v, want a refusal", g.Name, reply)
	}
	c.ExpectClose(code)
	return reply.Message
}

// batchOf returns a body whose messages are given as JSON by number.
func batchOf(count int, message func(i int) string) string {
	messages := make([]string, count)
	for i := range messages {
		messages[i] = message(i)
	}
	return fmt.Sprintf(`{"messages":[%s]}`, strings.Join(messages, ","))
}

type results struct {
	Results []struct{ Cursor, Code, Message string }
}
