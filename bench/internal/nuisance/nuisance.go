// Package nuisance simulates the troublesome clients that a gateway meets: those that come and
// go, stop reading, or break the protocol, and those that use each feature once and leave. Each is a
// goroutine with one blocking connection at a time, and checks the gateway's answer.
package nuisance

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// visitLimit is longer than any of the gateway's timeouts.
const visitLimit = 90 * time.Second

// Clients is all the troublesome clients. Its fields are set before [Clients.Run].
type Clients struct {
	// Port is the gateway's, on 127.0.0.1.
	Port int
	// Churners each visit about twice a second, and join one of the crowd's Rooms.
	Churners, Rooms int
	// SlowReaders join the room Firehose. Whoever publishes there adds the bytes to FirehoseBytes.
	SlowReaders   int
	Firehose      string
	FirehoseBytes atomic.Int64
	// Backend is that of the users of features.
	Backend *Backend

	// These count the visits that ended as they should.
	Churned, CutOff, Refused atomic.Int64
	used                     [len(features)]atomic.Int64

	visits atomic.Int64
}

// Run continues until ctx ends, or until the gateway treats a connection wrongly.
func (t *Clients) Run(ctx context.Context) error {
	actors, ctx := errgroup.WithContext(ctx)
	cast := func(count int, role string, pause time.Duration, done *atomic.Int64, play func(*visit) error) {
		for i := range count {
			actors.Go(func() error {
				// The first pause spreads the clients out in time.
				for wait := pause * time.Duration(i) / time.Duration(count); sleep(ctx, wait); wait = pause {
					if err := t.visit(ctx, play); ctx.Err() != nil {
						break
					} else if err != nil {
						return fmt.Errorf("%s: %w", role, err)
					}
					done.Add(1)
				}
				return nil
			})
		}
	}
	cast(t.Churners, "a passing client", stay, &t.Churned, t.churn)
	cast(t.SlowReaders, "a slow reader", time.Second/2, &t.CutOff, t.stall)
	for _, o := range offences {
		cast(1, "a client that sent "+o.name, time.Second, &t.Refused, o.commit)
	}
	for i, f := range features {
		cast(f.users, "a user of "+f.name, time.Second, &t.used[i], func(v *visit) error { return f.use(v, t.Backend) })
	}
	return actors.Wait()
}

// Visits returns how many of each kind have ended as they should.
func (t *Clients) Visits() []Count {
	counts := []Count{{"Passing clients served", t.Churned.Load()}, {"Slow readers cut off", t.CutOff.Load()}, {"Malformed clients refused", t.Refused.Load()}}
	for i, f := range features {
		counts = append(counts, Count{"Users of " + f.name, t.used[i].Load()})
	}
	return counts
}

// Count is a number of visits.
type Count struct {
	Kind   string
	Visits int64
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// visit is one connection. It is closed when its context ends.
type visit struct {
	ctx    context.Context
	number int
	port   int
	conn   *net.TCPConn
	input  *bufio.Reader
}

func (t *Clients) visit(ctx context.Context, play func(*visit) error) error {
	number := int(t.visits.Add(1))
	// Sources vary, so that sockets in TIME_WAIT never use up the ports.
	conn, err := net.DialTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 2, byte(1+number%250))}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: t.Port})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(visitLimit)); err != nil {
		return err
	}
	return play(&visit{ctx, number, t.Port, conn, bufio.NewReader(conn)})
}

func (v *visit) write(p []byte) error {
	_, err := v.conn.Write(p)
	return err
}

func (v *visit) upgrade() error { return v.upgradeAt("/ws") }

func (v *visit) upgradeAt(path string) error {
	if err := v.write(load.UpgradeRequest(path, v.port, "")); err != nil {
		return err
	}
	response, err := http.ReadResponse(v.input, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("upgrade refused: %s", response.Status)
	}
	return nil
}

// enter upgrades, greets as a new user and joins rooms.
func (v *visit) enter(rooms ...string) error {
	if err := v.upgrade(); err != nil {
		return err
	}
	requests := text(`{"id":1,"op":"hello","user":"visitor%d"}`, v.number)
	for _, room := range rooms {
		requests = append(requests, text(`{"id":2,"op":"join","room":%q}`, room)...)
	}
	if err := v.write(requests); err != nil {
		return err
	}
	for range 1 + len(rooms) {
		if err := v.awaitReply("ok"); err != nil {
			return err
		}
	}
	return nil
}

func text(format string, args ...any) []byte {
	return load.AppendFrame(nil, ws.OpText, fmt.Appendf(nil, format, args...))
}
