package stage

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// Program is a Go server in bench/servers.
type Program struct {
	Name string
	Args []string
}

// Prepare implements [Server].
func (p Program) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	binary, err := t.Build(ctx, "bench/servers/"+p.Name)
	return launchPeer(load.Roomcast, slices.Concat([]string{binary}, p.Args, []string{"-port"})), err
}

// Bun is Bun's own publish and subscribe, which is uWebSockets.
type Bun struct{ TLS bool }

// Prepare implements [Server].
func (b Bun) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	modules, err := t.installNode(ctx, bunPackage)
	argv := []string{filepath.Join(modules, ".bin", "bun"), t.source("bun.js")}
	if !b.TLS {
		return launchPeer(load.Roomcast, argv), err
	}
	return func(ctx context.Context, r *Running) error {
		pair, err := r.useTLS()
		if err != nil {
			return err
		}
		r.Target.Secret = newSecret() // Bun checks no token, but reads as many bytes as the others
		return launchPeer(load.Roomcast, argv, "TLS_PAIR="+pair)(ctx, r)
	}, err
}

// NodeWS is the package ws on the machine's Node.js.
type NodeWS struct{}

// Prepare implements [Server].
func (NodeWS) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	modules, err := t.installNode(ctx, wsPackage, bufferutilPackage)
	return launchPeer(load.Roomcast, []string{"node", t.source("ws.js")}, "NODE_PATH="+modules), err
}

// Centrifugo is that server on its memory engine.
type Centrifugo struct{ History bool }

// Prepare implements [Server].
func (c Centrifugo) Prepare(ctx context.Context, t *Toolbox) (Launch, error) {
	config := "centrifugo.json"
	if c.History {
		config = "centrifugo-history.json"
	}
	dir, err := t.installGo(ctx, centrifugoModule)
	return launchPeer(load.Centrifugo, []string{filepath.Join(dir, "centrifugo"), "--config", t.source(config), "--http_server.port"}), err
}

// launchPeer starts argv with a port as its last argument.
func launchPeer(dialect *load.Dialect, argv []string, env ...string) Launch {
	return func(ctx context.Context, r *Running) error {
		ports, err := freePorts(1)
		if err != nil {
			return err
		}
		r.Target.Dialect, r.Target.Ports = dialect, ports
		if err := r.spawn(append(slices.Clip(argv), strconv.Itoa(ports[0])), env...); err != nil {
			return err
		}
		return r.await(ctx, ports, listening)
	}
}
