package gatewaytest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

func (n *Node) scheme(plain string) string {
	if n.Secure {
		return plain + "s://"
	}
	return plain + "://"
}

// URL returns the public port's, without a trailing slash.
func (n *Node) URL() string { return n.scheme("http") + n.Address }

// AdminURL returns the admin port's, without a trailing slash.
func (n *Node) AdminURL() string { return n.scheme("http") + n.AdminAddress }

// SocketURL returns where clients connect.
func (n *Node) SocketURL() string { return n.scheme("ws") + n.Address + "/ws" }

// poll is testkit.Eventually that reports failure and leaves the test be.
func poll(done func() bool) bool {
	for deadline := time.Now().Add(testkit.Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Status returns that of a GET without a key, or zero if there was no answer.
func (n *Node) Status(url string) int {
	response, err := n.HTTP.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// Response is an answer of the admin port.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Try makes a request to the admin port with the key, from any goroutine. path
// starts at the root, and is sent as it is written.
func (n *Node) Try(method, path, body string) (Response, error) {
	request, err := http.NewRequest(method, n.AdminURL()+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	request.Header.Set("Authorization", "Bearer "+AdminKey)
	response, err := n.HTTP.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Response{response.StatusCode, response.Header, text}, err
}

// API makes a request under /api/v1 that must succeed, and decodes the answer
// into result unless that is nil.
func (n *Node) API(method, path, body string, result any) {
	n.t.Helper()
	response, err := n.Try(method, "/api/v1"+path, body)
	if testkit.Check(n.t, err); response.Status/100 != 2 {
		n.t.Fatalf("%s %s: %d %s", method, path, response.Status, response.Body)
	}
	if result != nil {
		testkit.Check(n.t, json.Unmarshal(response.Body, result))
	}
}

// Publish sends JSON to a room as the backend, and returns its cursor.
func (n *Node) Publish(room, data string) string {
	n.t.Helper()
	var result struct{ Cursor string }
	n.API(http.MethodPost, "/rooms/"+url.PathEscape(room)+"/messages", `{"data":`+data+`}`, &result)
	return result.Cursor
}

// Metric returns the sum of the series that start with name, which may go on
// into the labels, as in `roomcast_closes_total{reason="lost"}`. There must be one.
func (n *Node) Metric(name string) (sum float64) {
	n.t.Helper()
	response, err := n.Try(http.MethodGet, "/metrics", "")
	testkit.Check(n.t, err)
	found := false
	for line := range strings.Lines(string(response.Body)) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), name); ok && (rest[0] == ' ' || rest[0] == '{') {
			value, err := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64)
			testkit.Check(n.t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		n.t.Fatalf("%s has no metric %s", n.Name, name)
	}
	return sum
}

// AwaitMetric waits until a [Node.Metric] has a value.
func (n *Node) AwaitMetric(name string, want float64) {
	n.t.Helper()
	if !poll(func() bool { return n.Metric(name) == want }) {
		n.t.Fatalf("%s is %v, want %v", name, n.Metric(name), want)
	}
}
