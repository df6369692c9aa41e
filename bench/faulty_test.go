package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/roomcast/roomcast/bench/servers/wire"
)

// faultyPrefix starts the names under which the test binary plays a gateway.
const faultyPrefix = "faulty-"

// copies says how often each faulty gateway makes one delivery among many.
var copies = map[string]int{"sound": 1, "losing": 0, "doubling": 2}

func serveFaulty(fault string) {
	const spoiled = 15
	var mu sync.Mutex
	rooms, deliveries := map[string][]*websocket.Conn{}, 0
	handle := func(conn *websocket.Conn, command wire.Command) {
		mu.Lock()
		defer mu.Unlock()
		if command.Op == "join" {
			rooms[command.Room] = append(rooms[command.Room], conn)
		}
		if command.Op != "publish" {
			_ = conn.WriteMessage(websocket.TextMessage, command.OK())
			return
		}
		for _, member := range rooms[command.Room] {
			times := 1
			if deliveries++; deliveries == spoiled {
				times = copies[fault]
			}
			for range times {
				_ = member.WriteMessage(websocket.TextMessage, command.Message(""))
			}
		}
	}
	http.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/ws", func(w http.ResponseWriter, r *http.Request) {
		conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		for err == nil {
			var text []byte
			var command wire.Command
			if _, text, err = conn.ReadMessage(); err == nil && json.Unmarshal(text, &command) == nil {
				handle(conn, command)
			}
		}
	})
	log.Fatal(http.ListenAndServe(os.Args[slices.Index(os.Args, "--listen")+1], nil))
}

func TestOneWrongDeliveryFailsTheCommand(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	check(t, err)
	for fault, want := range map[string]string{"sound": "", "losing": "the one before it was lost", "doubling": "came twice"} {
		t.Run(fault, func(t *testing.T) {
			dir := t.TempDir()
			gateway := filepath.Join(dir, faultyPrefix+fault)
			check(t, os.Symlink(self, gateway))
			out, err := quickly(t, gateway, "peers", "--servers=roomcast", "--workloads=burst-16", "--out", dir)
			if want == "" {
				check(t, err)
			} else if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(out, "failed") {
				t.Errorf("ended with %v, want %q, and printed:\n%s", err, want, out)
			}
		})
	}
}
