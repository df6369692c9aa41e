package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/jsontext"
)

type tailCommand struct {
	Room     string `arg:"" help:"The room's name."`
	Last     int    `short:"n" placeholder:"N" help:"Print the newest N stored messages first."`
	Since    string `placeholder:"CURSOR" help:"Print the messages after this cursor first."`
	Presence bool   `help:"Also print who is in the room, and who comes and goes."`
	State    bool   `help:"Also print the room's slots, and their changes."`
	Count    int    `placeholder:"N" help:"Exit after N messages."`
	Confirm  bool   `help:"Confirm each message that asks for it, once it has been printed."`
	User     string `placeholder:"ID" help:"The user to connect as, to a gateway that runs with --dev."`

	Connection config.Connection `embed:""`
}

func (*tailCommand) Help() string {
	return `Each event is one line of JSON. The command reconnects by itself, and prints a "gap" where it may have missed messages.

Examples:

  gateway tail lobby --last 10
  gateway tail lobby --url wss://push.example.com/ws --token-file token | jq .data`
}

func (c *tailCommand) Run(sources *config.Sources) error {
	if err := c.Connection.Complete(sources); err != nil {
		return err
	}
	if c.Last < 0 || c.Count < 0 {
		return errors.New("--last and --count cannot be negative")
	}
	return interruptible(func(ctx context.Context) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go awaitClosedOutput(func() { cancel(syscall.EPIPE) })
		// A reader that has seen enough, as head does, is no failure.
		if err := c.follow(ctx); !errors.Is(err, errOutputClosed) && !errors.Is(context.Cause(ctx), syscall.EPIPE) {
			return err
		}
		return nil
	})
}

var errOutputClosed = errors.New("standard output was closed")

// printLine writes one line in one call, so that a reader never gets a part of it.
func printLine(line []byte) error {
	_, err := os.Stdout.Write(append(line, '\n'))
	if errors.Is(err, syscall.EPIPE) {
		return errOutputClosed
	}
	return err
}

// awaitClosedOutput notices that a pipe's reader has gone, which in a quiet room no write would.
func awaitClosedOutput(closed func()) {
	output := []unix.PollFd{{Fd: int32(unix.Stdout)}}
	_, err := unix.Poll(output, -1)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(output, -1)
	}
	if err == nil && output[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
		closed()
	}
}

func (c *tailCommand) follow(ctx context.Context) error {
	connection, err := dial(ctx, &c.Connection, c.User)
	if err != nil {
		return err
	}
	defer connection.Close()
	room, err := connection.Join(ctx, c.Room, &client.JoinOptions{Last: c.Last, Since: c.Since, Presence: c.Presence, State: c.State})
	if err != nil {
		return err
	}
	if room.Truncated() {
		fmt.Fprintf(os.Stderr, "warning: fewer than %d messages are stored, and older ones may have been dropped\n", c.Last)
	}
	printed := 0
	for e, err := range room.Events(ctx) {
		if err != nil {
			return err
		} else if e.Kind == client.KindMark {
			continue
		}
		if err := printLine(lineOf(e)); err != nil {
			return err
		}
		if e.Confirm && c.Confirm {
			// Not with ctx, which ends if the reader leaves after this line.
			confirming, cancel := context.WithTimeout(context.Background(), confirmTimeout)
			if err := connection.Confirm(confirming, e.Room, e.Cursor); err != nil {
				fmt.Fprintf(os.Stderr, "warning: cannot confirm %s: %v\n", e.Cursor, err)
			}
			cancel()
		}
		if e.Kind == client.KindMessage {
			if printed++; printed == c.Count {
				break
			}
		}
	}
	return nil
}

const confirmTimeout = 30 * time.Second

// lineOf writes an event as the protocol does.
func lineOf(e client.Event) []byte {
	o := jsontext.Begin(nil).Text("op", string(e.Kind)).Text("room", e.Room).Text("slot", e.Slot).Text("user", e.User).
		Text("cursor", e.Cursor).Text("target", e.Target).Text("reason", e.Reason).Raw("info", e.Info).Raw("status", e.Status)
	if e.Kind == client.KindStatus && e.Status == nil {
		o = o.Raw("status", []byte("null"))
	}
	if !e.Time.IsZero() {
		o = o.Number("ts", e.Time.UnixMilli())
	}
	if !e.Edited.IsZero() {
		o = o.Number("edited", e.Edited.UnixMilli())
	}
	if e.Confirm {
		o = o.Flag("confirm", true)
	}
	if e.Binary {
		o = o.Text("encoding", "base64").Base64("data", e.Data)
	} else {
		o = o.Raw("data", e.Data)
	}
	// Data may have line breaks between its tokens.
	var line bytes.Buffer
	_ = json.Compact(&line, o.End()) // all of it came from valid JSON
	return line.Bytes()
}
