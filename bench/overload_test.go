package main

import (
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/bench/internal/overload"
)

func TestOverload(t *testing.T) {
	t.Parallel()
	out, err := quickly(t, realGateway, "overload")
	check(t, err)
	for kind := range overloadKinds {
		expectRows(t, out, kind)
	}
}

func TestEachKindOfCollapseFailsTheOverload(t *testing.T) {
	good := overloadResult{peak: 100, flood: overload.Counts{Offered: 200, Served: 80, Took: time.Second}, recovery: longestRecovery, memory: mebibyte}
	check(t, good.checkService())
	check(t, good.checkMemory(1))
	for want, spoil := range map[string]func(*overloadResult){
		"offered only 1.50":    func(r *overloadResult) { r.flood.Offered = 150 },
		"fell to 79%":          func(r *overloadResult) { r.flood.Served-- },
		"1 of the bystander's": func(r *overloadResult) { r.bystander.Refused++ },
		"2 of the bystander's": func(r *overloadResult) { r.bystander.Unanswered += 2 },
		"not normal":           func(r *overloadResult) { r.recovery++ },
	} {
		bad := good
		spoil(&bad)
		if err := bad.checkService(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if good.memory++; good.checkMemory(1) == nil {
		t.Error("memory over the cap passed")
	}
}
