package web_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	fileName  = regexp.MustCompile(`\A(?:#|//|<!--) (\S+\.\w+)(?: -->)?\n`)
)

// recipe is a page of docs/recipes, followed as a reader would, but on an address of its own and with known keys.
type recipe struct {
	t *testing.T
	// gateway is run by the recipe's shell, so only its address and API are of use.
	gateway *gatewaytest.Node
	// network is between the pages and the gateway.
	network  *gatewaytest.Proxy
	app, dir string
	// commands go to the shell, once it has run the recipe's.
	commands io.WriteCloser
}

// followRecipe saves the blocks that start with a file's name, and runs the sh blocks in one shell.
// The packages that the recipe would install are those of web/package.json.
func followRecipe(t *testing.T, name string, env ...string) *recipe {
	t.Helper()
	for _, program := range []string{"bash", "curl", "openssl", "node"} {
		testkit.NeedProgram(t, program)
	}
	r := &recipe{t: t, gateway: gatewaytest.New(t), dir: t.TempDir()}
	r.network = gatewaytest.StartProxy(t, r.gateway.Address)
	host := gatewaytest.Host()
	r.app = "http://" + host + ":23000"
	local := strings.NewReplacer(
		"http://127.0.0.1:8080", "http://"+r.network.Address, "127.0.0.1:8080", r.gateway.Address, "127.0.0.1:8081", r.gateway.AdminAddress,
		"http://127.0.0.1:3000", r.app, `3000, "127.0.0.1"`, `23000, "`+host+`"`,
		"$(openssl rand -hex 32)", gatewaytest.JWTSecret, "$(openssl rand -hex 16)", gatewaytest.AdminKey)
	script := "npm() { ln -s \"$MODULES\" node_modules; }\n"
	for _, page := range []string{"README", name} {
		text, err := os.ReadFile("../docs/recipes/" + page + ".md")
		testkit.Check(t, err)
		for _, block := range codeBlock.FindAllStringSubmatch(local.Replace(string(text)), -1) {
			if block[1] == "sh" {
				script += block[2]
			} else if file := fileName.FindStringSubmatch(block[2]); file != nil {
				testkit.Check(t, os.WriteFile(filepath.Join(r.dir, file[1]), []byte(block[2]), 0o600))
			}
		}
	}
	modules, err := filepath.Abs("node_modules")
	testkit.Check(t, err)
	if _, err := os.Stat(modules); err != nil && strings.Contains(script, "npm install") {
		testkit.Unavailable(t, "this test needs npm ci to have run in web/")
	}
	r.startShell(script, append(env, "MODULES="+modules))
	r.awaitBackend()
	return r
}

// awaitBackend also waits for the gateway, which every recipe starts first.
func (r *recipe) awaitBackend() {
	r.t.Helper()
	testkit.Eventually(r.t, "the backend", func() bool { return r.gateway.Status(r.app) == http.StatusOK })
}

// run gives the recipe's shell one more line, and waits for its end.
func (r *recipe) run(line string) {
	r.t.Helper()
	_, err := fmt.Fprintf(r.commands, "%s\ntouch done\n", line)
	testkit.Check(r.t, err)
	testkit.Eventually(r.t, line, func() bool { return os.Remove(filepath.Join(r.dir, "done")) == nil })
}

// kill ends the shell's job whose command starts with a word.
func (r *recipe) kill(word string) {
	r.t.Helper()
	r.run("pid=$(jobs -p %" + word + "); kill -9 $pid; wait $pid || true")
}

func (r *recipe) startShell(script string, env []string) {
	t := r.t
	output, err := os.Create(filepath.Join(r.dir, "output"))
	testkit.Check(t, err)
	defer output.Close()
	// The shell ends its jobs when its input closes, which it does even if this process is killed.
	shell := exec.Command("bash", "-euo", "pipefail", "-c", "trap 'kill -9 $(jobs -p) || true; wait' EXIT\n"+script+`while read -r line; do eval "$line"; done`)
	shell.Dir, shell.Stdout, shell.Stderr, shell.SysProcAttr = r.dir, output, output, &syscall.SysProcAttr{Setpgid: true}
	shell.Env = append(os.Environ(), "PATH="+filepath.Dir(testkit.Build(t, "cmd/gateway"))+":"+os.Getenv("PATH"), "no_proxy=*")
	shell.Env = append(shell.Env, env...)
	r.commands, err = shell.StdinPipe()
	testkit.Check(t, err)
	testkit.Check(t, shell.Start())
	t.Cleanup(func() {
		if _ = r.commands.Close(); t.Failed() { // it may not have got to its end
			_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		}
		_ = shell.Wait()
		if log := r.read("gateway.log"); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("the recipe printed:\n%.3000s\nand the gateway:\n%.6000s", r.read("output"), log)
		}
	})
}

func (r *recipe) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(text)
}

// open shows the recipe's page to a user, and waits until it is connected.
func (r *recipe) open(user string) *tab {
	r.t.Helper()
	p := r.load(user)
	p.await(`document.querySelector("#notice")?.textContent === ""`)
	return p
}

func (r *recipe) load(user string) *tab {
	r.t.Helper()
	p := openTab(r.t, r.app+"/?user="+user)
	p.expectInConsole(`favicon|WebSocket|net::ERR_`)
	return p
}

// post calls the recipe's backend.
func (r *recipe) post(path string) {
	r.t.Helper()
	response, err := r.gateway.HTTP.Post(r.app+path, "", nil)
	testkit.Check(r.t, err)
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		r.t.Fatalf("POST %s: %s", path, response.Status)
	}
}

// cutOff takes one page offline. The others lose their connections too, but come back by another way, also after a reload.
func (r *recipe) cutOff(p *tab, others ...*tab) {
	r.t.Helper()
	bypass := script(`{ const Real = WebSocket; window.WebSocket = function (_, protocol) { return new Real(%s, protocol) } }`, r.gateway.SocketURL())
	for _, other := range others {
		other.run("eval(%s)", bypass)
		other.beforeEachLoad(bypass)
	}
	r.network.Cut()
	p.mentions("#notice", "reconnecting")
}

func (r *recipe) bringBack(p *tab) {
	r.t.Helper()
	r.network.Mend()
	p.run(`dispatchEvent(new Event("online"))`)
}

// setHidden tells a page that its tab has gone to the background, or come back.
func (p *tab) setHidden(hidden bool) {
	p.t.Helper()
	p.run(`Object.defineProperty(document, "hidden", { value: %s, configurable: true });
		document.dispatchEvent(new Event("visibilitychange"))`, hidden)
}
