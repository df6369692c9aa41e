package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/internal/names"
)

// maxLine fits the largest message that a gateway can be set to allow, in base64.
const maxLine = 48 << 20

type publishCommand struct {
	Room     string          `arg:"" help:"The room's name."`
	Data     *string         `arg:"" optional:"" help:"The message, as JSON. Without it, or with -, each line of standard input is one message."`
	Text     bool            `xor:"form" help:"The data is plain text, and is sent as a JSON string."`
	Base64   bool            `xor:"form" name:"base64" help:"The data is base64, and is sent as binary data."`
	Key      string          `placeholder:"KEY" help:"Idempotency key, which makes it safe to repeat the command. Line N of standard input gets KEY:N."`
	Slot     string          `placeholder:"NAME" help:"Set this slot of the room's state, instead of adding a message."`
	Volatile bool            `help:"Do not store the data."`
	Timeout  config.Duration `default:"30s" help:"How long to try each message."`
	User     string          `placeholder:"ID" help:"The user that the messages are from, with an admin key or a gateway that runs with --dev."`

	Connection config.Connection      `embed:""`
	Admin      config.AdminConnection `embed:""`
}

func (*publishCommand) Help() string {
	return `Each message is answered with one line of JSON, which has its cursor if it was stored. The command stops at the first message that fails.

Examples:

  gateway publish lobby '{"text":"hi"}'
  gateway publish lobby --admin-key-file admin.key < messages.jsonl
  make 2>&1 | gateway publish build --text --url wss://push.example.com/ws --token-file token`
}

// publisher is a client.Client or a client.Backend.
type publisher interface {
	Publish(ctx context.Context, room string, data any, opts *client.PublishOptions) (string, error)
}

// unpublished is a message's failure, which is told also after Ctrl-C.
type unpublished struct{ error }

func (u unpublished) Unwrap() error { return u.error }

func (c *publishCommand) Run(sources *config.Sources) error {
	if err := cmp.Or(c.Connection.Complete(sources), c.Admin.Complete(sources), names.CheckRoom(c.Room)); err != nil {
		return err
	}
	if c.Timeout.Duration <= 0 {
		return errors.New("--timeout must be more than zero")
	}
	var data any
	if !c.fromInput() {
		var err error
		if data, err = c.parse(*c.Data); err != nil {
			return err
		}
	}
	return interruptible(func(ctx context.Context) error {
		opts := client.PublishOptions{Key: c.Key, Slot: c.Slot, Volatile: c.Volatile}
		var to publisher
		if c.asBackend() {
			to, opts.User = &client.Backend{URL: cmp.Or(c.Admin.AdminURL, defaultAdminURL), Key: c.Admin.AdminKey[0]}, c.User
		} else {
			dialing, cancel := context.WithTimeout(ctx, c.Timeout.Duration)
			defer cancel()
			connection, err := dial(dialing, &c.Connection, c.User)
			if err != nil {
				return err
			}
			defer connection.Close()
			to = connection
		}
		if c.fromInput() {
			return c.publishLines(ctx, to, opts)
		}
		answer, err := c.publish(ctx, to, data, opts)
		if err != nil {
			return unpublished{err}
		}
		if err := printLine(answer); !errors.Is(err, errOutputClosed) {
			return err
		}
		return nil
	})
}

func (c *publishCommand) fromInput() bool { return c.Data == nil || *c.Data == "-" }

// asBackend never lets an admin key that happens to be in the environment send
// a message to another gateway than the one that was named.
func (c *publishCommand) asBackend() bool {
	return c.Admin.AdminURL != "" || len(c.Admin.AdminKey) > 0 && c.Connection.URL == "" && c.Connection.Token == ""
}

func (c *publishCommand) publish(ctx context.Context, to publisher, data any, opts client.PublishOptions) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout.Duration)
	defer cancel()
	cursor, err := to.Publish(ctx, c.Room, data, &opts)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, client.ErrUnavailable) {
		err = fmt.Errorf("%w: the message could not be sent within --timeout", client.ErrUnavailable)
	}
	return jsontext.Begin(nil).Text("cursor", cursor).End(), err
}

func (c *publishCommand) publishLines(ctx context.Context, to publisher, opts client.PublishOptions) error {
	number := 0
	for line, err := range lines(ctx, os.Stdin) {
		if number++; err == nil && strings.TrimSpace(line) == "" {
			continue
		}
		var data any
		if err == nil {
			data, err = c.parse(line)
		}
		if c.Key != "" {
			opts.Key = fmt.Sprint(c.Key, ":", number)
		}
		var answer []byte
		if err == nil {
			answer, err = c.publish(ctx, to, data, opts)
		}
		if err != nil {
			return unpublished{fmt.Errorf("stopped at line %d: %w", number, err)}
		}
		if err := printLine(answer); err != nil {
			return fmt.Errorf("stopped after line %d: %w", number, err)
		}
	}
	return nil
}

func (c *publishCommand) parse(text string) (any, error) {
	switch text = strings.TrimPrefix(text, "\uFEFF"); {
	case !utf8.ValidString(text):
		return nil, errors.New("the data is not UTF-8; send bytes with --base64")
	case c.Text:
		return text, nil
	case c.Base64:
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(text), "="))
		if err != nil {
			return nil, fmt.Errorf("the data is not base64: %w", err)
		}
		return data, nil
	}
	var data json.RawMessage
	if err := json.Unmarshal([]byte(text), &data); err != nil && c.fromInput() {
		return nil, fmt.Errorf("the line is not JSON (%w); put each value on one line, as jq -c does, or send plain text with --text", err)
	} else if err != nil {
		return nil, fmt.Errorf("the data is not JSON (%w); send plain text with --text", err)
	}
	return data, nil
}

// lines gives a file's lines without their LF or CRLF. It ends with ctx, even while a read waits.
func lines(ctx context.Context, file io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		read := make(chan string)
		var failure error // set before read is closed
		go func() {
			defer close(read)
			scanner := bufio.NewScanner(decoded(file))
			for scanner.Buffer(nil, maxLine); scanner.Scan(); {
				select {
				case read <- scanner.Text():
				case <-ctx.Done():
					return
				}
			}
			if failure = scanner.Err(); errors.Is(failure, bufio.ErrTooLong) {
				failure = fmt.Errorf("a line may have at most %d bytes", maxLine)
			}
		}()
		for {
			select {
			case line, more := <-read:
				if !more && failure != nil {
					yield("", failure)
				}
				if !more || !yield(line, nil) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// decoded also reads UTF-16 with a byte order mark, which PowerShell writes. It looks at
// one byte only, since a program that writes a short first line may wait for its answer.
func decoded(file io.Reader) io.Reader {
	buffered := bufio.NewReader(file)
	if first, err := buffered.Peek(1); err == nil && first[0] >= 0xFE {
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	return buffered
}
