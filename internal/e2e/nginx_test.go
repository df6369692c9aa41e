package e2e

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// startNginx runs the documented file in front of some nodes. What it returns
// dials nginx from 127.0.0.77.
func startNginx(t *testing.T, readTimeout string, nodes ...*Node) (front *Node) {
	t.Helper()
	return startEditedNginx(t, map[string]string{"timeout 60s": "timeout " + readTimeout}, nodes...)
}

// startEditedNginx first replaces some of the file's text.
func startEditedNginx(t *testing.T, edits map[string]string, nodes ...*Node) (front *Node) {
	t.Helper()
	nginx := testkit.NeedProgram(t, "nginx")
	certificate, front := testkit.NewCertificate(t), New(t)
	site := readPage(t, "docs/deploy/nginx.conf")
	server, servers := regexp.MustCompile(`server 127\.0\.0\.1:8080.*;`).FindString(site), ""
	for _, n := range nodes {
		servers += strings.Replace(server, "127.0.0.1:8080", n.Address, 1)
	}
	maps.Copy(edits, map[string]string{
		server: servers, "listen 443": "listen " + front.Address,
		"/etc/ssl/push.example.com.crt": certificate.CertFile, "/etc/ssl/push.example.com.key": certificate.KeyFile,
	})
	for documented, here := range edits {
		contains(t, site, documented)
		site = strings.Replace(site, documented, here, 1)
	}
	dir := t.TempDir()
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		site += fmt.Sprintf("%s_temp_path %s;\n", kind, dir)
	}
	config := File(t, "nginx.conf", fmt.Sprintf("daemon off; master_process off; pid %s/pid; events {} http { access_log off;\n%s}", dir, site))
	proxy := exec.Command(nginx, "-e", "stderr", "-c", config)
	proxy.Stderr, proxy.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Process.Kill(); _ = proxy.Wait() })

	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 77)}}
	front.Secure = strings.Contains(site, " ssl http2;")
	front.HTTP.Transport = &http.Transport{TLSClientConfig: certificate.Client, DialContext: dialer.DialContext}
	testkit.Eventually(t, "nginx", func() bool { return front.Status(front.URL()+"/client.js") == http.StatusOK })
	return front
}

func TestBehindTheDocumentedNginx(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--heartbeat=2s", "--trusted-proxies=127.0.0.1")
	front := startNginx(t, "5s", n)
	c := front.Dial(websocket.DialOptions{HTTPHeader: http.Header{"Origin": {front.URL()}, "X-Forwarded-For": {"192.0.2.1"}}})
	var listed struct{ Address string }
	n.API(http.MethodGet, "/connections/"+c.OK("hello", Fields{"token": Token("ada")}).Conn, "", &listed)
	equal(t, "the client's address", listed.Address, "127.0.0.77")
	c.Join("r")
	stream := front.Listen("room=r&token="+Token("bob"), "Origin", front.URL())
	for range 4 { // which outlast the proxy's timeout
		c.Await("beat")
	}
	n.Publish("r", "1")
	c.ExpectData("1")
	stream.ExpectData("1")
}

// The node that is out has the fewest connections, so nginx offers it every
// newcomer first. Each must still get in at its first attempt.
func TestNginxPassesOverANodeThatIsOut(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 3, "--history-size=0")
	a, b, c := nodes[0], nodes[1], nodes[2]
	front := startNginx(t, "60s", nodes...)
	clients := map[string][]*Client{}
	connect := func(count int) {
		t.Helper()
		for range count {
			client := front.Connect("ada")
			clients[client.Hello.Node] = append(clients[client.Hello.Node], client)
		}
	}
	// The clients of n leave, and come back through nginx.
	move := func(n *Node, awaitEnd func(*Client)) {
		t.Helper()
		moving := clients[n.Name]
		if len(moving) == 0 {
			t.Fatalf("nginx gave %s no client", n.Name)
		}
		for _, client := range moving {
			awaitEnd(client)
			client.Close()
		}
		delete(clients, n.Name)
		connect(len(moving))
		equal(t, "clients of "+n.Name, len(clients[n.Name]), 0)
	}
	drained := func(client *Client) { client.ExpectClose(4000) }
	connect(30)

	c.API(http.MethodPost, "/nodes/a/drain", "", nil)
	move(a, drained)
	for range 3 {
		front.Listen("room=r&token=" + Token("bob")).Close()
	}
	b.Kill()
	move(b, func(client *Client) { client.ExpectClose(-1) }) // without a close frame
	equal(t, "clients of the last node", len(clients[c.Name]), 30)

	// As in a quick rolling restart, the only ready node is one that nginx has just seen fail.
	b.Start()
	c.Signal(syscall.SIGTERM)
	move(c, drained)
	equal(t, "clients of the restarted node", len(clients[b.Name]), 30)
}
