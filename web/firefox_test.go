package web_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

// firefox is the browser of TestInFirefox's subtests, behind test/firefox.js.
var firefox struct {
	mu       sync.Mutex // held from a command until its answer
	commands *json.Encoder
	answers  *json.Decoder
}

// TestInFirefox repeats the main tests of both pages. They must keep to the methods of tab, and not use chromedp.
func TestInFirefox(t *testing.T) {
	testkit.Long(t)
	startFirefox(t)
	t.Run("TwoUsersChat", TestTwoUsersChat)
	t.Run("ChatEditsAndDeletes", TestChatEditsAndDeletes)
	t.Run("DashboardModeratesAChat", TestDashboardModeratesAChat)
}

func inFirefox(t *testing.T) bool { return strings.HasPrefix(t.Name(), "TestInFirefox/") }

func startFirefox(t *testing.T) {
	t.Helper()
	node, browser := testkit.NeedProgram(t, "node"), testkit.NeedProgram(t, "firefox-esr")
	if _, err := os.Stat("node_modules/puppeteer-core"); err != nil {
		testkit.Unavailable(t, "run npm ci in web/: %v", err)
	}
	t.Parallel()
	home := t.TempDir()
	cmd := exec.Command(node, "test/firefox.js", browser, home, strconv.FormatInt(testkit.Patience.Milliseconds(), 10))
	cmd.Env, cmd.Stderr = append(os.Environ(), "HOME="+home), t.Output()
	input, err := cmd.StdinPipe()
	testkit.Check(t, err)
	output, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	firefox.commands, firefox.answers = json.NewEncoder(input), json.NewDecoder(output)
	t.Cleanup(func() { testkit.Check(t, errors.Join(input.Close(), cmd.Wait())) })
}

// firefoxWindow is the number that test/firefox.js gave it.
type firefoxWindow int

func openInFirefox(t *testing.T) (w firefoxWindow) {
	t.Helper()
	testkit.Check(t, w.call(&w, "open"))
	return w
}

func (w firefoxWindow) call(result any, command string, args ...any) error {
	firefox.mu.Lock()
	defer firefox.mu.Unlock()
	answer := struct {
		Result any
		Error  string
	}{Result: result}
	err := firefox.commands.Encode(map[string]any{"command": command, "tab": w, "args": args})
	if err == nil {
		err = firefox.answers.Decode(&answer)
	}
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		return fmt.Errorf("%s %.200v in Firefox: %w", command, args, err)
	}
	return nil
}

func (w firefoxWindow) navigate(url string) error          { return w.call(nil, "navigate", url) }
func (w firefoxWindow) reload() error                      { return w.call(nil, "reload") }
func (w firefoxWindow) resize(width, height int64) error   { return w.call(nil, "resize", width, height) }
func (w firefoxWindow) click(x, y float64) error           { return w.call(nil, "click", x, y) }
func (w firefoxWindow) insert(text string) error           { return w.call(nil, "type", text) }
func (w firefoxWindow) press(key string, shift bool) error { return w.call(nil, "press", key, shift) }

func (w firefoxWindow) evaluate(expression string, result any) error {
	return w.call(result, "evaluate", expression)
}

func (w firefoxWindow) close() (complaints []string, err error) {
	err = w.call(&complaints, "close")
	return complaints, err
}
