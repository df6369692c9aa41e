package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/bench/internal/stage"
)

// realGateway is built from the checkout once, for all tests.
var realGateway string

func TestMain(m *testing.M) {
	if fault, playing := strings.CutPrefix(filepath.Base(os.Args[0]), faultyPrefix); playing {
		serveFaulty(fault)
	}
	tools, err := stage.NewToolbox(context.Background(), "", "", io.Discard)
	if err != nil {
		log.Fatal(err)
	}
	defer tools.Close()
	if realGateway, err = tools.Build(context.Background(), "cmd/gateway"); err != nil {
		log.Panic(err)
	}
	// The tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// quickly runs a command's quick form, and returns its tables.
func quickly(t *testing.T, gateway string, args ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), append(args, "--quick", "--gateway", gateway), &out, t.Output())
	return out.String(), err
}

// expectRows wants a row with a positive figure in its last cell for each label.
func expectRows(t *testing.T, out string, labels ...string) {
	t.Helper()
	for _, label := range labels {
		if !regexp.MustCompile(`(?m)\| ` + regexp.QuoteMeta(label) + `.*\| +[0-9.,]*[1-9][^|]*\|$`).MatchString(out) {
			t.Errorf("no figure for %q in:\n%s", label, out)
		}
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ args, rows []string }{
		{[]string{"soak"}, []string{"Deliveries checked", "Passing clients", "Slow readers", "Malformed clients", "Users of edits", "Users of confirmations", "descriptors"}},
		{[]string{"models", "--models=single"}, []string{"Goroutines at 300", "CPU µs per delivery", "Connects per second", "Bystanders' p99"}},
		{
			[]string{"scale", "--only=members,tls,compression"},
			[]string{"members: 20 → 200", "CPU µs per disconnect", "tls: off → on", "bytes sent per delivery"},
		},
		{[]string{"hook", "--clients=5"}, []string{"          1 |", "          5 |"}},
		{[]string{"hold"}, []string{"Broadcast, ms to the last member", "Deliveries checked"}},
	} {
		t.Run(c.args[0], func(t *testing.T) {
			t.Parallel()
			out, err := quickly(t, realGateway, c.args...)
			check(t, err)
			expectRows(t, out, c.rows...)
		})
	}
}

func TestPeersRedrawsWhatItMeasured(t *testing.T) {
	t.Parallel()
	first, second := t.TempDir(), t.TempDir()
	results := "--results=" + filepath.Join(first, "runs.jsonl")
	out, err := quickly(t, realGateway, "peers", "--servers=roomcast,roomcast-history,floor", "--workloads=burst-16", results, "--out", first)
	check(t, err)
	expectRows(t, out, "Roomcast ", "Roomcast, history", "floor")

	_, err = quickly(t, realGateway, "peers", "--redraw", results, "--out", second)
	check(t, err)
	for _, name := range []string{"peers.md", "peers.svg"} {
		measured, err := os.ReadFile(filepath.Join(first, name))
		check(t, err)
		redrawn, err := os.ReadFile(filepath.Join(second, name))
		check(t, err)
		if string(measured) != string(redrawn) || !strings.Contains(string(redrawn), "floor") {
			t.Errorf("%s was\n%s\nand became\n%s", name, measured, redrawn)
		}
	}
}

func TestRunsThatMustFail(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"over the cap of 1":        {"soak", "--memory-cap=1"},
		"MiB are available":        {"hold", "--connections=1000000000000"},
		"--redraw needs --results": {"models", "--redraw"},
		"nothing to run":           {"service", "--servers=bun", "--workloads=inbox"},
		"--rate must be":           {"service", "--rate=0"},
		"unknown I/O model":        {"scale", "--io-model=select"},
	} {
		if _, err := quickly(t, realGateway, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v ended with %v, want %q", args, err, want)
		}
	}
}

func TestEachKindOfLeakFailsTheSoak(t *testing.T) {
	baseline := usage{residentMiB: 100, heapMiB: 40, goroutines: 100, descriptors: 10_000}
	check(t, baseline.within(baseline.allowance()))
	for name, ended := range map[string]usage{
		"resident":    {200, 40, 100, 10_000},
		"live heap":   {100, 60, 100, 10_000},
		"goroutines":  {100, 40, 120, 10_000},
		"descriptors": {100, 40, 100, 10_050},
	} {
		if err := ended.within(baseline.allowance()); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("a leak of %s gave %v", name, err)
		}
	}
}
