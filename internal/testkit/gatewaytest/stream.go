package gatewaytest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
)

// Stream is a [Client] on Server-Sent Events, which has no Conn. Only a duplex one can make requests.
type Stream struct {
	*Client
	Header http.Header
	// Key, Batches and Via say for which stream the next request is, with which number, and which node it is posted to.
	Key     string
	Batches int
	Via     *Node

	body io.Closer
}

// openEvents takes headers as names and values in turn.
func (n *Node) openEvents(method, query string, body io.Reader, headers []string) *http.Response {
	n.t.Helper()
	request, err := http.NewRequest(method, n.URL()+"/events?"+query, body)
	testkit.Check(n.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := n.HTTP.Do(request)
	testkit.Check(n.t, err)
	return response
}

// Events makes a request for /events, with headers as names and values in turn. It closes a stream unread.
func (n *Node) Events(method, query string, body io.Reader, headers ...string) Response {
	n.t.Helper()
	response := n.openEvents(method, query, body, headers)
	defer response.Body.Close()
	var text []byte
	if response.StatusCode != http.StatusOK {
		text, _ = io.ReadAll(response.Body)
	}
	return Response{response.StatusCode, response.Header, text}
}

// Listen opens a stream, which must not be refused. Headers are names and values in turn.
func (n *Node) Listen(query string, headers ...string) *Stream {
	n.t.Helper()
	response := n.openEvents(http.MethodGet, query, nil, headers) //nolint:bodyclose // the stream does
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		n.t.Fatalf("opening a stream: %s %s", response.Status, text)
	}
	s := &Stream{Client: &Client{t: n.t, changed: make(chan struct{}, 1)}, Header: response.Header, Via: n, body: response.Body}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer s.Close()
		s.keep(Frame{}, s.read(bufio.NewReader(response.Body)))
	}()
	n.t.Cleanup(func() { s.Close(); <-stopped })
	return s
}

// Duplex opens a stream for requests, without saying hello.
func (n *Node) Duplex() *Stream {
	n.t.Helper()
	s := n.Listen("duplex")
	var opened struct{ Key string }
	testkit.Check(n.t, json.Unmarshal([]byte(s.Expect("open").Text), &opened))
	s.Key, s.post = opened.Key, func(text string) { s.SendFrames(TextFrames(text)) }
	return s
}

// ConnectDuplex is [Node.Connect] without WebSocket.
func (n *Node) ConnectDuplex(user string, claims ...Fields) *Stream {
	n.t.Helper()
	s := n.Duplex()
	s.Hello = s.OK("hello", Fields{"token": Token(user, claims...)})
	return s
}

// TextFrames returns some requests as a batch has them.
func TextFrames(requests ...string) (frames string) {
	for _, request := range requests {
		frames += fmt.Sprintf("t%d\n%s", len(request), request)
	}
	return frames
}

// PostBatch returns the answer's status.
func (n *Node) PostBatch(key string, number int, frames string) int {
	n.t.Helper()
	return n.Events(http.MethodPost, "", strings.NewReader(fmt.Sprintf("%s %d\n%s", key, number, frames))).Status
}

// SendFrames posts the stream's next batch, which must be accepted once the stream is not busy.
func (s *Stream) SendFrames(frames string) {
	s.t.Helper()
	var status int
	poll(func() bool {
		status = s.Via.PostBatch(s.Key, s.Batches, frames)
		return status != http.StatusTooManyRequests
	})
	testkit.Equal(s.t, "the status of a batch", status, http.StatusNoContent)
	s.Batches++
}

// read is stricter than an EventSource: an event has one line of data, and no name.
func (s *Stream) read(lines *bufio.Reader) error {
	var data, id string
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return err
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case strings.Contains(line, "\r"):
			return fmt.Errorf("a carriage return would end this line early: %q", line)
		case field == "data" && data == "":
			data = value
		case field == "id":
			id = value
		case line == ": ping\n":
			s.keep(Frame{Op: "ping"}, nil)
		case field == "retry", line == "\n" && data == "":
		case line == "\n":
			f := Frame{Text: data, EventID: id}
			var closed websocket.CloseError
			if strings.HasPrefix(data, `{"op":"close"`) && json.Unmarshal([]byte(data), &closed) == nil {
				return closed
			}
			if err := json.Unmarshal([]byte(data), &f); err != nil {
				return err
			}
			s.keep(f, nil)
			data = ""
		default:
			return fmt.Errorf("unexpected line %q", line)
		}
	}
}

// Close hangs up.
func (s *Stream) Close() { _ = s.body.Close() }
