package overload

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// Request appends a request's frame.
func Request(frames []byte, format string, args ...any) []byte {
	return load.AppendFrame(frames, ws.OpText, fmt.Appendf(nil, format, args...))
}

// socket is a WebSocket that has signed in.
type socket struct {
	net.Conn
	input *bufio.Reader
	skip  int // what is left of the last frame
}

var (
	errRefused = errors.New("the gateway is overloaded")
	// errWrong marks an answer that overload does not explain.
	errWrong = errors.New("wrong answer")

	okReply, errorReply = []byte(`{"op":"ok"`), []byte(`{"op":"error"`)
)

// signIn opens the numberth connection within [Patience].
func signIn(ctx context.Context, port, number int, token string, buffer int) (*socket, error) {
	// Sources vary, so that the kernel's search for a free port stays short.
	dialer := net.Dialer{Deadline: time.Now().Add(Patience), KeepAlive: -1, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 3, byte(1+number%250))}}
	conn, err := dialer.DialContext(ctx, "tcp4", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, input: bufio.NewReaderSize(conn, buffer)}
	// Closing then resets, and leaves no socket in TIME_WAIT.
	if err = errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.SetDeadline(dialer.Deadline)); err == nil {
		err = s.greet(port, token)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return s, conn.SetDeadline(time.Time{})
}

func (s *socket) greet(port int, token string) error {
	if _, err := s.Write(load.UpgradeRequest("/ws", port, "")); err != nil {
		return err
	}
	switch response, err := http.ReadResponse(s.input, nil); { //nolint:bodyclose // an upgrade has none
	case err != nil:
		return err
	case response.StatusCode == http.StatusServiceUnavailable:
		return errRefused
	case response.StatusCode != http.StatusSwitchingProtocols:
		return fmt.Errorf("%w to an upgrade: %s", errWrong, response.Status)
	}
	if _, err := s.Write(Request(nil, `{"op":"hello","id":1,"token":%q}`, token)); err != nil {
		return err
	}
	reply, err := s.next()
	if err != nil || bytes.HasPrefix(reply, okReply) {
		return err
	}
	return refusalIn(reply)
}

func refusalIn(reply []byte) error {
	if bytes.Contains(reply, []byte(`"code":"unavailable"`)) || bytes.Contains(reply, []byte(`"code":"limit_reached"`)) {
		return errRefused
	}
	return fmt.Errorf("%w: %.300s", errWrong, reply)
}

// next returns as much of the next text frame as fits the buffer. It is valid until the next call.
func (s *socket) next() ([]byte, error) {
	for {
		if _, err := s.input.Discard(s.skip); err != nil {
			return nil, err
		}
		header, err := ws.ReadHeader(s.input)
		if err != nil {
			return nil, err
		}
		s.skip = int(header.Length)
		text, err := s.input.Peek(min(s.skip, s.input.Size()))
		if err != nil || header.OpCode == ws.OpText {
			return text, err
		}
		if header.OpCode == ws.OpClose {
			return nil, net.ErrClosed
		}
		if _, err := s.Write(load.AppendFrame(nil, ws.OpPong, text)); err != nil {
			return nil, err
		}
	}
}

// Arrivals returns a generator whose request is to connect, sign in with one of the tokens and hang up.
func Arrivals(ctx context.Context, port int, tokens []string) *Generator {
	g, count := &Generator{batch: 1}, 0
	g.send = func() {
		count++
		go g.arrive(ctx, port, count, tokens[count%len(tokens)])
	}
	return g
}

func (g *Generator) arrive(ctx context.Context, port, number int, token string) {
	began := time.Now()
	g.offer(1)
	switch s, err := signIn(ctx, port, number, token, 512); {
	case err == nil:
		g.finish(began, served)
		_ = s.Close()
	case errors.Is(err, errRefused):
		g.finish(began, refused)
	case errors.Is(err, errWrong):
		g.fail(err)
		fallthrough
	default:
		g.finish(began, unanswered)
	}
}
