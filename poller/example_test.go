package poller_test

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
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

// hasher answers each line with a digest that takes too long for a loop.
type hasher struct{ shouter }

func (h hasher) OnData(p []byte) (consumed int) {
	line, _, whole := bytes.Cut(p, []byte("\n"))
	if !whole {
		return 0
	}
	password := string(line) // a copy, since the worker outlives p
	var key []byte
	h.conn.Offload(
		func() { key, _ = pbkdf2.Key(sha256.New, password, []byte("salt"), 4096, 4) },
		func() { h.conn.Send(fmt.Appendf(nil, "%s %x\n", password, key)) },
	)
	return len(line) + 1 // the rest is offered again after this answer
}

func ExampleConn_Offload() {
	server, err := poller.New(poller.Options{Workers: 2})
	if err != nil {
		log.Fatal(err)
	}
	address, err := server.Listen("127.0.0.1:0", func(c *poller.Conn) poller.Handler { return hasher{shouter{c}} })
	if err != nil {
		log.Fatal(err)
	}

	client, err := net.Dial("tcp", address.String())
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.WriteString(client, "password\npassword\n")
	_ = client.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(client)
	_ = client.Close()
	fmt.Print(string(answer))

	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// password c5e478d5
	// password c5e478d5
}
