package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// shellCommand is a running gateway tail or gateway publish.
type shellCommand struct {
	t       *testing.T
	process *exec.Cmd
	input   io.WriteCloser
	output  *os.File
	lines   *bufio.Reader
	errors  bytes.Buffer // to be read after wait
	exited  chan struct{}
}

// startCommand always names the gateway, and passes on no other setting of this machine.
func startCommand(t *testing.T, url string, env []string, args ...string) *shellCommand {
	t.Helper()
	c := &shellCommand{t: t, process: exec.CommandContext(t.Context(), testkit.Build(t, "cmd/gateway"), args...), exited: make(chan struct{})}
	output, writeEnd, err := os.Pipe()
	testkit.Check(t, err)
	defer writeEnd.Close()
	c.output, c.lines = output, bufio.NewReader(output)
	c.process.Env = append([]string{"GATEWAY_URL=" + url, "GORACE=atexit_sleep_ms=0"}, env...)
	c.process.Stdout, c.process.Stderr = writeEnd, &c.errors
	c.input, err = c.process.StdinPipe()
	testkit.Check(t, err)
	testkit.Check(t, c.process.Start())
	go func() {
		_ = c.process.Wait()
		close(c.exited)
	}()
	t.Cleanup(func() {
		<-c.exited
		_ = output.Close()
	})
	return c
}

func (c *shellCommand) write(text string) *shellCommand {
	_, _ = io.WriteString(c.input, text) // the command may have stopped at an earlier line
	return c
}

// expect requires a line of JSON with some parts.
func (c *shellCommand) expect(parts ...string) string {
	c.t.Helper()
	testkit.Check(c.t, c.output.SetReadDeadline(time.Now().Add(testkit.Patience)))
	line, err := c.lines.ReadString('\n')
	if err != nil || !json.Valid([]byte(line)) {
		c.t.Fatalf("waiting for %q: got %q and %v", parts, line, err)
	}
	contains(c.t, line, parts...)
	return line
}

// wait ends the input, and requires an exit code and some words on standard error.
func (c *shellCommand) wait(exit int, words ...string) {
	c.t.Helper()
	_ = c.input.Close()
	c.exits(exit, words...)
}

func (c *shellCommand) exits(exit int, words ...string) {
	c.t.Helper()
	testkit.Receive(c.t, "the command to exit", c.exited)
	equal(c.t, c.errors.String()+": exit code", c.process.ProcessState.ExitCode(), exit)
	if contains(c.t, c.errors.String(), words...); len(words) == 0 {
		equal(c.t, "standard error", c.errors.String(), "")
	}
}

func dataInHistory(t *testing.T, n *Node, room string) (data []string) {
	t.Helper()
	response, err := n.Try(http.MethodGet, "/api/v1/rooms/"+room+"/messages?limit=1000", "")
	testkit.Check(t, err)
	var page Frame
	testkit.Check(t, json.Unmarshal(response.Body, &page))
	for _, message := range page.Messages {
		data = append(data, string(message.Data))
	}
	return data
}

func TestTailAndPublish(t *testing.T) {
	t.Parallel()
	n := Start(t, rules(t, "[[rooms]]\nmatch = '*'\nslots = 'any'\n"))
	token := []string{"GATEWAY_TOKEN=" + Token("ada")}
	run := func(t *testing.T, args ...string) *shellCommand { return startCommand(t, n.URL(), token, args...) }
	testkit.Concurrently(t, map[string]func(*testing.T){
		"lines as people write them": func(t *testing.T) {
			publish := run(t, "publish", "lines", "--key=run")
			publish.write("1\n").expect(`"cursor"`) // before any more input
			publish.write("\r\n  \n\uFEFF{\"a\": 9007199254740993}\r\n\"last\"").wait(0)
			run(t, "publish", "lines", "-", "--key=run").write("\uFEFF1\n").wait(0)
			run(t, "publish", "lines", "--text").write("\xff\xfe<\x00\xe9\x00\r\x00\n\x00").wait(0)
			equal(t, "stored", dataInHistory(t, n, "lines"), []string{"1", `{"a": 9007199254740993}`, `"last"`, `"<é"`})
		},
		"a bad line stops the rest": func(t *testing.T) {
			run(t, "publish", "bad").write("1\n\nhello\n2\n").wait(1, "line 3", "not JSON", "--text")
			run(t, "publish", "bad").write(`"`+strings.Repeat("x", 70_000)+"\"\n3\n").wait(1, "line 1", "too_large", "--max-message")
			run(t, "publish", "bad").write("{\n  \"a\": 1\n}\n").wait(1, "line 1", "jq -c")
			equal(t, "stored", dataInHistory(t, n, "bad"), []string{"1"})
		},
		"tail prints each event on one line": func(t *testing.T) {
			run(t, "publish", "events", "{\n  \"text\": \"a\\nb\"\n}").wait(0)
			run(t, "publish", "events", "7", "--slot=price").wait(0)
			tail := run(t, "tail", "events", "-n", "5", "--state", "--presence", "--count=2")
			var first []string
			for range 4 {
				first = append(first, tail.expect(`"room":"events"`))
			}
			contains(t, strings.Join(first, ""), `"data":{"text":"a\nb"}`, `"slot":"price"`, `"op":"synced"`, `"op":"online"`)
			run(t, "publish", "events", "--base64", "AP8=").wait(0)
			tail.expect(`"op":"message"`, `"user":"ada"`, `"ts":`, `"encoding":"base64","data":"AP8="`)
			tail.wait(0)
		},
		"tail resumes": func(t *testing.T) {
			var first Frame
			testkit.Check(t, json.Unmarshal([]byte(run(t, "publish", "resumed", "1").expect()), &first))
			run(t, "publish", "resumed", "2").wait(0)
			link := StartProxy(t, n.Address)
			tail := startCommand(t, "ws://"+link.Address, token, "tail", "resumed", "--since", first.Cursor, "--count=2")
			tail.expect(`"data":2`)
			link.Cut()
			run(t, "publish", "resumed", "3").wait(0)
			link.Mend()
			tail.expect(`"data":3`)
			tail.wait(0, "reconnecting")
		},
		"publish gives up on a gateway that has died": func(t *testing.T) {
			link := StartProxy(t, n.Address)
			publish := startCommand(t, "ws://"+link.Address, token, "publish", "died", "--timeout=5s")
			publish.write("1\n").expect(`"cursor"`)
			link.Cut()
			publish.write("2\n3\n").wait(75, "stopped at line 2", "unavailable")
			equal(t, "stored", dataInHistory(t, n, "died"), []string{"1"})
		},
		"a token file is read again": func(t *testing.T) {
			file, link := File(t, "token", "\uFEFF"+Token("old")+"\r\n"), StartProxy(t, n.Address)
			tail := startCommand(t, "ws://"+link.Address, nil, "tail", "renewed", "--presence", "--token-file", file)
			tail.expect(`"online"`, `"old"`)
			testkit.Check(t, os.WriteFile(file, []byte(Token("new")), 0o600))
			link.Cut()
			link.Mend()
			contains(t, tail.expect()+tail.expect(), `"new"`, `"offline"`)
		},
		"as the backend": func(t *testing.T) {
			admin := []string{"publish", "a/b 100%", "1", "--user=system", "--admin-url", n.AdminURL()}
			run(t, append(admin, "--admin-key-file", File(t, "key", "\uFEFF"+AdminKey+"\r\nanother\r\n"))...).wait(0)
			run(t, "tail", "a/b 100%", "--last=1").expect(`"user":"system"`)
			startCommand(t, n.URL(), []string{"GATEWAY_ADMIN_KEY=wrong"}, admin...).wait(1, "unauthorized")
			run(t, admin...).wait(1, "--admin-key")
		},
		"a closed pipe": func(t *testing.T) {
			tail := run(t, "tail", "quiet", "--presence")
			tail.expect(`"online"`)
			testkit.Check(t, tail.output.Close())
			tail.wait(0)

			publish := run(t, "publish", "piped")
			publish.write("1\n").expect()
			testkit.Check(t, publish.output.Close())
			// Another test's child may hold the pipe for a moment, between its fork and its exec.
			publish.write(strings.Repeat("2\n", 900)).wait(1, "stopped after line", "standard output was closed")
		},
		"Ctrl-C": func(t *testing.T) {
			tail, publish := run(t, "tail", "stopped", "--presence"), run(t, "publish", "other")
			tail.expect(`"online"`)
			publish.write("1\n").expect()
			testkit.Check(t, tail.process.Process.Signal(os.Interrupt))
			testkit.Check(t, publish.process.Process.Signal(syscall.SIGTERM))
			tail.exits(130)
			publish.exits(143)
		},
		"a removal ends tail": func(t *testing.T) {
			tail := run(t, "tail", "removed", "--presence")
			tail.expect(`"online"`)
			_, err := n.Try(http.MethodDelete, "/api/v1/rooms/removed/members/ada", "")
			testkit.Check(t, err)
			tail.wait(1, "forbidden", "removed")
		},
		"errors are one clear line": func(t *testing.T) {
			down := StartProxy(t, n.Address)
			down.Cut()
			reader := "GATEWAY_TOKEN=" + Token("bob", Fields{"write": nil})
			for _, c := range []struct {
				url, env, args string
				exit           int
				word           string
			}{
				{n.URL(), "", "tail lobby", 1, "GATEWAY_TOKEN"},
				{n.URL(), token[0] + "x", "tail lobby", 1, "unauthorized"},
				{n.URL(), token[0], "tail lobby --user=ada", 1, "not both"},
				{n.URL(), token[0], "tail team:*", 1, "cannot contain *"},
				{n.URL(), "", "tail lobby --token-file=absent", 1, "no such file"},
				{n.URL(), reader, "publish lobby 1", 1, "forbidden"},
				{n.URL(), reader, "publish lobby hello", 1, "--text"},
				{n.URL(), reader, "publish lobby -1.5", 1, "needs -- before it"},
				{n.URL(), token[0], "publish team:*", 1, "cannot contain *"},
				{n.Address, reader, "tail lobby", 1, "ws://HOST:PORT/ws"},
				{n.URL() + "/elsewhere", reader, "tail lobby", 75, "404"},
				{"ws://" + down.Address, reader, "publish lobby 1", 75, "cannot connect"},
			} {
				command := startCommand(t, c.url, strings.Fields(c.env), strings.Fields(c.args)...)
				command.wait(c.exit, c.word)
				equal(t, fmt.Sprint("lines in ", command.errors.String()), strings.Count(command.errors.String(), "\n"), 1)
			}
		},
	})
}

func TestTheManualsShellExamplesWork(t *testing.T) {
	t.Parallel()
	follow(t, "docs/shell.md")
}
