package admin_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestBadRequestsNameTheirFaultAndChangeNothing(t *testing.T) {
	t.Parallel()
	g := start(t, "--max-message", "1KiB")
	member := g.Connect("ada")
	member.Join("r")
	foreign := g.Publish("other", "1")
	const publish, batch, ban = "POST /rooms/r/messages", "POST /messages", "PUT /users/ada/ban"
	for _, c := range [][3]string{
		{publish, ``, `"data" is missing`},
		{publish, `{"data":`, "not JSON"},
		{publish, `{"data":1} {"data":2}`, "at byte 12"},
		{publish, `data=1`, "not JSON"},
		{publish, `[1]`, "must be a JSON object"},
		{publish, `null`, "must be a JSON object"},
		{publish, `{"dta":1}`, `unknown field "dta"`},
		{publish, `{"Data":1}`, `unknown field "Data"`},
		{publish, `{"data":1,"room":"other"}`, `unknown field "room"`},
		{publish, `{"data":1,"key":5}`, `"key" must be a string`},
		{publish, `{"data":1,"key":"` + strings.Repeat("k", 201) + `"}`, "key"},
		{publish, `{"data":1,"volatile":"yes"}`, `"volatile" must be true or false`},
		{publish, `{"data":1,"user":"a\nb"}`, "user id"},
		{publish, `{"data":1,"user":"\ud800"}`, `"user" must be valid Unicode`},
		{publish, `{"data":1,"user":"\\ufffd\ud800"}`, `"user" must be valid Unicode`},
		{publish, "{\"data\":\"\xff\"}", "UTF-8"},
		{publish, `{"data":` + nested(128) + `}`, `"data" may nest at most 127`},
		{batch, `{}`, `"messages" is missing`},
		{batch, `{"messages":null}`, `"messages" is missing`},
		{batch, `{"messages":[null]}`, `"messages[0]" must be a JSON object`},
		{batch, `{"messages":{}}`, `"messages" must be an array`},
		{batch, `{"messages":[{"room":"r","data":1},7]}`, `"messages[1]" must be a JSON object`},
		{batch, `{"messages":[{"room":"r","data":1},{"rom":"r","data":1}]}`, `"messages[1].rom"`},
		{batch, `{"messages":[{"room":7,"data":1}]}`, `"messages[0].room" must be a string`},
		{"POST /users/ada/messages", `{}`, `"data" is missing`},
		{"POST /users/ada/messages", `{"data":1,"key":"k"}`, `unknown field "key"`},
		{ban, `{"until":"tomorrow"}`, `"until" must be an RFC 3339 time`},
		{ban, `{"until":"2099-01-31"}`, `"until" must be an RFC 3339 time`},
		{ban, `{"until":"9999-12-31T23:59:59-01:00"}`, `"until" must be an RFC 3339 time`},
		{ban, `{"until":4102444800}`, `"until" must be a string`},
		{ban, `{"until":"2001-01-01T00:00:00Z"}`, `"until" is in the past`},
		{ban, `{"until":"0001-01-01T00:00:00Z"}`, `"until" is in the past`},
		{ban, `{"expires":"2099-01-01T00:00:00Z"}`, `"expires"`},
		{ban, `{"reason":"` + strings.Repeat("x", 501) + `"}`, `"reason"`},
		{"PUT /rooms//bans/ada", ``, `"room" in the path`},
		{"POST /rooms/a*/messages", `{"data":1}`, `"room" in the path`},
		{"GET /rooms/%2E%2E", ``, `"room" in the path`},
		{"GET /rooms/%FF/members", ``, "UTF-8"},
		{"DELETE /users/a%00b/connections", ``, `"user" in the path`},
		{"DELETE /users/ada/connections?revoke=yes", ``, `"revoke"`},
		{"DELETE /users/ada/connections?revoke", ``, `"revoke"`},
		{"DELETE /users/ada/connections?revok=true", ``, `"revok"`},
		{"DELETE /rooms/r/messages?before=x", ``, `"before"`},
		{"GET /rooms?limit=ten", ``, `"limit"`},
		{"GET /rooms?limit=0", ``, `"limit"`},
		{"GET /connections?user=", ``, `"user" is empty`},
		{"GET /bans?limit=-1", ``, `"limit"`},
		{"GET /nodes?limit=1&limit=2", ``, `"limit"`},
		{"GET /rooms?prefix=100%", ``, "query"},
		{"GET /rooms?prefix=" + strings.Repeat("p", 1025), ``, `"prefix"`},
		{"GET /bans?after=!", ``, `"after"`},
		{"GET /connections?after=x", ``, `"after"`},
		{"GET /connections?room=*", ``, "room name"},
		{"GET /rooms/r/messages?before=nonsense", ``, `"before"`},
		{"GET /rooms/r/messages?after=" + foreign, ``, `"after"`},
		{"GET /rooms/other/messages?after=" + foreign + "&before=" + foreign, ``, "not both"},
		{"POST /restore", `not a backup`, "backup"},
	} {
		g.refused(c[0], c[1], http.StatusBadRequest, "bad_request", c[2])
	}
	for _, c := range [][3]string{
		{publish, `{"data":"` + strings.Repeat("x", 1023) + `"}`, `"data" may have at most 1024`},
		{"POST /users/ada/messages", `{"data":"` + strings.Repeat("x", 1023) + `"}`, `"data" may have at most 1024`},
		{publish, `{"data":"` + strings.Repeat("x", 10<<10) + `"}`, "the body"},
		{batch, batchOf(1001, func(int) string { return `{"room":"r","data":1}` }), `"messages"`},
	} {
		g.refused(c[0], c[1], http.StatusRequestEntityTooLarge, "too_large", c[2])
	}
	g.refused("GET /rooms/drivers/65", "", http.StatusNotFound, "not_found", "%2F")
	g.refused("GET /connections/nobody", "", http.StatusNotFound, "not_found", "nobody")
	g.refused("DELETE /connections/nobody", "", http.StatusNotFound, "not_found", "nobody")
	g.refused("POST /nodes/nowhere/drain", "", http.StatusNotFound, "not_found", "nowhere")
	g.refused("PUT /rooms/r/messages", "", http.StatusMethodNotAllowed, "bad_request", "GET, POST, DELETE")

	member.ExpectNothing()
	g.expect("GET /bans", "", `{"items":[]}`)
	g.expect("GET /rooms/r/messages", "", `{"messages":[],"more":false}`)
}

// send writes a request as it is, with the key, and returns its connection.
func (g gateway) send(line, header, body string) *testkit.RawClient {
	c := testkit.DialTCP(g.t, g.AdminAddress)
	c.Write(fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n%s", line, gatewaytest.AdminKey, header, body))
	return c
}

func TestOversizedBodyIsRefusedBeforeItEnds(t *testing.T) {
	t.Parallel()
	g := start(t, "--max-message", "1KiB")
	for _, c := range [][3]string{
		{"/rooms/r/messages", "Content-Length: 10000", ""},
		{"/rooms/r/messages", "Content-Length: 1000000", ""},
		{"/rooms/r/messages", "Transfer-Encoding: chunked", "100000\r\n" + strings.Repeat(" ", 16<<10)},
		{"/messages", "Content-Length: 100000000", ""},
		{"/restore", "Content-Length: 1000000000000", ""},
	} {
		if status, _, body := g.send("POST /api/v1"+c[0], c[1], c[2]).Response(); status != http.StatusRequestEntityTooLarge {
			t.Errorf("%s with %s: %d %s", c[0], c[1], status, body)
		}
	}
}

func TestBodyIsJSONWhateverItsTypeSays(t *testing.T) {
	t.Parallel()
	g := start(t)
	member := g.Connect("ada")
	member.Join("r")
	for _, header := range []string{"Accept: */*", "Content-Type: application/x-www-form-urlencoded", "Content-Type: text/plain", "Content-Type: application/json; charset=utf-8"} {
		for _, body := range []string{`{"data":"a&b=%41+"}`, "\uFEFF" + `{"data":"a&b=%41+","key":null}` + "\r\n"} {
			status, _, answer := g.send("POST /api/v1/rooms/r/messages", fmt.Sprintf("%s\r\nContent-Length: %d", header, len(body)), body).Response()
			if status != http.StatusOK {
				t.Fatalf("%q with %s: %d %s", body, header, status, answer)
			}
			member.ExpectData(`"a&b=%41+"`)
		}
	}
}

func TestNamesInPathsAreDecodedExactlyOnce(t *testing.T) {
	t.Parallel()
	g := start(t)
	for _, name := range []string{"drivers/65", "drivers%2F65", "100%", "100%25", "%41", "聊天室", "聊天/室", "a b+c?d#e", "a.b.>", "../x", "messages", `<"\>`, "\uFFFD"} {
		member, escaped := g.Connect(name), url.PathEscape(name)
		g.expect("PUT /rooms/"+escaped+"/members/"+escaped, "", `{"connections":1}`)
		g.ok("POST /rooms/"+escaped+"/messages", fmt.Sprintf(`{"data":1,"user":%q}`, name))
		if joined, message := member.Expect("joined"), member.ExpectData("1"); joined.Room != name || message.Room != name || message.User != name {
			t.Errorf("%q became %v and %v", name, joined, message)
		}
		g.expect("GET /rooms/"+escaped, "", fmt.Sprintf(`{"room":%q,"connections":1,"users":1}`, name))
		g.expectKeys("/connections?room="+url.QueryEscape(name), member.Hello.Conn)
		if history := g.history(escaped, ""); len(history.Messages) != 1 || history.Messages[0].Room != name {
			t.Errorf("%q has the history %+v", name, history)
		}
	}
	// curl leaves letters outside ASCII as they are.
	if _, _, body := g.send("GET /api/v1/rooms/聊天%2f室", "Accept: */*", "").Response(); !strings.Contains(body, `"聊天/室","connections":1`) {
		t.Errorf("got %s", body)
	}
}

func TestOtherPathsAreTheDashboards(t *testing.T) {
	t.Parallel()
	g := start(t)
	for address, want := range map[string]int{
		g.AdminURL() + "/":               http.StatusOK,
		g.AdminURL() + "/openapi.json":   http.StatusOK,
		g.AdminURL() + "/nothing":        http.StatusNotFound,
		g.AdminURL() + "/api/v1/nodes":   http.StatusUnauthorized,
		g.AdminURL() + "/api/v1/nothing": http.StatusUnauthorized,
		g.AdminURL() + "/debug/pprof/":   http.StatusUnauthorized,
		g.URL() + "/healthz":             http.StatusOK,
		g.URL() + "/metrics":             http.StatusNotFound,
		g.URL() + "/api/v1/nodes":        http.StatusNotFound,
	} {
		if got := g.Status(address); got != want {
			t.Errorf("%s without a key: got %d, want %d", address, got, want)
		}
	}
}
