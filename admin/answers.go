package admin

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/roomcast/roomcast/rooms"
)

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
	// codeOK is the code of a successful call, in metrics and in the log.
	codeOK = "ok"
)

// responder is an answer that writes itself.
type responder interface {
	respond(http.ResponseWriter)
}

func respond(w http.ResponseWriter, answer any) {
	if r, writesItself := answer.(responder); writesItself {
		r.respond(w)
		return
	}
	send(w, http.StatusOK, jsonType, encode(answer))
}

// encode ends with a newline, and leaves < > & as they are.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // the answers' types hold nothing that can fail
	}
	return text.Bytes()
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	describeBody(w, contentType, int64(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has gone needs no answer
}

func describeBody(w http.ResponseWriter, contentType string, length int64) {
	// One allocation, where Set would make four.
	header, values := w.Header(), []string{contentType, strconv.FormatInt(length, 10), "no-store", "nosniff"}
	for i, name := range [...]string{"Content-Type", "Content-Length", "Cache-Control", "X-Content-Type-Options"} {
		header[name] = values[i : i+1 : i+1]
	}
}

// missingNodes is embedded in every answer that involved other nodes.
type missingNodes struct {
	MissingNodes []string `json:"missing_nodes,omitempty"`
}

type list[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
	missingNodes
}

func listOf[From, To any](page rooms.Page[From], convert func(From) To) list[To] {
	items := make([]To, len(page.Items))
	for i, item := range page.Items {
		items[i] = convert(item)
	}
	return list[To]{items, page.Next, missingNodes{page.Missing}}
}

type outcome struct {
	Connections int `json:"connections"`
	missingNodes
}

func outcomeOf(o rooms.Outcome, err error) (any, error) {
	return outcome{o.Connections, missingNodes{o.Missing}}, err
}

// problem is an error in the form of RFC 9457.
type problem struct {
	Type   string     `json:"type"`
	Title  string     `json:"title"`
	Status int        `json:"status"`
	Code   rooms.Code `json:"code"`
	Detail string     `json:"detail"`
}

var statuses = map[rooms.Code]int{
	rooms.BadRequest:   http.StatusBadRequest,
	rooms.Unauthorized: http.StatusUnauthorized,
	rooms.Forbidden:    http.StatusForbidden,
	rooms.NotFound:     http.StatusNotFound,
	rooms.TooLarge:     http.StatusRequestEntityTooLarge,
	rooms.RateLimited:  http.StatusTooManyRequests,
	rooms.Internal:     http.StatusInternalServerError,
	rooms.Unavailable:  http.StatusServiceUnavailable,
	rooms.LimitReached: http.StatusInsufficientStorage,
}

func problemOf(err error) problem {
	e := rooms.AsError(err)
	return newProblem(statuses[e.Code], e.Code, e.Message)
}

func newProblem(status int, code rooms.Code, detail string) problem {
	return problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}

func (a *api) refuse(w http.ResponseWriter, p problem) {
	a.answers.WithLabelValues(string(p.Code)).Inc()
	if p.Code == rooms.Unavailable {
		w.Header().Set("Retry-After", "1")
	}
	send(w, p.Status, problemType, encode(p))
}
