package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/bench/internal/load"
	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type stateCommand struct {
	Ticker  tickerCommand  `cmd:"" help:"Change every slot ten times a second, with and without members that have stopped reading."`
	Joiners joinersCommand `cmd:"" help:"Join a room with many slots, alone and in a crowd."`
}

// A slot's data is a string of its number and the µs at which it was sent, each with so many digits.
const slotDigits, timeDigits = 5, 10

// slotWriter sets the slots of one room, and knows their values.
type slotWriter struct {
	server *stage.Running
	began  time.Time
	values []int
}

func newSlotWriter(server *stage.Running, slots int) *slotWriter {
	return &slotWriter{server: server, began: time.Now(), values: make([]int, slots)}
}

func (w *slotWriter) now() int { return int(time.Since(w.began).Microseconds()) + 1 }

// set changes the slots from first up to end.
func (w *slotWriter) set(b *bench, first, end int) error {
	const batch = 1000
	for ; first < end; first += batch {
		body, now := []byte(`{"messages":[`), w.now()
		for slot := first; slot < min(first+batch, end); slot++ {
			w.values[slot] = now
			body = fmt.Appendf(body, `{"room":"r","slot":"s%d","data":"%0*d%0*d"},`, slot, slotDigits, slot, timeDigits, now)
		}
		answer, err := w.server.Admin.Post(b.ctx, "/messages", append(body[:len(body)-1], "]}"...))
		if err == nil && bytes.Contains(answer, []byte(`"code"`)) {
			err = fmt.Errorf("setting slots: %.300s", answer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// slotReader is a member. It parses no more than it must, to keep up with millions of values a second.
type slotReader struct {
	net.Conn
	input  *bufio.Reader
	values []int
	count  int
}

func connectReaders(port, count, slots int) (readers []*slotReader, err error) {
	for i := range count {
		conn, err := net.Dial("tcp4", stage.Loopback(port))
		if err != nil {
			return readers, err
		}
		r := &slotReader{Conn: conn, input: bufio.NewReaderSize(conn, 16<<10), values: make([]int, slots)}
		readers = append(readers, r)
		_ = r.SetDeadline(time.Now().Add(3 * time.Minute))
		_, _ = r.Write(load.UpgradeRequest("/ws", port, ""))       // a write that fails shows as a read that does
		if _, err := http.ReadResponse(r.input, nil); err != nil { //nolint:bodyclose // an upgrade has none
			return readers, err
		}
		r.send(fmt.Sprintf(`{"op":"hello","user":"u%d"}`, i))
	}
	return readers, nil
}

func closeReaders(readers []*slotReader) {
	for _, r := range readers {
		_ = r.Close()
	}
}

func (r *slotReader) send(text string) {
	_, _ = r.Write(load.AppendFrame(nil, ws.OpText, []byte(text)))
}

func digits(text []byte) (n int) {
	for _, digit := range text {
		n = 10*n + int(digit-'0')
	}
	return n
}

// readUntil takes values, each of which must be newer than the slot's last, until a push starts with
// some text. sample, if set, is given some of them.
func (r *slotReader) readUntil(last string, sample func(sent int)) error {
	for {
		head, err := r.input.Peek(4)
		if err != nil {
			return err
		}
		op, skip, size := ws.OpCode(head[0]&0x0f), 2, int(head[1])
		if size == 126 {
			skip, size = 4, int(binary.BigEndian.Uint16(head[2:]))
		}
		frame, err := r.input.Peek(skip + size)
		if err != nil {
			return err
		}
		_, _ = r.input.Discard(len(frame))
		switch text := frame[skip:]; {
		case op == ws.OpPing:
			_, _ = r.Write(load.AppendFrame(nil, ws.OpPong, text))
		case bytes.HasPrefix(text, []byte(last)):
			return nil
		case bytes.HasPrefix(text, []byte(`{"op":"state"`)):
			data := text[len(text)-len(`"}`)-slotDigits-timeDigits:]
			slot, sent := digits(data[:slotDigits]), digits(data[slotDigits:slotDigits+timeDigits])
			if slot >= len(r.values) || sent <= r.values[slot] {
				return fmt.Errorf("got %s, which is not newer than the value before", text)
			}
			if r.values[slot], r.count = sent, r.count+1; sample != nil && r.count%61 == 0 {
				sample(sent)
			}
		case !bytes.HasPrefix(text, []byte(`{"op":"beat"`)):
			return fmt.Errorf("got the frame %q", text)
		}
	}
}

// joinAll returns when every reader has been synced.
func joinAll(readers []*slotReader) error {
	var group errgroup.Group
	for _, r := range readers {
		group.Go(func() error {
			r.send(`{"op":"join","room":"r","state":true}`)
			return r.readUntil(`{"op":"synced"`, nil)
		})
	}
	return group.Wait()
}

func checkValues(readers []*slotReader, w *slotWriter) error {
	if slices.ContainsFunc(readers, func(r *slotReader) bool { return !slices.Equal(r.values, w.values) }) {
		return errors.New("a member ended with other values than the stored ones")
	}
	return nil
}

type joinersCommand struct {
	Slots   int `help:"Slots in the room, at most 10,000." default:"10000"`
	Joiners int `help:"Connections that join at once." default:"1000"`
}

// Run writes on one node of three, so that the others have not read the room when their joiners come.
func (c *joinersCommand) Run(b *bench) error {
	launch, err := stage.Gateway{Nodes: 3}.Prepare(b.ctx, b.tools)
	if err = cmp.Or(err, b.checkDescriptors(c.Joiners)); err != nil {
		return err
	}
	server, err := launch.Start(b.ctx, b.cores)
	if err != nil {
		return err
	}
	defer server.Stop()
	w := newSlotWriter(server, c.Slots)
	if err := w.set(b, 0, c.Slots); err != nil {
		return server.Explain(err)
	}
	table := report.Table{Title: fmt.Sprintf("A room with %s slots, on three nodes. %s", report.Count(c.Slots), b.setting())}
	table.Add("Joiners", "Seconds until all are synced", "CPU ms for each", "Reads of the room")
	for i, count := range []int{1, b.size(c.Joiners)} {
		readers, err := connectReaders(server.Target.Ports[i+1], count, c.Slots)
		began, cpu := time.Now(), server.CPU()
		if err == nil {
			err = joinAll(readers)
		}
		took, cpu := time.Since(began), server.CPU()-cpu
		closeReaders(readers)
		loads, failure := stateLoads(b, server.Target.APIPorts[i+1])
		if err = cmp.Or(err, failure, checkValues(readers, w)); err != nil {
			return server.Explain(err)
		}
		table.Add(report.Count(count), report.Figure(took.Seconds()), report.Figure(1000*cpu.Seconds()/float64(count)), loads)
	}
	table.Print(b.out)
	return nil
}

func stateLoads(b *bench, port int) (string, error) {
	request, err := http.NewRequestWithContext(b.ctx, http.MethodGet, "http://"+stage.Loopback(port)+"/metrics", nil)
	if err != nil {
		return "", err
	}
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	_, rest, _ := bytes.Cut(text, []byte("\nroomcast_state_loads_total "))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value), err
}

type tickerCommand struct {
	Slots    int           `help:"Slots in the room, at most 10,000." default:"500"`
	Members  int           `help:"Members, of whom a tenth stop reading." default:"1000"`
	Duration time.Duration `help:"Length of each of the two runs, whose second half is measured." default:"20s"`
}

// Run compares the members that read with the same number in a room that has no others.
func (c *tickerCommand) Run(b *bench) error {
	launch, err := stage.Gateway{}.Prepare(b.ctx, b.tools)
	if err = cmp.Or(err, b.checkDescriptors(c.Members)); err != nil {
		return err
	}
	if b.quick {
		c.Duration = time.Second
	}
	members := max(b.size(c.Members), 10)
	table := report.Table{Title: fmt.Sprintf("%s slots, each changed ten times a second. %s", report.Count(c.Slots), b.setting())}
	table.Add("Reading", "Stopped", "Changes a second", "Share that readers got", "p50 ms", "p99 ms", "MiB halfway", "MiB at the end")
	for _, stopped := range []int{0, members / 10} {
		server, err := launch.Start(b.ctx, b.cores[:1])
		if err != nil {
			return err
		}
		row, err := c.measure(b, server, members-members/10, stopped)
		err = server.Explain(err)
		if server.Stop(); err != nil {
			return err
		}
		table.Add(row...)
	}
	table.Print(b.out)
	return nil
}

func (c *tickerCommand) measure(b *bench, server *stage.Running, reading, stopped int) (row []string, err error) {
	w := newSlotWriter(server, c.Slots)
	readers, err := connectReaders(server.Target.Ports[0], reading+stopped, c.Slots)
	defer closeReaders(readers)
	if err == nil {
		err = cmp.Or(w.set(b, 0, c.Slots), joinAll(readers))
	}
	if err != nil {
		return nil, err
	}
	// A member that is behind gets the slots in the order of their names, and "~" is the last.
	const end = `{"op":"state","room":"r","slot":"~"`
	var group errgroup.Group
	halfway, delays := w.now()+int(c.Duration.Microseconds()/2), make([][]int32, reading)
	for i, r := range readers[:reading] {
		group.Go(func() error {
			return r.readUntil(end, func(sent int) {
				if sent > halfway {
					delays[i] = append(delays[i], int32(w.now()-sent))
				}
			})
		})
	}
	// Every 10 ms, a tenth of the slots change.
	began, changes, memory := time.Now(), 0, int64(0)
	for step := 0; time.Since(began) < c.Duration && err == nil; step++ {
		time.Sleep(time.Until(began.Add(time.Duration(step) * 10 * time.Millisecond)))
		first, next := step%10*c.Slots/10, (step%10+1)*c.Slots/10
		if err, changes = w.set(b, first, next), changes+next-first; memory == 0 && w.now() > halfway {
			memory = server.Memory()
		}
	}
	took, lastMemory := time.Since(began), server.Memory()
	for _, r := range readers[reading:] {
		group.Go(func() error { return r.readUntil(end, nil) })
	}
	// A member in the middle of a round reaches the first mark before it has had the round's earlier slots again.
	mark := func(n int) error {
		_, err := server.Admin.Post(b.ctx, "/rooms/r/messages", fmt.Appendf(nil, `{"slot":"~","data":%d}`, n))
		return err
	}
	if err = cmp.Or(err, mark(1)); err == nil {
		err = group.Wait()
	}
	for _, r := range readers {
		group.Go(func() error { return r.readUntil(end, nil) })
	}
	if err = cmp.Or(err, mark(2)); err == nil {
		err = cmp.Or(group.Wait(), checkValues(readers, w))
	}
	all, got := slices.Concat(delays...), 0
	if err != nil || len(all) == 0 {
		return nil, cmp.Or(err, errors.New("too few values were sent to measure their delay"))
	}
	slices.Sort(all)
	for _, r := range readers[:reading] {
		got += r.count - c.Slots
	}
	percentile := func(p int) string { return report.Figure(float64(all[len(all)*p/100]) / 1000) }
	return []string{
		report.Count(reading), report.Count(stopped), report.Figure(float64(changes) / took.Seconds()), report.Figure(float64(got) / float64(reading*changes)),
		percentile(50), percentile(99), report.Figure(float64(memory) / (1 << 20)), report.Figure(float64(lastMemory) / (1 << 20)),
	}, nil
}
