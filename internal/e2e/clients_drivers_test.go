package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/testkit"
)

// This file gives the Go client and client.js one interface, for the scenarios in clients_test.go.

// login has a fixed token, or the URL of an application that gives tokens.
type login struct {
	URL      string `json:"url"`
	Token    string `json:"token,omitempty"`
	TokenURL string `json:"tokenURL,omitempty"`
}

type clientCommand struct {
	Op       string `json:"op"`
	Room     string `json:"room,omitempty"`
	Data     string `json:"data,omitempty"` // JSON
	Bytes    []byte `json:"bytes,omitempty"`
	Slot     string `json:"slot,omitempty"`
	Target   string `json:"target,omitempty"`
	Since    string `json:"since,omitempty"`
	Last     int    `json:"last,omitempty"`
	Volatile bool   `json:"volatile,omitempty"`
	Presence bool   `json:"presence,omitempty"`
	State    bool   `json:"state,omitempty"`
}

type clientAnswer struct{ Cursor, Code string }

// driven is a running client. Its events are a few words each, such as `message "hi"` or `online ada`.
type driven struct {
	t                  *testing.T
	start              func(clientCommand) <-chan clientAnswer
	events, connection chan string
}

func newDriven(t *testing.T) *driven {
	return &driven{t: t, events: make(chan string, 10_000), connection: make(chan string, 10_000)}
}

func (d *driven) call(command clientCommand) clientAnswer {
	d.t.Helper()
	return testkit.Receive(d.t, "the answer to "+command.Op, d.start(command))
}

func (d *driven) ok(command clientCommand) (cursor string) {
	d.t.Helper()
	answer := d.call(command)
	equal(d.t, "the error of "+command.Op, answer.Code, "")
	return answer.Cursor
}

// expect requires the rooms' next events.
func (d *driven) expect(events ...string) {
	d.t.Helper()
	for _, want := range events {
		equal(d.t, "the next event", testkit.Receive(d.t, want, d.events), want)
	}
}

// expectInAnyOrder is for events whose order is not promised.
func (d *driven) expectInAnyOrder(events ...string) {
	d.t.Helper()
	var got []string
	for range events {
		got = append(got, testkit.Receive(d.t, fmt.Sprintf("%q, after %q", events, got), d.events))
	}
	equal(d.t, "the next events", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(events)))
}

// expectConnection requires the next events that belong to no room.
func (d *driven) expectConnection(events ...string) {
	d.t.Helper()
	for _, want := range events {
		equal(d.t, "the connection's next event", testkit.Receive(d.t, want, d.connection), want)
	}
}

// firstOutcome returns how signing in ended. On a busy machine, the first attempt
// can take longer than the gateway waits for a hello, or than a short token lasts.
func (d *driven) firstOutcome() string {
	d.t.Helper()
	event := testkit.Receive(d.t, "the first attempt to end", d.connection)
	if event == "reconnecting" {
		return testkit.Receive(d.t, "a later attempt to end", d.connection)
	}
	return event
}

// nodeProcess runs client.js for all scenarios of a test, since Node takes long to start.
type nodeProcess struct {
	mu      sync.Mutex
	input   *json.Encoder
	lastID  int
	clients sync.Map // from id to *driven
	answers sync.Map // from id to chan clientAnswer
}

// startNode returns nil if there is no Node.
func startNode(t *testing.T) *nodeProcess {
	if _, err := exec.LookPath("node"); err != nil {
		return nil
	}
	process := exec.CommandContext(t.Context(), "node", "--no-warnings", "testdata/scenario-clients.mjs")
	process.Env, process.Stderr = append(os.Environ(), "NODE_OPTIONS="+webSocketOption()), t.Output()
	input, err := process.StdinPipe()
	testkit.Check(t, err)
	output, err := process.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, process.Start())
	p := &nodeProcess{input: json.NewEncoder(input)}
	var reading sync.WaitGroup
	reading.Go(func() { p.read(t, output) })
	t.Cleanup(func() {
		reading.Wait()
		_ = process.Wait() // the end of the test has killed it
	})
	return p
}

func (p *nodeProcess) read(t *testing.T, output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var line struct {
			ID, Client        int
			Event, Connection string
			clientAnswer
		}
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			t.Errorf("Node printed %s", lines.Bytes())
		} else if answer, waiting := p.answers.Load(line.ID); waiting {
			answer.(chan clientAnswer) <- line.clientAnswer
		} else if d, _ := p.clients.Load(line.Client); line.Event != "" {
			d.(*driven).events <- line.Event
		} else {
			d.(*driven).connection <- line.Connection
		}
	}
}

// send keeps a value under a new id, and then sends what message makes of that id.
func (p *nodeProcess) send(t *testing.T, in *sync.Map, value any, message func(id int) any) (id int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	in.Store(p.lastID, value)
	testkit.Check(t, p.input.Encode(message(p.lastID)))
	return p.lastID
}

// driver starts a client.
type driver func(*testing.T, login) *driven

// script names a client.js, by its path, and the one transport that it may use.
type script struct {
	Path      string `json:"path"`
	Transport string `json:"transport,omitempty"`
}

func (p *nodeProcess) driver(s script) driver {
	return func(t *testing.T, l login) *driven { return p.drive(t, s, l) }
}

func (p *nodeProcess) drive(t *testing.T, s script, l login) *driven {
	testkit.NeedProgram(t, "node")
	d := newDriven(t)
	which := p.send(t, &p.clients, d, func(id int) any { return map[string]any{"client": id, "script": s, "login": l} })
	d.start = func(command clientCommand) <-chan clientAnswer {
		answer := make(chan clientAnswer, 1)
		p.send(t, &p.answers, answer, func(id int) any { return map[string]any{"client": which, "id": id, "command": command} })
		return answer
	}
	t.Cleanup(func() { d.call(clientCommand{Op: "close"}) })
	return d
}

func codeOf(err error) string {
	if code, ok := errors.AsType[client.Code](err); ok || err == nil {
		return string(code)
	}
	return err.Error()
}

func dataWord(e client.Event) string {
	if e.Binary {
		return fmt.Sprintf("bytes:%x", e.Data)
	}
	return string(e.Data)
}

func wordsOf(e client.Event) string {
	if e.Kind != client.KindOnline && e.Kind != client.KindOffline && e.Kind != client.KindStatus {
		e.User = ""
	}
	words := []string{string(e.Kind), e.User, e.Slot, e.Reason, dataWord(e), string(e.Status)}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

func fetchToken(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	token, err := io.ReadAll(response.Body)
	return string(token), err
}

type goDriver struct {
	*driven
	client  *client.Client
	running sync.WaitGroup
}

func driveGo(t *testing.T, l login) *driven {
	opts := &client.Options{Token: l.Token}
	if l.TokenURL != "" {
		opts.TokenFunc = func(ctx context.Context) (string, error) { return fetchToken(ctx, l.TokenURL) }
	}
	g := &goDriver{driven: newDriven(t)}
	var err error
	if g.client, err = client.Dial(t.Context(), l.URL, opts); err != nil {
		g.connection <- "closed " + codeOf(err)
		return g.driven
	}
	t.Cleanup(func() {
		_ = g.client.Close()
		g.running.Wait()
	})
	g.running.Go(g.followConnection)
	g.start = func(command clientCommand) <-chan clientAnswer {
		answer := make(chan clientAnswer, 1)
		g.running.Go(func() {
			cursor, err := g.run(t.Context(), command)
			answer <- clientAnswer{cursor, codeOf(err)}
		})
		return answer
	}
	return g.driven
}

func (g *goDriver) followConnection() {
	for e, err := range g.client.Events(g.t.Context()) {
		switch {
		case err != nil:
			g.connection <- "closed " + codeOf(err)
		case e.Kind == client.KindConnected:
			g.connection <- "connected"
		case e.Kind == client.KindDisconnected:
			g.connection <- "reconnecting"
		case e.Kind == client.KindJoined:
			if _, err := g.run(g.t.Context(), clientCommand{Op: "join", Room: e.Room}); err != nil {
				g.connection <- err.Error()
			}
		default:
			g.connection <- wordsOf(e)
		}
	}
}

func (g *goDriver) run(ctx context.Context, c clientCommand) (cursor string, err error) {
	var data any = json.RawMessage(c.Data)
	if c.Bytes != nil {
		data = c.Bytes
	}
	switch c.Op {
	case "publish":
		return g.client.Publish(ctx, c.Room, data, &client.PublishOptions{Slot: c.Slot, Volatile: c.Volatile})
	case "edit":
		return "", g.client.Edit(ctx, c.Room, c.Target, data)
	case "delete":
		return "", g.client.Delete(ctx, c.Room, c.Target)
	case "status":
		return "", g.client.SetStatus(ctx, data)
	}
	room, err := g.client.Join(ctx, c.Room, &client.JoinOptions{Last: c.Last, Since: c.Since, Presence: c.Presence, State: c.State})
	if err != nil {
		return "", err
	}
	cursor = room.Cursor()
	g.running.Go(func() {
		for e, err := range room.Events(ctx) {
			if err == nil && e.Kind != client.KindMark {
				g.events <- wordsOf(e)
			}
			if e.Confirm { // as client.js does by itself
				_ = g.client.Confirm(ctx, e.Room, e.Cursor)
			}
		}
	})
	return cursor, nil
}
