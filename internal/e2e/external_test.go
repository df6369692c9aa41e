package e2e

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestExternalNATSWithAPasswordAndTLS(t *testing.T) {
	t.Parallel()
	certificate, server := testkit.NewCertificate(t), NewNATS(t)
	server.Options.Host, server.Options.Port = "127.0.0.1", -1
	server.Options.Username, server.Options.Password, server.Options.TLSConfig, server.Options.TLSTimeout = "gateway", "hunter2", certificate.Server, 30
	address := server.Start().Server().Addr().String()

	n := Start(t, "--nats-url-file", File(t, "url", "tls://gateway:hunter2@"+address+"\n"), "--nats-ca", certificate.CertFile)
	c := n.Connect("ada")
	c.Join("r")
	c.Publish("r", 1)
	c.ExpectData("1")
	lacks(t, n.Log(), "hunter2")

	wrong := New(t, "--nats-url", "tls://gateway:hunter3@"+address, "--nats-ca", certificate.CertFile)
	expectRefusal(t, wrong, address, "Authorization")
	lacks(t, wrong.Log(), "hunter3")
	expectRefusal(t, New(t, "--nats-url", "tls://gateway:hunter2@"+address), "certificate")
}

func TestNamespacesShareNothing(t *testing.T) {
	t.Parallel()
	server := NewNATS(t).Start()
	ours, theirs := Start(t, "--nats-url", server.URL()), Start(t, "--nats-url", server.URL(), "--namespace=staging")
	c := ours.Connect("ada")
	c.Join("r")
	theirs.Publish("r", `"theirs"`)
	ours.Publish("r", `"ours"`)
	c.ExpectData(`"ours"`)
	equal(t, "peers", ours.Metric("roomcast_bus_peers"), 0)

	namesake := New(t, "--nats-url", server.URL(), "--node-name", ours.Name)
	namesake.Launch()
	namesake.AwaitLog("has this one's name")
}

func TestUnsuitableNATSIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	nowhere := Host() + ":24222"
	expectRefusal(t, New(t, "--nats-url", "nats://"+nowhere), nowhere, "connection refused")

	plain := NewNATS(t)
	plain.Options.JetStream = false
	expectRefusal(t, New(t, "--nats-url", plain.Start().URL()), "no JetStream")

	server := NewNATS(t).Start()
	expectRefusal(t, New(t, "--nats-url", server.URL(), "--replicas=3"), "replicas")
	expectRefusal(t, New(t, "--nats-url", server.URL(), "--max-message=2MiB", "--client-queue=8MiB"), "max_payload")
	expectRefusal(t, New(t, "--nats-url", oldNATS(t)), "2.10.4", "2.11")

	conn, err := nats.Connect(server.URL())
	testkit.Check(t, err)
	defer conn.Close()
	_, err = conn.Request("$JS.API.STREAM.CREATE.next_bans", []byte(`{"name":"next_bans","metadata":{"roomcast.format":"3"}}`), testkit.Patience)
	testkit.Check(t, err)
	expectRefusal(t, New(t, "--nats-url", server.URL(), "--namespace=next"), "format 3", "newer")
	listed, err := conn.Request("$JS.API.STREAM.NAMES", nil, testkit.Patience)
	testkit.Check(t, err)
	lacks(t, string(listed.Data), "next_history")
}

// oldNATS greets as version 2.10 does, which is as far as the gateway gets.
func oldNATS(t *testing.T) (address string) {
	listener, err := net.Listen("tcp", Host()+":0")
	testkit.Check(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	serving.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"version":"2.10.4","proto":1,"headers":true,"max_payload":1048576,"jetstream":true}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "PING") {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	})
	return listener.Addr().String()
}
