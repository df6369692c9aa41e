package poller_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/roomcast/roomcast/poller"
)

// shouter answers each line in capitals.
type shouter struct{ conn *poller.Conn }

func (s shouter) OnData(p []byte) (consumed int) {
	consumed = bytes.LastIndexByte(p, '\n') + 1 // an unfinished line is offered again
	s.conn.Send(bytes.ToUpper(p[:consumed]))    // a copy, since p is only borrowed
	s.conn.SetTimer(time.Minute)
	return consumed
}

func (s shouter) OnTimer()      { s.conn.Close(time.Second) }
func (s shouter) OnShutdown()   { s.conn.Close(time.Second) }
func (s shouter) OnClose(error) {}

func Example() {
	server, err := poller.New(poller.Options{Model: poller.Reactors})
	if err != nil {
		log.Fatal(err)
	}
	address, err := server.Listen("127.0.0.1:0", func(c *poller.Conn) poller.Handler { return shouter{c} })
	if err != nil {
		log.Fatal(err)
	}

	client, err := net.Dial("tcp", address.String())
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.WriteString(client, "hello,\nworld\n")
	_ = client.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(client)
	_ = client.Close()
	fmt.Print(string(answer))

	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// HELLO,
	// WORLD
}
