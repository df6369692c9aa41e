package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

// storeDescriptors is how much the number of the store's open files may differ between
// readings.
const storeDescriptors = 40

// usage is what a gateway at rest holds, and what a leak would raise.
type usage struct{ residentMiB, heapMiB, goroutines, descriptors float64 }

func readUsage(ctx context.Context, server *stage.Running) (usage, error) {
	heap, heapErr := server.Admin.LiveHeap(ctx)
	goroutines, err := server.Admin.Goroutines(ctx)
	return usage{float64(server.Memory()) / mebibyte, heap / mebibyte, goroutines, float64(server.Descriptors())}, errors.Join(heapErr, err)
}

// allowance is the highest usage that does not count as a leak. Resident memory gets a larger
// margin than the live heap, because Go returns free pages only slowly.
func (u usage) allowance() usage {
	return usage{u.residentMiB*1.25 + 32, u.heapMiB*1.1 + 8, u.goroutines + 10, u.descriptors + storeDescriptors}
}

func (u usage) within(allowed usage) (err error) {
	for i, level := range u.levels() {
		if limit := allowed.levels()[i]; level.value > limit.value {
			err = errors.Join(err, fmt.Errorf("%s ended at %s, above the %s allowed", level.name, level.text(), limit.text()))
		}
	}
	return err
}

func (u usage) String() string {
	var parts []string
	for _, level := range u.levels() {
		parts = append(parts, level.text()+" "+level.name)
	}
	return strings.Join(parts, ", ")
}

type level struct {
	name  string
	value float64
}

func (u usage) levels() []level {
	return []level{{"resident MiB", u.residentMiB}, {"live heap MiB", u.heapMiB}, {"goroutines", u.goroutines}, {"descriptors", u.descriptors}}
}

func (l level) text() string {
	if l.value == math.Trunc(l.value) {
		return report.Count(int(l.value))
	}
	return report.Figure(l.value)
}
