package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/proc"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
	"github.com/roomcast/roomcast/poller"
)

type holdCommand struct {
	Connections int           `help:"How many to hold, all in one room." default:"100000"`
	Nodes       int           `help:"Nodes in the cluster (with --quick, at most 3)." default:"6"`
	Broadcasts  int           `help:"Messages to send them all, one at a time, through the admin API." default:"5"`
	Rest        time.Duration `help:"Idle time before memory is read." default:"5s"`
	History     bool          `help:"Keep history."`
	IOModel     poller.Model  `help:"I/O model of the gateway." name:"io-model" default:"reactors"`
}

const (
	mebibyte = 1 << 20
	// Generous guesses, to refuse a run that would make the machine swap. They
	// cover both ends of a connection, and the kernel's part.
	memoryPerConn, memoryPerBlockingConn, memoryPerNode = 24 << 10, 64 << 10, 256 << 20

	connectLimit, broadcastLimit = 5 * time.Minute, 30 * time.Second
)

func (h *holdCommand) Validate() error {
	if h.Nodes < 1 || h.Broadcasts < 1 || h.Connections < h.Nodes {
		return errors.New("--nodes and --broadcasts must be at least 1, and --connections at least --nodes")
	}
	return nil
}

func (h *holdCommand) checkMachine(b *bench) error {
	each := int64(memoryPerConn)
	if h.IOModel == poller.Blocking {
		each = memoryPerBlockingConn
	}
	need, free := int64(h.Connections)*each+int64(h.Nodes)*memoryPerNode, proc.AvailableMemory()
	if need > free {
		return fmt.Errorf("%d connections on %d nodes may take %d MiB, and %d MiB are available", h.Connections, h.Nodes, need/mebibyte, free/mebibyte)
	}
	if err := b.checkDescriptors((h.Connections + h.Nodes - 1) / h.Nodes); err != nil {
		return fmt.Errorf("%w, or add --nodes", err)
	}
	return nil
}

func (h *holdCommand) Run(b *bench) error {
	if b.quick {
		h.Nodes, h.Rest = min(h.Nodes, 3), quickDuration
		h.Connections = max(h.Nodes, b.size(h.Connections))
	}
	if err := h.checkMachine(b); err != nil {
		return err
	}
	program, err := b.tools.Build(b.ctx, "bench/holder")
	if err != nil {
		return err
	}
	launch, err := stage.Gateway{Nodes: h.Nodes, History: h.History, Model: string(h.IOModel)}.Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	b.sayf("starting %d nodes", h.Nodes)
	cluster, err := launch.Start(b.ctx, b.cores)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	run := &holdRun{holdCommand: h, bench: b, cluster: cluster, table: report.Table{
		Title: fmt.Sprintf("%s connections in one room, on %d nodes", report.Count(h.Connections), h.Nodes), Labels: 1,
		Rows: [][]string{{"Measure", "Value"}},
	}}
	defer run.release()
	if err := run.connect(program); err != nil {
		return cluster.Explain(err)
	}
	if err := cluster.Explain(run.broadcast()); err != nil {
		return err
	}
	run.table.Print(b.out)
	fmt.Fprintf(b.out, "%s; nodes and generators share all the cores. Kernel figures are the whole machine's.\n", b.setting())
	return nil
}

// holdRun is one run of the command.
type holdRun struct {
	*holdCommand
	*bench
	cluster *stage.Running
	holders proc.Group
	signals []*os.File // each holder's standard output
	table   report.Table
}

func (h *holdRun) add(measure string, value float64) { h.table.Add(measure, report.Figure(value)) }

func (h *holdRun) release() {
	h.holders.Stop()
	for _, signals := range h.signals {
		signals.Close()
	}
}

// connect fills one node after another, so that no handshake waits for a core
// long enough to time out.
func (h *holdRun) connect(program string) error {
	memory, cpu, started := h.cluster.Memory(), h.cluster.CPU(), time.Now()
	objects, buffers := proc.KernelMemory()
	for i, port := range h.cluster.Target.Ports {
		first, end := i*h.Connections/h.Nodes, (i+1)*h.Connections/h.Nodes
		if err := h.startHolder(program, port, first, end-first); err != nil {
			return err
		}
		if _, err := h.awaitSignal(i, connectLimit); err != nil {
			return fmt.Errorf("connecting: %w", err)
		}
		h.sayf("%s connected after %s", report.Count(end), time.Since(started).Round(100*time.Millisecond))
	}
	conns := float64(h.Connections)
	h.add("Seconds to connect and join", time.Since(started).Seconds())
	h.add("CPU µs per connection, all nodes", (h.cluster.CPU()-cpu).Seconds()*1e6/conns)
	select {
	case <-time.After(h.Rest):
	case <-h.ctx.Done():
		return context.Cause(h.ctx)
	}
	held := h.cluster.Memory()
	heldObjects, heldBuffers := proc.KernelMemory()
	h.add("Resident MiB of all nodes, empty", float64(memory)/mebibyte)
	h.add("Resident MiB of all nodes, full", float64(held)/mebibyte)
	h.add("Resident bytes per connection", float64(held-memory)/conns)
	h.add("Kernel objects, MiB added for both ends", float64(heldObjects-objects)/mebibyte)
	h.add("Kernel objects, bytes per socket (one end)", float64(heldObjects-objects)/conns/2)
	h.add("Kernel TCP buffers, MiB added while idle", float64(heldBuffers-buffers)/mebibyte)
	return nil
}

func (h *holdRun) startHolder(program string, port, first, conns int) error {
	signals, output, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	h.signals = append(h.signals, signals)
	context.AfterFunc(h.ctx, func() { signals.Close() })
	cmd := exec.Command(program, fmt.Sprint("-port=", port), fmt.Sprint("-first-user=", first), fmt.Sprint("-connections=", conns),
		fmt.Sprint("-broadcasts=", h.Broadcasts), fmt.Sprint("-payload=", usualPayload))
	cmd.Stdout = output
	holder, err := proc.Start(cmd, h.cores)
	if err == nil {
		h.holders = append(h.holders, holder)
	}
	return err
}

// awaitSignal returns the time at which a holder finished its next step.
func (h *holdRun) awaitSignal(holder int, limit time.Duration) (time.Time, error) {
	var nanos int64
	err := h.signals[holder].SetReadDeadline(time.Now().Add(limit))
	if err == nil {
		_, err = fmt.Fscanln(h.signals[holder], &nanos)
	}
	if err != nil {
		h.holders[holder].Stop() // waits for the rest of its output
		err = cmp.Or(context.Cause(h.ctx), fmt.Errorf("the connections of node %d: %s", holder+1, cmp.Or(h.holders[holder].Output(), err.Error())))
	}
	return time.Unix(0, nanos), err
}

// awaitAll returns the time at which the last holder finished its next step.
func (h *holdRun) awaitAll() (last time.Time, err error) {
	for i := range h.holders {
		at, err := h.awaitSignal(i, broadcastLimit)
		if err != nil {
			return last, err
		}
		if at.After(last) {
			last = at
		}
	}
	return last, nil
}

func (h *holdRun) broadcast() error {
	var took []time.Duration
	cpu := h.cluster.CPU()
	for i := range h.Broadcasts {
		sent := time.Now()
		if err := h.cluster.Admin.Publish(h.ctx, load.RoomName(0), load.Payload(i, usualPayload)); err != nil {
			return err
		}
		last, err := h.awaitAll()
		if err != nil {
			return fmt.Errorf("broadcast %d: %w", i+1, err)
		}
		took = append(took, last.Sub(sent))
		h.sayf("broadcast %d reached everyone in %s", i+1, took[i].Round(time.Millisecond))
	}
	slices.Sort(took)
	deliveries := h.Broadcasts * h.Connections
	h.add("Broadcast, ms to the last member, median", took[len(took)/2].Seconds()*1e3)
	h.add("Broadcast, ms to the last member, slowest", took[len(took)-1].Seconds()*1e3)
	h.add("CPU µs per delivery, all nodes", (h.cluster.CPU()-cpu).Seconds()*1e6/float64(deliveries))
	h.add("Resident MiB of all nodes, afterwards", float64(h.cluster.Memory())/mebibyte)
	h.table.Add("Deliveries checked", report.Count(deliveries))
	_, err := h.awaitAll()
	return cmp.Or(err, h.holders.Err())
}
