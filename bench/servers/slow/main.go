// Command slow is a server on poller and wsconn with one slow request, which
// the gateway does not have. A publication goes straight back to its sender,
// and "work" waits 20 ms, as a call to a database would, inside Conn.Offload.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"time"

	"github.com/roomcast/roomcast/bench/servers/wire"
	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

const workTime = 20 * time.Millisecond

func main() {
	port := flag.String("port", "21000", "loopback port")
	model := flag.String("io-model", string(poller.Reactors), "I/O model")
	flag.Parse()
	server, err := poller.New(poller.Options{Model: poller.Model(*model)})
	if err != nil {
		log.Fatal(err)
	}
	open := func(conn *wsconn.Conn, _ wsconn.Request) wsconn.Handler { return handler{conn} }
	if _, err := server.Listen("127.0.0.1:"+*port, wsconn.Accept(wsconn.Options{Open: open})); err != nil {
		log.Fatal(err)
	}
	select {}
}

type handler struct{ conn *wsconn.Conn }

func (h handler) OnMessage(_ wsconn.Kind, payload []byte) {
	var command wire.Command
	if err := json.Unmarshal(payload, &command); err != nil {
		h.conn.Close(wsconn.InvalidPayload, err.Error())
		return
	}
	reply := func() { h.conn.Send(wsconn.Text, command.OK()) }
	switch command.Op {
	case "publish":
		h.conn.Send(wsconn.Text, command.Message(""))
	case "work":
		h.conn.Transport().Offload(func() { time.Sleep(workTime) }, reply)
	default:
		reply()
	}
}

func (handler) OnTimer()            {}
func (handler) OnShutdown()         {}
func (handler) OnClose(wsconn.Code) {}
