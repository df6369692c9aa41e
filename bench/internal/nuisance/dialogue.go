package nuisance

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/bench/internal/load"
)

var errUnwanted = errors.New("the last is an error or a gap")

// dialogue is a visit's requests and their answers. After its first error it does nothing.
type dialogue struct {
	*visit
	room   string
	send   func(request []byte) error
	next   func() ([]byte, error)
	unread []string
	err    error
}

func newDialogue(v *visit) *dialogue {
	return &dialogue{visit: v, room: fmt.Sprint("feature", v.number)}
}

func overWebSocket(v *visit, path string) *dialogue {
	d := newDialogue(v)
	d.err = v.upgradeAt(path)
	d.send = func(request []byte) error { return v.write(load.AppendFrame(nil, ws.OpText, request)) }
	d.next = func() ([]byte, error) {
		frame, err := v.readFrame()
		if frame.Header.OpCode == ws.OpClose {
			err = fmt.Errorf("closed with %q", frame.Payload)
		}
		return frame.Payload, err
	}
	return d
}

func overStream(v *visit, query string) *dialogue {
	d := newDialogue(v)
	if d.err = v.write(fmt.Appendf(nil, "GET /events?%s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", query)); d.err != nil {
		return d
	}
	response, err := http.ReadResponse(v.input, nil) //nolint:bodyclose // it ends with the visit
	if d.err = err; err != nil {
		return d
	}
	if response.StatusCode != http.StatusOK {
		d.err = fmt.Errorf("stream refused: %s", response.Status)
	}
	lines := bufio.NewReader(response.Body)
	d.next = func() ([]byte, error) {
		for {
			line, err := lines.ReadBytes('\n')
			if data, found := bytes.CutPrefix(line, []byte("data: ")); found || err != nil {
				return data, err
			}
		}
	}
	return d
}

// call sends a request with the room and more fields, and returns its reply, which must be "ok".
func (d *dialogue) call(op, fields string, args ...any) string {
	if d.err == nil {
		d.err = d.send(fmt.Appendf(nil, `{"id":1,"op":%q,"room":%q%s}`, op, d.room, fmt.Sprintf(fields, args...)))
	}
	return d.expect(`"op":"ok"`)
}

func (d *dialogue) enter(helloFields, joinFields string) *dialogue {
	d.call("hello", `,"user":"visitor%d"%s`, d.number, helloFields)
	d.call("join", "%s", joinFields)
	return d
}

// expect returns the first frame that has all parts, and keeps the others for later calls.
func (d *dialogue) expect(parts ...string) string {
	matches := func(frame string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(frame, part) })
	}
	for d.err == nil {
		if i := slices.IndexFunc(d.unread, matches); i >= 0 {
			frame := d.unread[i]
			d.unread = slices.Delete(d.unread, i, i+1)
			return frame
		}
		frame, err := d.next()
		d.unread = append(d.unread, string(frame))
		if err != nil || bytes.Contains(frame, []byte(`error"`)) || bytes.Contains(frame, []byte(`"op":"gap"`)) {
			d.err = fmt.Errorf("got %q and not %q: %w", d.unread, parts, cmp.Or(err, errUnwanted))
		}
	}
	return ""
}

// field returns a string in a frame. If there is none, the request that it is put into fails.
func field(frame, name string) string {
	var fields map[string]any
	_ = json.Unmarshal([]byte(frame), &fields)
	value, _ := fields[name].(string)
	return value
}

// publishFrom has the backend publish, and returns the message once it has come.
func (d *dialogue) publishFrom(b *Backend, fields string) string {
	if d.err == nil {
		_, d.err = b.Post(d.ctx, "/rooms/"+d.room+"/messages", fmt.Appendf(nil, `{"data":"news"%s}`, fields))
	}
	return d.expect(`"op":"message"`, `"data":"news"`)
}
