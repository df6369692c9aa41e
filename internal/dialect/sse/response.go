package sse

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"

	"github.com/roomcast/roomcast/internal/event"
)

// commonHeaders yields those of every response. origin is empty, or has been allowed.
func commonHeaders(origin string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		_ = yield("Cache-Control", "no-cache, no-store, no-transform") && yield("X-Content-Type-Options", "nosniff") && yield("Vary", "Origin") &&
			origin != "" && yield("Access-Control-Allow-Origin", origin) && yield("Access-Control-Allow-Credentials", "true")
	}
}

const lastResponse = "Connection: close\r\n"

func responseHead(status int, origin, headers string) []byte {
	head := fmt.Appendf(make([]byte, 0, 384), "HTTP/1.1 %d %s\r\n%s", status, http.StatusText(status), headers)
	for name, value := range commonHeaders(origin) {
		head = append(append(append(append(head, name...), ": "...), value...), "\r\n"...)
	}
	return bytes.Clone(append(head, "\r\n"...)) // which leaves the larger buffer on the stack
}

// streamHead starts a body that ends with its connection, since chunks would cost every
// delivery a frame. It also tells nginx not to buffer.
func streamHead(origin string) []byte {
	return responseHead(http.StatusOK, origin, lastResponse+"Content-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n")
}

const problemType = "application/problem+json"

// problem is an error in the form of RFC 9457, as the admin API has it.
type problem struct {
	Status int        `json:"status"`
	Code   event.Code `json:"code"`
	Detail string     `json:"detail"`
}

var statuses = map[event.Code]int{
	event.BadRequest:   http.StatusBadRequest,
	event.Unauthorized: http.StatusUnauthorized,
	event.Forbidden:    http.StatusForbidden,
	event.TooLarge:     http.StatusRequestEntityTooLarge,
	event.RateLimited:  http.StatusTooManyRequests,
	event.LimitReached: http.StatusTooManyRequests,
	event.Unavailable:  http.StatusServiceUnavailable,
}

func problemOf(e *event.Error) problem {
	return problem{cmp.Or(statuses[e.Code], http.StatusInternalServerError), e.Code, e.Message}
}

func (p problem) encode() []byte {
	body, _ := json.Marshal(struct { // strings and a number cannot fail
		Type  string `json:"type"`
		Title string `json:"title"`
		problem
	}{"about:blank", http.StatusText(p.Status), p})
	return append(body, '\n')
}

// refusal returns a whole response, for a loop to send.
func refusal(origin string, e *event.Error) []byte { return problemOf(e).response(origin) }

func (p problem) response(origin string) []byte {
	body := p.encode()
	headers := lastResponse + fmt.Sprintf("Content-Type: %s\r\nContent-Length: %d\r\n", problemType, len(body))
	switch p.Status {
	case http.StatusUnauthorized:
		headers += "WWW-Authenticate: Bearer\r\n"
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		headers += "Retry-After: 1\r\n"
	}
	return append(responseHead(p.Status, origin, headers), body...)
}
