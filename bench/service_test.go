package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestServiceMeasuresEveryWorkload(t *testing.T) {
	t.Parallel()
	out, err := quickly(t, realGateway, "service", "--servers=roomcast")
	check(t, err)
	expectRows(t, out, "inbox, CPU", "inbox, p99", "rooms, CPU µs per join", "rooms, CPU µs per message", "rooms, bytes", "resume, CPU", "tls, CPU", "tls, bytes")
}

func TestServiceResumesOnThreeNodes(t *testing.T) {
	t.Parallel()
	out, err := quickly(t, realGateway, "service", "--servers=roomcast", "--nodes=3", "--workloads=resume")
	check(t, err)
	expectRows(t, out, "resume, CPU")
}

func TestAServiceThatFallsShortFailsTheCommand(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string]string{
		"did not resume":     `"$@" --history-size 2`,
		"401 Unauthorized":   `$(echo "$@" | sed "s/--admin-key /&other-/")`,
		`"code":"forbidden"`: `"$@" --config /dev/null`,
	} {
		gateway := filepath.Join(t.TempDir(), "gateway")
		check(t, os.WriteFile(gateway, []byte("#!/bin/sh\nexec '"+realGateway+"' "+flags+"\n"), 0o700))
		out, err := quickly(t, gateway, "service", "--servers=roomcast", "--workloads=resume")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(out, "failed") {
			t.Errorf("with %s it ended with %v, want %q, and printed:\n%s", flags, err, want, out)
		}
	}
}
