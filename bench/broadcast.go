package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type broadcastCommand struct {
	Payload int `help:"Bytes of each message's data." default:"128"`
	Rounds  int `help:"Runs of each way, of which the median is shown." default:"3"`
}

const (
	broadcastRooms = 10_000
	batchSize      = 1000
	// broadcastBytes is about how much one run publishes, in at most maxRepeats messages to each room.
	broadcastBytes, maxRepeats = 64 << 20, 4
)

// request is a call that must store so many messages.
type request struct {
	path     string
	body     []byte
	messages int
}

// Run publishes one message to each of many rooms, in batches and as a broadcast.
func (c *broadcastCommand) Run(b *bench) error {
	if c.Payload < 2 || c.Rounds < 1 {
		return errors.New("--payload must be at least 2, and --rounds at least 1")
	}
	launch, err := stage.Gateway{Service: true, History: true}.Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	rooms := make([]string, b.size(broadcastRooms))
	for i := range rooms {
		rooms[i] = fmt.Sprint("inbox:", i)
	}
	names, ways := [2]string{"Batches", "A broadcast"}, c.requests(rooms)
	var costs, peaks [2][]float64
	for run := range 2 * c.Rounds {
		way := (run + run/2) % 2 // every second round runs them in reverse order
		cost, peak, err := c.measure(b, launch, ways[way], len(rooms))
		if err != nil {
			return err
		}
		b.sayf("%s: %.1f µs for each room", names[way], cost)
		costs[way], peaks[way] = append(costs[way], cost), append(peaks[way], peak)
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	table := report.Table{
		Title:  fmt.Sprintf("%s rooms with history, and %d bytes of data. %s", report.Count(len(rooms)), c.Payload, b.setting()),
		Labels: 1, Rows: [][]string{{"Way", "CPU µs for each room", "Peak MiB"}},
	}
	for way, name := range names {
		table.Add(name, fmt.Sprintf("%.1f", median(costs[way])), fmt.Sprintf("%.0f", median(peaks[way])))
	}
	table.Print(b.out)
	return nil
}

func (c *broadcastCommand) requests(rooms []string) (ways [2][]request) {
	data := strings.Repeat("x", c.Payload-2)
	encode := func(body map[string]any) []byte {
		text, _ := json.Marshal(body) // strings cannot fail
		return text
	}
	for some := range slices.Chunk(rooms, batchSize) {
		var messages []map[string]string
		for _, room := range some {
			messages = append(messages, map[string]string{"room": room, "data": data})
		}
		ways[0] = append(ways[0], request{"/messages", encode(map[string]any{"messages": messages}), len(some)})
	}
	ways[1] = []request{{"/broadcast", encode(map[string]any{"rooms": rooms, "data": data}), len(rooms)}}
	return ways
}

// measure runs a fresh gateway, and returns its CPU in µs for each message and its peak memory in MiB.
func (c *broadcastCommand) measure(b *bench, launch stage.Launch, requests []request, rooms int) (cost, peak float64, err error) {
	server, err := launch.Start(b.ctx, b.cores[:1])
	if err != nil {
		return 0, 0, err
	}
	defer server.Stop()
	repeats, before := min(max(broadcastBytes/(rooms*c.Payload), 1), maxRepeats), server.CPU()
	for _, r := range slices.Repeat(requests, repeats) {
		answer, err := server.Admin.Post(b.ctx, r.path, r.body)
		if stored := bytes.Count(answer, []byte(`"cursor"`)); err == nil && stored != r.messages {
			err = fmt.Errorf("%s stored %d of %d messages: %.300s", r.path, stored, r.messages, answer)
		}
		if err != nil {
			return 0, 0, server.Explain(err)
		}
	}
	return float64(server.CPU()-before) / float64(time.Microsecond) / float64(repeats*rooms), float64(server.PeakMemory()) / (1 << 20), nil
}
