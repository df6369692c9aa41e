package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/config"
)

// This file has what the commands tail and publish share.

const (
	defaultURL      = "ws://127.0.0.1:8080/ws"
	defaultAdminURL = "http://127.0.0.1:8081"

	// exitUnavailable is EX_TEMPFAIL of sysexits.h: a later attempt may work.
	exitUnavailable = 75
)

// dial takes a connection that has been completed.
func dial(ctx context.Context, to *config.Connection, user string) (*client.Client, error) {
	if user != "" && to.Token != "" {
		return nil, errors.New("give --user or a token (--token, GATEWAY_TOKEN or --token-file), not both")
	}
	opts := &client.Options{User: user, Token: to.Token, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	if to.TokenFile != "" {
		opts.Token, opts.TokenFunc = "", func(context.Context) (string, error) { return to.ReadToken() }
	}
	c, err := client.Dial(ctx, cmp.Or(to.URL, defaultURL), opts)
	if errors.Is(err, client.ErrUnauthorized) && to.Token == "" {
		err = fmt.Errorf("%w; set GATEWAY_TOKEN or --token-file", err)
	}
	return c, err
}

// interrupted is the error of a command that a signal has stopped.
type interrupted syscall.Signal

func (interrupted) Error() string { return "interrupted" }

// interruptible runs a command, and ends its context at SIGINT or SIGTERM. The command may be
// blocked on standard input or output, so it is given only a moment to say what it has left undone.
func interruptible(command func(context.Context) error) error {
	signal.Ignore(syscall.SIGPIPE) // so that a write to a closed pipe returns its error
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- command(ctx) }()
	select {
	case err := <-ended:
		return err
	case got := <-signals:
		cancel()
		select {
		case err := <-ended:
			if _, unfinished := errors.AsType[unpublished](err); unfinished {
				fmt.Fprintln(os.Stderr, "gateway:", err)
			}
		case <-time.After(2 * time.Second):
		}
		return interrupted(got.(syscall.Signal))
	}
}

// exit ends the process after a command's error.
func exit(err error) {
	if by, ok := errors.AsType[interrupted](err); ok {
		os.Exit(128 + int(by))
	}
	fmt.Fprintln(os.Stderr, "gateway:", err)
	if errors.Is(err, client.ErrUnavailable) {
		os.Exit(exitUnavailable)
	}
	os.Exit(1)
}
