package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const faults = "#cluster-problem p"

func TestDashboardShowsAClusterFailing(t *testing.T) {
	testkit.Long(t)
	needBrowser(t)
	nodes := gatewaytest.StartCluster(t).Nodes
	a, b, c := nodes[0], nodes[1], nodes[2]
	p := openDashboard(t, a)
	p.expectInConsole("Failed to load resource")
	p.mentions("#store p", "All 3 copies are up")

	c.Kill()
	a.AwaitMetric("roomcast_bus_peers", 1)
	p.reload()
	p.shows(".node .chip", "Serving", "Serving", "Missing")
	p.mentions(`[data-node="c"] p`, "holds a copy of the store")
	p.shows(`[data-node="c"] button`)
	p.mentions(faults, "The store has 2 of its 3 copies. If one more goes, nothing can be stored.")
	p.shows("#health", "1 node missing")
	if refusal, err := a.Try(http.MethodDelete, "/api/v1/nodes/c", ""); refusal.Status != http.StatusBadRequest {
		t.Errorf("forgetting a node that holds a copy: %v %d %s", err, refusal.Status, refusal.Body)
	}

	b.Kill()
	p.mentions(faults, "Nothing can be stored")
	p.shows("#health", "Store down")

	// Started alone, it never reaches a store, and has never heard the others.
	a.Kill()
	p.click("#sign-out")
	a.Launch()
	testkit.Eventually(t, "a to listen", func() bool { return a.Status(a.AdminURL()+"/healthz") == http.StatusOK })
	p.submit("#key", gatewaytest.AdminKey)
	p.shows(".node .chip", "Starting", "Missing", "Missing")
	p.shows("#health", "Store down")

	t.Run("until it is mended", func(t *testing.T) {
		testkit.Long(t)
		b.Launch()
		c.Launch()
		gatewaytest.AwaitCluster(nodes...)
	})
	if b.Running() {
		p.shows(".node .chip", "Serving", "Serving", "Serving")
		p.shows("#health", "Live")
	}
}

func TestDashboardOverTLSOnAnExternalNATS(t *testing.T) {
	needBrowser(t)
	nats, certificate := gatewaytest.NewNATS(t).Start(), testkit.NewCertificate(t)
	node := gatewaytest.New(t, "--nats-url", nats.URL(), "--history-max-bytes", "16MiB",
		"--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile, "--admin-tls-cert", certificate.CertFile, "--admin-tls-key", certificate.KeyFile)
	node.Secure, node.HTTP.Transport = true, &http.Transport{TLSClientConfig: certificate.Client}
	dead := gatewaytest.Start(t, "--nats-url", nats.URL(), "--history-max-bytes", "16MiB")
	gatewaytest.AwaitCluster(node.Start(), dead)
	dead.Kill()

	p := openTab(t, "about:blank")
	p.expectInConsole("status of 503")
	_, err := chromedp.Call(p.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	testkit.Check(t, err)
	p.do(chromedp.Navigate(node.AdminURL()))
	p.submit("#key", gatewaytest.AdminKey)
	p.shows("#store .tag", "external NATS")
	for range 8 {
		node.Publish("lobby", `"`+strings.Repeat("x", 49<<10)+`"`)
	}
	p.shows(`#store [data-use="history"] strong, #store [data-use="fullest_stream"] strong`, "2%", "51%")
	p.mentions(`[data-use="history"]`, "of 16 MiB")

	p.click(labelled("Forget " + dead.Name))
	p.click(confirm)
	p.shows(result, "Forgot “"+dead.Name+"”.")
	p.shows("#health", "Live")

	nats.Stop()
	p.click("#sign-out")
	p.submit("#key", gatewaytest.AdminKey)
	p.shows(faults, "Nothing can be stored: not connected to NATS.")
	p.shows("#health", "Store down")
	p.click(`#tabs [href="#/bans"]`)
	p.click("#add-ban")
	p.submit("dialog [name=user]", "eve")
	p.mentions("dialog .error", "may or may not have taken effect")
	nats.Start()
	p.shows("#health", "Live")
	p.click(confirm)
	p.shows(names, "eve")
}
