package stage

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// CentrifugoService is Centrifugo with tokens, its HTTP API and recovery. One node keeps history
// in memory, and several keep it in one Redis with an append-only file.
type CentrifugoService struct {
	Nodes int
	TLS   bool
}

// Prepare implements [Server].
func (c CentrifugoService) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	if _, err := exec.LookPath("redis-server"); err != nil && c.Nodes > 1 {
		return nil, fmt.Errorf("a cluster of Centrifugo needs Redis: %w", err)
	}
	dir, err := t.installGo(ctx, centrifugoModule)
	argv := []string{filepath.Join(dir, "centrifugo"), "--config", t.source("centrifugo-service.json")}
	return func(ctx context.Context, r *Running) error { return c.launch(ctx, r, argv) }, err
}

func (c CentrifugoService) launch(ctx context.Context, r *Running, argv []string) error {
	nodes := max(1, c.Nodes)
	ports, err := freePorts(2*nodes + 1)
	if err != nil {
		return err
	}
	public, api, redis := ports[:nodes], ports[nodes:2*nodes], ports[2*nodes:]
	r.Target = load.Target{Dialect: load.Centrifugo, Ports: public, APIPorts: api, APIKey: rand.Text(), Secret: newSecret()}
	env := []string{"CENTRIFUGO_HTTP_API_KEY=" + r.Target.APIKey, "CENTRIFUGO_CLIENT_TOKEN_HMAC_SECRET_KEY=" + r.Target.Secret}
	if c.TLS {
		pair, err := r.useTLS()
		if err != nil {
			return err
		}
		env = append(env, "CENTRIFUGO_HTTP_SERVER_TLS_ENABLED=true", "CENTRIFUGO_HTTP_SERVER_TLS_CERT_PEM="+pair, "CENTRIFUGO_HTTP_SERVER_TLS_KEY_PEM="+pair)
	}
	if nodes > 1 {
		if err := r.spawn([]string{"redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(redis[0]), "--save", "", "--appendonly", "yes"}); err != nil {
			return err
		}
		if err := r.await(ctx, redis, listening); err != nil {
			return err
		}
		env = append(env, "CENTRIFUGO_ENGINE_TYPE=redis", "CENTRIFUGO_ENGINE_REDIS_ADDRESS="+Loopback(redis[0]))
	}
	for i := range nodes {
		own := []string{fmt.Sprint("CENTRIFUGO_HTTP_SERVER_PORT=", public[i]), fmt.Sprint("CENTRIFUGO_HTTP_SERVER_INTERNAL_PORT=", api[i])}
		if err := r.spawn(argv, append(own, env...)...); err != nil {
			return err
		}
	}
	return r.await(ctx, api, func(port int) error {
		_, err := fetch(ctx, nil, http.MethodGet, "http://"+Loopback(port)+"/health", "", nil)
		return err
	})
}
