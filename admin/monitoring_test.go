package admin_test

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func (g gateway) get(path string) gatewaytest.Response {
	g.t.Helper()
	response, err := g.Try(http.MethodGet, path, "")
	testkit.Check(g.t, err)
	return response
}

func readDoc(t *testing.T, name string) string {
	text, err := os.ReadFile("../docs/" + name)
	testkit.Check(t, err)
	return string(text)
}

// scrapeAll returns the metrics of a gateway that has every part turned on.
func scrapeAll(t *testing.T) (text []byte, families map[string]*dto.MetricFamily) {
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(backend.Close)
	g := start(t, "--auth-hook-url", backend.URL, "--webhook-url", backend.URL, "--hook-secret", "whsec_"+strings.Repeat("abcd", 12),
		"--pusher-app-id", "1", "--pusher-key", "key", "--pusher-secret", strings.Repeat("s", 16))
	g.Connect("private-user").Join("private-room")
	g.Publish("private-room", "1")
	text = g.get("/metrics").Body
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	testkit.Check(t, err)
	return text, families
}

func TestMetricsAreConventionalAndDocumented(t *testing.T) {
	t.Parallel()
	text, families := scrapeAll(t)
	faults, err := promlint.New(bytes.NewReader(text)).Lint()
	if testkit.Check(t, err); len(faults) > 0 {
		t.Errorf("against Prometheus's conventions: %v", faults)
	}
	if bytes.Contains(text, []byte("private-")) {
		t.Error("a label holds a room or a user")
	}
	if families["go_goroutines"] == nil || families["process_open_fds"] == nil {
		t.Error("the standard collectors are missing")
	}

	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(roomcast_\\w+)` (\\|[^|]*\\|[^|]*\\|)").FindAllStringSubmatch(readDoc(t, "monitoring.md"), -1) {
		documented[row[1]] = row[2]
	}
	for name, family := range families {
		var labels []string
		for _, label := range family.Metric[0].Label {
			labels = append(labels, " `"+label.GetName()+"`")
		}
		want := "| " + strings.ToLower(family.GetType().String()) + " |" + strings.Join(labels, ",") + " |"
		if strings.HasPrefix(name, "roomcast_") && documented[name] != want {
			t.Errorf("monitoring.md has %s as %q, want %q", name, documented[name], want)
		}
		delete(documented, name)
	}
	if len(documented) > 0 {
		t.Errorf("documented and not served: %v", slices.Sorted(maps.Keys(documented)))
	}

	selectors := regexp.MustCompile(`((?:roomcast|process)_\w+)(\{[^}]*\})?`).FindAllStringSubmatch(readDoc(t, "deploy/alerts.yml"), -1)
	if len(selectors) == 0 {
		t.Error("alerts.yml uses no metric")
	}
	for _, s := range selectors {
		// Prometheus adds the job.
		series := "\n" + s[1] + strings.TrimPrefix(s[2], `{job="roomcast"}`)
		if !regexp.MustCompile(regexp.QuoteMeta(series) + `[ {]`).Match(text) {
			t.Errorf("alerts.yml uses %s, which is not served", s[0])
		}
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	ada, bob, eve := a.Connect("ada"), a.Connect("bob"), a.Connect("eve")
	cursor := ada.Join("r").Cursor
	bob.Join("r", fields{"since": "nonsense"})
	a.Publish("r", "12345")
	b.Publish("r", "6")
	ada.ExpectData("12345", "6")
	ada.OK("publish", fields{"room": "r", "data": 78, "volatile": true})
	bob.ExpectData("12345", "6", "78")
	eve.Join("r", fields{"since": cursor})
	eve.ExpectData("12345", "6")
	a.ok("DELETE /users/eve/connections", "")
	eve.ExpectClose(closeKicked)
	a.refused("GET /nodes?limit=0", "", http.StatusBadRequest, "bad_request", "limit")
	a.Status(a.AdminURL() + "/api/v1/nodes")
	for name, want := range map[string]float64{
		`roomcast_connections`:                               2,
		`roomcast_loop_connections`:                          2,
		`roomcast_rooms`:                                     1,
		`roomcast_publishes_total{stored="true"}`:            1,
		`roomcast_publishes_total{stored="false"}`:           1,
		`roomcast_published_bytes_total`:                     7,
		`roomcast_publish_duration_seconds_count`:            1,
		`roomcast_deliveries_total`:                          8,
		`roomcast_resumes_total{result="recovered"}`:         1,
		`roomcast_resumes_total{result="unrecovered"}`:       1,
		`roomcast_closes_total{reason="kicked"}`:             1,
		`roomcast_admin_requests_total{code="bad_request"}`:  1,
		`roomcast_admin_requests_total{code="unauthorized"}`: 1,
		`roomcast_ready`:                                     1,
		`roomcast_bus_connected`:                             1,
		`roomcast_store_up`:                                  1,
		`roomcast_bus_peers`:                                 1,
	} {
		a.AwaitMetric(name, want)
	}
	if a.Metric("roomcast_loop_busy_seconds_total") <= 0 || a.Metric("roomcast_delivered_bytes_total") <= 0 {
		t.Error("the work done does not show")
	}
}

func TestBusOutageShowsButLeavesTheNodeReady(t *testing.T) {
	t.Parallel()
	nats := gatewaytest.NewNATS(t).Start()
	g := start(t, "--nats-url", nats.URL())
	awaitReadiness := func(want string) {
		testkit.Eventually(t, want, func() bool {
			response := g.get("/readyz")
			if response.Status != http.StatusOK {
				t.Fatalf("got %d %s", response.Status, response.Body)
			}
			return strings.TrimSpace(string(response.Body)) == want
		})
	}
	nats.Stop()
	awaitReadiness(`{"status":"ready","bus":"down","store":"down"}`)
	g.AwaitMetric("roomcast_bus_connected", 0)
	for _, c := range [][2]string{
		{"POST /rooms/r/messages", `{"data":1}`}, {"GET /rooms/r/messages"}, {"DELETE /rooms/r/messages"}, {"PUT /users/eve/ban"}, {"GET /backup"},
	} {
		g.refused(c[0], c[1], http.StatusServiceUnavailable, "unavailable", "")
	}
	g.expectKeys("/nodes?", g.Name)
	nats.Start()
	awaitReadiness(`{"status":"ready","bus":"up","store":"up"}`)
	g.Publish("r", "1")
}

func TestNodeWithoutItsClusterIsAliveAndNotReady(t *testing.T) {
	t.Parallel()
	host := gatewaytest.Host()
	g := watch(t, gatewaytest.New(t, "--cluster-listen", host+":26222", "--cluster-peers", host+":26223,"+host+":26224", "--cluster-secret", "cluster-secret-for-tests"))
	g.Launch()
	testkit.Eventually(t, "it to be alive", func() bool { return g.Status(g.AdminURL()+"/healthz") == http.StatusOK })
	if response := g.get("/readyz"); response.Status != http.StatusServiceUnavailable || !bytes.Contains(response.Body, []byte("starting")) {
		t.Errorf("got %d %s", response.Status, response.Body)
	}
	for _, c := range [][2]string{{"POST /rooms/r/messages", `{"data":1}`}, {"GET /bans"}, {"PUT /users/eve/ban"}, {"GET /backup"}, {"POST /restore"}} {
		g.refused(c[0], c[1], http.StatusServiceUnavailable, "unavailable", "store")
	}
}

func TestChangingCallsAreLoggedWithoutTheKey(t *testing.T) {
	t.Parallel()
	g := start(t, "--log-format", "json", "--admin-key", "an-older-admin-key", "--admin-key", gatewaytest.AdminKey)
	g.ok("GET /nodes", "")
	g.Publish("drivers/65", `"private-data"`)
	g.refused("PUT /users/eve/ban", "{", http.StatusBadRequest, "bad_request", "JSON")
	g.ok("DELETE /users/eve/connections?revoke=false", "")
	g.AwaitLog("revoke=false")
	type entry struct {
		Method, Path, Code string
		Key                int `json:"key_number"`
	}
	var got []entry
	for line := range strings.Lines(g.Log()) {
		if strings.Contains(line, `"msg":"admin call"`) {
			got = append(got, decode[entry](t, []byte(line)))
		}
	}
	want := []entry{
		{"POST", "/api/v1/rooms/drivers%2F65/messages", "ok", 2},
		{"PUT", "/api/v1/users/eve/ban", "bad_request", 2},
		{"DELETE", "/api/v1/users/eve/connections?revoke=false", "ok", 2},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, secret := range []string{gatewaytest.AdminKey, "an-older-admin-key", "private-data"} {
		if strings.Contains(g.Log(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}
}
