// Command bench measures Roomcast: beside its peers, across its I/O models, at
// growing sizes and over time. It starts every server itself, on loopback, and
// fails if a delivery is lost, doubled, misordered or altered.
//
// Tables go to standard output as Markdown, and progress to standard error.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/roomcast/roomcast/bench/internal/proc"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type commandLine struct {
	Quick   bool   `help:"Run a small, short form, which checks that all works and measures nothing of value."`
	Gateway string `help:"Measure this binary instead of building the checkout." type:"existingfile" placeholder:"FILE"`
	Cache   string `help:"Where the peers are installed." type:"path" default:"${cache}"`

	Peers     peersCommand     `cmd:"" help:"Compare Roomcast with other WebSocket servers."`
	Service   serviceCommand   `cmd:"" help:"Compare whole products: tokens, history, resumes and a backend that publishes over HTTP."`
	Broadcast broadcastCommand `cmd:"" help:"Compare a broadcast to 10,000 rooms with the same messages in batches."`
	Models    modelsCommand    `cmd:"" help:"Compare the five I/O models."`
	Scale     scaleCommand     `cmd:"" help:"Show how cost grows with size, reactors, nodes, TLS and compression."`
	Hold      holdCommand      `cmd:"" help:"Hold very many connections on a cluster, and broadcast to them all."`
	Joins     joinsCommand     `cmd:"" help:"Time one join of many rooms with unread counts, behind a slow auth hook."`
	Binary    binaryCommand    `cmd:"" help:"Compare the cost of binary messages with that of JSON."`
	Hook      hookCommand      `cmd:"" help:"Publish through a publish hook that takes a while to answer."`
	State     stateCommand     `cmd:"" help:"Change and join rooms with many slots."`
	Pusher    pusherCommand    `cmd:"" help:"Compare Pusher's protocol and HTTP API with Roomcast's own."`
	SSE       sseCommand       `cmd:"" name:"sse" help:"Compare Server-Sent Events with WebSocket."`
	Erase     eraseCommand     `cmd:"" help:"Erase a user from a large store, and publish while the files are cleaned."`
	Overload  overloadCommand  `cmd:"" help:"Offer twice the peak rate of each kind of work, beside a bystander."`
	Soak      soakCommand      `cmd:"" help:"Run for long among churn, slow readers and malformed clients, and look for leaks."`
}

// bench is what every command works with.
type bench struct {
	ctx           context.Context
	quick         bool
	tools         *stage.Toolbox
	cores         proc.Cores
	descriptors   int // that one process may open
	out, progress io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	var line commandLine
	command, err := kong.Must(&line, kong.Name("bench"), kong.Writers(out, progress), peersVariables(),
		kong.Description("Measures Roomcast on loopback, and checks every delivery."),
		kong.Vars{"cache": filepath.Join(cache, "roomcast-bench")}).Parse(args)
	if err != nil {
		return err
	}
	b := &bench{ctx: ctx, quick: line.Quick, out: out, progress: progress}
	if b.cores, err = proc.Allowed(); err != nil {
		return err
	}
	if b.descriptors, err = proc.RaiseDescriptorLimit(); err != nil {
		return err
	}
	if b.tools, err = stage.NewToolbox(ctx, line.Cache, line.Gateway, progress); err != nil {
		return err
	}
	defer b.tools.Close()
	return command.Run(b)
}

// quickDivisor is how much smaller crowds are with --quick.
const quickDivisor = 50

// size returns a crowd's size, which --quick shrinks.
func (b *bench) size(full int) int {
	if b.quick {
		return max(1, full/quickDivisor)
	}
	return full
}

// spareDescriptors are for a server's store, listeners and reserve.
const spareDescriptors = 1000

func (b *bench) checkDescriptors(conns int) error {
	if need := conns + spareDescriptors; need > b.descriptors {
		return fmt.Errorf("%d connections in one process need %d open files, and the limit is %d: raise it with ulimit -Hn", conns, need, b.descriptors)
	}
	return nil
}

func (b *bench) setting() string {
	if b.quick {
		return "Quick run, too small to measure anything. " + proc.Machine()
	}
	return proc.Machine()
}

func (b *bench) sayf(format string, args ...any) { fmt.Fprintf(b.progress, format+"\n", args...) }
