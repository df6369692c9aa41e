package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestBehindTheDocumentedNginx(t *testing.T) {
	t.Parallel()
	nginx := testkit.NeedProgram(t, "nginx")
	n := Start(t, "--history-size=0", "--heartbeat=2s", "--trusted-proxies=127.0.0.1")
	certificate, front := testkit.NewCertificate(t), New(t)
	site := readPage(t, "docs/deploy/nginx.conf")
	for documented, here := range map[string]string{
		"127.0.0.1:8080": n.Address, "listen 443": "listen " + front.Address, "timeout 60s": "timeout 5s",
		"/etc/ssl/push.example.com.crt": certificate.CertFile, "/etc/ssl/push.example.com.key": certificate.KeyFile,
	} {
		contains(t, site, documented)
		site = strings.Replace(site, documented, here, 1)
	}
	dir := t.TempDir()
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		site += fmt.Sprintf("%s_temp_path %s;\n", kind, dir)
	}
	config := File(t, "nginx.conf", fmt.Sprintf("daemon off; master_process off; pid %s/pid; events {} http { access_log off;\n%s}", dir, site))
	proxy := exec.Command(nginx, "-e", "stderr", "-c", config)
	proxy.Stderr, proxy.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Process.Kill(); _ = proxy.Wait() })

	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 77)}}
	front.Secure, front.HTTP.Transport = true, &http.Transport{TLSClientConfig: certificate.Client, DialContext: dialer.DialContext}
	testkit.Eventually(t, "nginx", func() bool { return front.Status(front.URL()+"/client.js") == http.StatusOK })
	c := front.Dial(websocket.DialOptions{HTTPHeader: http.Header{"Origin": {front.URL()}, "X-Forwarded-For": {"192.0.2.1"}}})
	var listed struct{ Address string }
	n.API(http.MethodGet, "/connections/"+c.OK("hello", Fields{"token": Token("ada")}).Conn, "", &listed)
	equal(t, "the client's address", listed.Address, "127.0.0.77")
	c.Join("r")
	for range 4 { // which outlast the proxy's timeout
		c.Await("beat")
	}
	n.Publish("r", "1")
	c.ExpectData("1")
}
