package e2e

import (
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestASignalAnswersAndFlushesBeforeItCloses(t *testing.T) {
	eachModel(t, func(t *testing.T, model string) {
		n := Start(t, model, "--client-rate=0", "--client-queue=32MiB")
		slow, sender := rawMember(t, n, "slow", "r"), n.Connect("ada")
		publishAll(t, sender, "r", padded(1, 150, 50_000)...)
		testkit.Eventually(t, "all to be queued", func() bool { return n.Metric("roomcast_deliveries_total") == 150 })
		stranger := n.Dial() // only now, since it has 10 s to say hello
		n.Signal(os.Interrupt)
		frames, _ := slow.SkipToClose(4000)
		messages := 0
		for _, f := range frames {
			if len(f.Payload) > 50_000 {
				messages++
			}
		}
		equal(t, "messages before the close", messages, 150)
		sender.ExpectClose(4000)
		stranger.ExpectClose(4000)
		equal(t, "exit code", n.Wait(), 0)
	})
}

func TestDrainSpreadsItsCloses(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, "--history-size=0")
	n := nodes[0]
	var clients []*Client
	for range 400 {
		clients = append(clients, n.Connect("ada"))
	}
	nodes[1].API(http.MethodPost, "/nodes/a/drain", "", nil)
	equal(t, "readiness", n.Status(n.URL()+"/readyz"), http.StatusServiceUnavailable)
	expectUnavailable(t, n, "draining")
	clients[0].ExpectClose(4000)
	clients[399].OK("ping", nil) // its turn comes seconds later
	for _, c := range clients {
		c.ExpectClose(4000)
	}
	equal(t, "health once drained", n.Status(n.URL()+"/healthz"), http.StatusOK)
	n.Stop()
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	rawMember(t, n, "ada", "r") // it never answers the close
	n.Signal(syscall.SIGTERM)
	n.AwaitLog("draining")
	n.Signal(syscall.SIGTERM)
	equal(t, "exit code", n.Wait(), 128+int(syscall.SIGTERM))
}
