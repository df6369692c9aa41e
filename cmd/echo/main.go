// Echo is a WebSocket server that sends every message back. It shows how to use
// poller and wsconn by themselves, and is what to point a conformance suite at.
package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

const (
	maxMessage = 32 << 20
	// pauseAbove is the backlog at which a peer is not read from until it has
	// caught up. A peer that sends more than this before it reads is blocked.
	pauseAbove   = maxMessage
	shutdownTime = 5 * time.Second
)

type command struct {
	Listen   string       `default:"127.0.0.1:9001" help:"Address to listen on."`
	IOModel  poller.Model `name:"io-model" default:"reactors" help:"One of blocking, single, single-pool, reactors and proactor."`
	Reactors int          `help:"Number of I/O loops (default: one fewer than the cores)."`
	Workers  int          `help:"Size of the worker pool (default: four for each core, at least 16)."`

	Compression bool   `help:"Agree to permessage-deflate."`
	TLSCert     string `name:"tls-cert" and:"tls" placeholder:"FILE" help:"Certificate chain in PEM, to serve wss."`
	TLSKey      string `name:"tls-key" and:"tls" placeholder:"FILE" help:"The certificate's private key in PEM."`
}

func main() {
	parsed := kong.Parse(new(command), kong.Description("A WebSocket echo server."))
	parsed.FatalIfErrorf(parsed.Run())
}

func (cmd *command) Run() error {
	interrupted, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	scheme, secure := "ws", (*tls.Config)(nil)
	if cmd.TLSCert != "" || cmd.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(cmd.TLSCert, cmd.TLSKey)
		if err != nil {
			return fmt.Errorf("loading --tls-cert %s and --tls-key %s: %w", cmd.TLSCert, cmd.TLSKey, err)
		}
		scheme, secure = "wss", &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	server, err := poller.New(poller.Options{Model: cmd.IOModel, Loops: cmd.Reactors, Workers: cmd.Workers})
	if err != nil {
		return err
	}
	address, err := server.Listen(cmd.Listen, wsconn.Accept(wsconn.Options{
		Open:           func(conn *wsconn.Conn, _ wsconn.Request) wsconn.Handler { return echo{conn} },
		CheckOrigin:    func(string, string) bool { return true }, // there is nothing here to protect
		TLS:            secure,
		Compression:    cmd.Compression,
		MaxMessage:     maxMessage,
		MaxQueue:       pauseAbove + 2*maxMessage, // never reached, because reading pauses first
		MessageTimeout: 5 * time.Minute,
	}))
	if err == nil {
		fmt.Printf("Echoing on %s://%s (%s)\n", scheme, address, server.Model())
		<-interrupted.Done()
		stop()
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTime)
	defer cancel()
	_ = server.Shutdown(ctx) // peers that do not hang up in time are reset, which is no failure
	return err
}

type echo struct{ conn *wsconn.Conn }

func (e echo) OnMessage(kind wsconn.Kind, payload []byte) {
	e.conn.Send(kind, payload)
	if transport := e.conn.Transport(); transport.Buffered() > pauseAbove {
		transport.Pause()
		transport.WhenDrained(transport.Resume)
	}
}

func (e echo) OnShutdown()       { e.conn.Close(wsconn.GoingAway, "shutting down") }
func (echo) OnTimer()            {}
func (echo) OnClose(wsconn.Code) {}
