package wsconn_test

import (
	"bytes"
	"context"
	"fmt"

	"github.com/coder/websocket"

	"github.com/roomcast/roomcast/poller"
	"github.com/roomcast/roomcast/wsconn"
)

// shouter answers each message in capitals.
type shouter struct{ conn *wsconn.Conn }

func (s shouter) OnMessage(kind wsconn.Kind, payload []byte) {
	s.conn.Send(kind, bytes.ToUpper(payload))
}

func (s shouter) OnShutdown()       { s.conn.Close(wsconn.GoingAway, "shutting down") }
func (shouter) OnTimer()            {}
func (shouter) OnClose(wsconn.Code) {}

func Example() {
	ctx := context.Background()
	server, err := poller.New(poller.Options{})
	if err != nil {
		panic(err)
	}
	defer func() { _ = server.Shutdown(ctx) }()
	address, err := server.Listen("127.0.0.1:0", wsconn.Accept(wsconn.Options{
		TextOnly: true,
		Open:     func(conn *wsconn.Conn, _ wsconn.Request) wsconn.Handler { return shouter{conn} },
	}))
	if err != nil {
		panic(err)
	}

	// Any WebSocket client will do.
	client, _, err := websocket.Dial(ctx, "ws://"+address.String(), nil) //nolint:bodyclose // Dial owns the body.
	if err != nil {
		panic(err)
	}
	defer func() { _ = client.Close(websocket.StatusNormalClosure, "") }()
	if err = client.Write(ctx, websocket.MessageText, []byte("hello")); err != nil {
		panic(err)
	}
	_, answer, err := client.Read(ctx)
	fmt.Println(string(answer), err)
	// Output: HELLO <nil>
}

// A broadcast is framed twice, however many hear it: once for the peers that
// agreed to compression, and once for the rest.
func ExampleAppendCompressedFrame() {
	news := bytes.Repeat([]byte("Read all about it! "), 100)
	frames := map[bool][]byte{
		false: wsconn.AppendFrame(nil, wsconn.Text, news),
		true:  wsconn.AppendCompressedFrame(nil, wsconn.Text, news),
	}
	// Each peer's loop would now call conn.SendFrames(frames[conn.Compresses()]).
	fmt.Println(len(frames[false]), len(frames[true]) < 100)
	// Output: 1904 true
}
