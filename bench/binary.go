package main

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gorilla/websocket"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type binaryCommand struct {
	History bool `help:"Store the messages." default:"true" negatable:""`
}

const (
	binaryPayload = 1 << 10
	binaryRounds  = 5
)

func (c *binaryCommand) Run(b *bench) error {
	launch, err := stage.Gateway{History: c.History}.Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	server, err := launch.Start(b.ctx, b.cores)
	if err != nil {
		return err
	}
	defer server.Stop()
	table := report.Table{
		Title:  "CPU µs to publish and fan out 1 KiB. " + b.setting(),
		Labels: 1, Rows: [][]string{{"Members", "JSON", "Binary", "Binary ÷ JSON"}},
	}
	for _, size := range []struct{ members, messages int }{{1, 2000}, {100, 500}, {1000, 50}} {
		var asJSON, asBytes, ratios []float64
		for round := range binaryRounds {
			costs := map[bool]float64{}
			for _, binary := range []bool{round%2 == 0, round%2 == 1} {
				if costs[binary], err = fanOut(server, binary, b.size(size.members), b.size(size.messages)); err != nil {
					return server.Explain(err)
				}
			}
			asJSON, asBytes, ratios = append(asJSON, costs[false]), append(asBytes, costs[true]), append(ratios, costs[true]/costs[false])
		}
		middle := func(values []float64) string {
			return report.Figure(slices.Sorted(slices.Values(values))[binaryRounds/2])
		}
		table.Add(report.Count(b.size(size.members)), middle(asJSON), middle(asBytes), middle(ratios))
	}
	table.Print(b.out)
	return nil
}

// fanOut returns the server's CPU for each message. It sends the next when all
// members have the last, so that both forms take the same number of writes.
func fanOut(server *stage.Running, binary bool, members, messages int) (micros float64, err error) {
	conns := make([]*websocket.Conn, members)
	for i := range conns {
		if conns[i], err = signIn(server.Target.Ports[0], map[string]any{"user": fmt.Sprint("u", i), "binary": binary}); err != nil {
			return 0, err
		}
		defer conns[i].Close()
		if _, err = ask(conns[i], "join", map[string]any{"room": "r"}); err != nil {
			return 0, err
		}
	}
	before := server.CPU()
	for number := range messages {
		kind, head, data := websocket.TextMessage, `{"op":"publish","room":"r","data":`, fmt.Appendf(nil, `"%*d"}`, binaryPayload-2, number)
		if binary {
			kind, head, data = websocket.BinaryMessage, `{"op":"publish","room":"r"}`+"\n", fmt.Appendf(nil, "\xff%*d", binaryPayload-1, number)
		}
		if err := conns[0].WriteMessage(kind, append([]byte(head), data...)); err != nil {
			return 0, err
		}
		for _, conn := range conns {
			if err := expectMessage(conn, kind, data); err != nil {
				return 0, err
			}
		}
	}
	return float64((server.CPU() - before).Microseconds()) / float64(messages), nil
}

func expectMessage(conn *websocket.Conn, kind int, ending []byte) error {
	for {
		switch got, push, err := conn.ReadMessage(); {
		case err != nil:
			return err
		case got == kind && bytes.HasSuffix(push, ending):
			return nil
		case !bytes.HasPrefix(push, []byte(`{"op":"mark"`)) && !bytes.HasPrefix(push, []byte(`{"op":"beat"`)):
			return fmt.Errorf("a member got %.100q, and not the message that was published", push)
		}
	}
}
