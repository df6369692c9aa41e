//go:build linux

package client_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// TestMain runs a gateway for the examples, which find it in the variables that its users would
// set. The client's other tests are in internal/e2e.
//
// It imports nothing of the server or of internal/testkit, because go mod tidy downloads whatever
// a package's tests import, also in the modules that only use the package.
func TestMain(m *testing.M) {
	if err := withGateway(func() { m.Run() }); err != nil {
		log.Fatal(err)
	}
}

func withGateway(run func()) error {
	dir, err := os.MkdirTemp("", "roomcast-examples")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "gateway")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../cmd/gateway").CombinedOutput(); err != nil {
		return fmt.Errorf("building the gateway: %w\n%s", err, output)
	}
	// On a loopback address of its own, fixed ports are free.
	host := fmt.Sprintf("127.%d.%d.%d", 1+mathrand.N(254), mathrand.N(256), 1+mathrand.N(254))
	clients, admin := host+":20080", host+":20081"
	gateway := exec.Command(binary, "serve", "--dev", "--listen", clients, "--admin-listen", admin, "--data-dir", filepath.Join(dir, "data"), "--log-level=error")
	for name, value := range map[string]string{
		"GATEWAY_URL": "ws://" + clients + "/ws", "GATEWAY_ADMIN_URL": "http://" + admin,
		"GATEWAY_ADMIN_KEY": rand.Text(), "GATEWAY_JWT_SECRET": rand.Text() + rand.Text(),
	} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
		gateway.Env = append(gateway.Env, name+"="+value)
	}
	// An example that fails ends the process, and so runs no deferred call.
	gateway.Stderr, gateway.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := gateway.Start(); err != nil {
		return err
	}
	defer func() {
		_ = gateway.Process.Kill() // fails only if it has ended
		_ = gateway.Wait()
	}()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		response, err := http.Get("http://" + clients + "/readyz")
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			run()
			return nil
		}
	}
	return errors.New("the gateway did not become ready")
}
