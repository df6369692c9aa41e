package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type eraseCommand struct {
	Rooms int           `help:"Rooms, each with 1,000 messages, of which 10 are the user's." default:"1000"`
	Watch time.Duration `help:"How long to publish while the files are cleaned, at most." default:"15s"`
}

const (
	messagesInRoom, erasedInRoom = 1000, 10
	// bystanderInterval is the time between the publishes whose latency is measured.
	bystanderInterval = 5 * time.Millisecond
)

// Run erases one user from a full store, and then measures other publishes while the files are cleaned.
func (c *eraseCommand) Run(b *bench) error {
	if c.Rooms < 1 || c.Watch < time.Second {
		return errors.New("--rooms must be at least 1, and --watch at least 1s")
	}
	launch, err := stage.Gateway{History: true, Args: []string{"--history-max-bytes", "8GiB"}}.Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	server, err := launch.Start(b.ctx, b.cores)
	if err != nil {
		return err
	}
	defer server.Stop()
	rooms := b.size(c.Rooms)
	if err := fillStore(b, server, rooms); err != nil {
		return server.Explain(err)
	}
	began := time.Now()
	count, err := server.Admin.EraseUser(b.ctx, "eve")
	took := time.Since(began)
	if err == nil && count != rooms*erasedInRoom {
		err = fmt.Errorf("%d messages were erased, not %d", count, rooms*erasedInRoom)
	}
	if err != nil {
		return server.Explain(err)
	}
	b.sayf("out of history in %v", took)
	latencies, rate, err := c.watch(b, server)
	if err != nil {
		return server.Explain(err)
	}
	table := report.Table{
		Title: fmt.Sprintf("A user with %s of %s messages, in %s rooms. %s", report.Count(count), report.Count(rooms*messagesInRoom), report.Count(rooms), b.setting()),
		Rows:  [][]string{{"Out of history, s", "Erased from the files a second", "Others' p50 ms", "Others' p99 ms"}},
	}
	ms := func(percent int) string { return report.Figure(latencies[len(latencies)*percent/100].Seconds() * 1000) }
	table.Add(report.Figure(took.Seconds()), report.Figure(rate), ms(50), ms(99))
	table.Print(b.out)
	return nil
}

// fillStore goes round the rooms, so that each room's messages are spread over its stream.
func fillStore(b *bench, server *stage.Running, rooms int) error {
	data := strings.Repeat("x", 126)
	var batches errgroup.Group
	batches.SetLimit(2)
	for first := 0; first < rooms*messagesInRoom; first += batchSize {
		batches.Go(func() error {
			messages := make([]string, batchSize)
			for i := range messages {
				room, round, user := (first+i)%rooms, (first+i)/rooms, "ada"
				if (round+room)%(messagesInRoom/erasedInRoom) == 0 {
					user = "eve"
				}
				messages[i] = fmt.Sprintf(`{"room":"room%d","user":%q,"data":%q}`, room, user, data)
			}
			answer, err := server.Admin.Post(b.ctx, "/messages", []byte(`{"messages":[`+strings.Join(messages, ",")+`]}`))
			if err == nil && bytes.Count(answer, []byte(`"cursor"`)) != batchSize {
				err = fmt.Errorf("a batch was not stored whole: %.300s", answer)
			}
			return err
		})
	}
	return batches.Wait()
}

// watch publishes at a steady rate until nothing waits to be erased, or the time is up.
// It returns the sorted latencies, and how many texts were erased a second.
func (c *eraseCommand) watch(b *bench, server *stage.Running) (latencies []time.Duration, rate float64, err error) {
	var mu sync.Mutex
	var publishes errgroup.Group
	erasedBefore, _, err := server.Admin.Erasures(b.ctx)
	began, erased := time.Now(), 0.0
	for i, pending := 0, 1.0; err == nil && pending > 0 && time.Since(began) < c.Watch; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * bystanderInterval)))
		publishes.Go(func() error {
			sent := time.Now()
			err := server.Admin.Publish(b.ctx, fmt.Sprint("other", i%100), []byte("1"))
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, time.Since(sent))
			return err
		})
		if i%100 == 0 {
			erased, pending, err = server.Admin.Erasures(b.ctx)
		}
	}
	rate = (erased - erasedBefore) / time.Since(began).Seconds()
	err = errors.Join(err, publishes.Wait())
	slices.Sort(latencies)
	return latencies, rate, err
}
