package stage

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/roomcast/roomcast/bench/internal/load"
)

const gatewayPackage = "cmd/gateway"

// Gateway is Roomcast in trial mode, without a limit on the rate of requests.
// Its zero value is one node on the default I/O model, with history off.
type Gateway struct {
	Model                     string
	Nodes                     int
	History, TLS, Compression bool
	// Service leaves trial mode: clients need tokens, and the rate limit and the log have their defaults.
	Service bool
	// Args and Env are added to each node's, and Config is its TOML file.
	Args, Env []string
	Config    string
}

// Prepare implements [Server].
func (g Gateway) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	binary, err := t.Build(ctx, gatewayPackage)
	return func(ctx context.Context, r *Running) error { return g.launch(ctx, r, binary) }, err
}

func (g Gateway) launch(ctx context.Context, r *Running, binary string) error {
	nodes := max(1, g.Nodes)
	ports, err := freePorts(3 * nodes)
	if err != nil {
		return err
	}
	public, admin, cluster := ports[:nodes], ports[nodes:2*nodes], ports[2*nodes:]
	r.Target = load.Target{Dialect: load.Roomcast, Ports: public, Compress: g.Compression}
	r.Admin = &Admin{url: "http://" + Loopback(admin[0]), key: rand.Text()}
	r.Target.APIPorts, r.Target.APIKey = admin, r.Admin.key
	shared, err := g.sharedFlags(r, cluster)
	if err != nil {
		return err
	}
	for i := range nodes {
		name := fmt.Sprint("node", i+1)
		argv := []string{
			binary, "serve", "--listen", Loopback(public[i]), "--admin-listen", Loopback(admin[i]),
			"--node-name", name, "--data-dir", filepath.Join(r.dir, name),
		}
		if nodes > 1 {
			argv = append(argv, "--cluster-listen", Loopback(cluster[i]))
		}
		if err := r.spawn(append(argv, shared...), g.Env...); err != nil {
			return err
		}
	}
	scheme := "http"
	if g.TLS {
		scheme = "https"
	}
	return r.await(ctx, public, func(port int) error {
		_, err := fetch(ctx, r.Target.TLS, http.MethodGet, scheme+"://"+Loopback(port)+"/readyz", "", nil)
		return err
	})
}

func newSecret() string { return rand.Text() + rand.Text() }

// sharedFlags returns what all nodes are told, and writes the files that it names.
func (g Gateway) sharedFlags(r *Running, cluster []int) ([]string, error) {
	flags := []string{"--dev", "--admin-key", r.Admin.key, "--client-rate", "0", "--log-level", "warn"}
	if g.Service {
		r.Target.Secret = newSecret()
		flags = []string{"--admin-key", r.Admin.key, "--jwt-secret", r.Target.Secret}
		g.Config += "\n[[rooms]]\nmatch = \"*\"\nread = \"users\"\n"
	}
	if g.Model != "" {
		flags = append(flags, "--io-model", g.Model)
	}
	if !g.History {
		flags = append(flags, "--history-size", "0")
	}
	if g.Compression {
		flags = append(flags, "--compression")
	}
	if len(cluster) > 1 {
		var peers []string
		for _, port := range cluster {
			peers = append(peers, Loopback(port))
		}
		flags = append(flags, "--cluster-peers", strings.Join(peers, ","), "--cluster-secret", newSecret())
	}
	if g.TLS {
		pair, err := r.useTLS()
		if err != nil {
			return nil, err
		}
		if !g.Service {
			r.Target.TLS.CurvePreferences = nil // with no peer to match, as a browser does
		}
		flags = append(flags, "--tls-cert", pair, "--tls-key", pair)
	}
	if g.Config != "" {
		file := filepath.Join(r.dir, "gateway.toml")
		if err := os.WriteFile(file, []byte(g.Config), 0o600); err != nil {
			return nil, err
		}
		flags = append(flags, "--config", file)
	}
	return append(flags, g.Args...), nil
}
