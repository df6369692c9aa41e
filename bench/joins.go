package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/bench/internal/report"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

type joinsCommand struct {
	Nodes int           `help:"Nodes of the gateway." enum:"1,3" default:"1"`
	Hook  time.Duration `help:"How long the auth hook takes to answer." default:"100ms"`
}

// joinLoad is users who each join all rooms at the same moment, with half of every room's messages unread.
type joinLoad struct{ users, rooms, messages int }

func (j *joinsCommand) Run(b *bench) error {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(j.Hook)
		fmt.Fprint(w, `{"allow":true}`)
	}))
	defer hook.Close()
	launch, err := stage.Gateway{
		Service: true, History: true, Nodes: j.Nodes, Config: "[[rooms]]\nmatch = 'chat:*'\nread = 'backend'\n",
		Args: []string{"--auth-hook-url", hook.URL, "--hook-secret", base64.StdEncoding.EncodeToString([]byte("a key for the benchmark's hook calls"))},
	}.Prepare(b.ctx, b.tools)
	if err != nil {
		return err
	}
	table := report.Table{
		Title:  fmt.Sprintf("One join with unread counts, behind a hook of %s, on %d node(s). %s", j.Hook, j.Nodes, b.setting()),
		Labels: 1, Rows: [][]string{{"Users × rooms × messages", "First, ms", "Again, ms", "CPU µs per room"}},
	}
	for _, load := range []joinLoad{{1, 300, 20}, {1, 300, 200}, {1, 1000, 20}, {10, 300, 20}} {
		load.rooms = b.size(load.rooms)
		server, err := launch.Start(b.ctx, b.cores)
		if err != nil {
			return err
		}
		row, err := load.measure(b, server)
		err = server.Explain(err)
		if server.Stop(); err != nil {
			return err
		}
		table.Add(row...)
	}
	table.Print(b.out)
	return nil
}

// measure joins twice, since the first time may have to load the rooms' indexes. The users differ, so that no verdict is cached.
func (l joinLoad) measure(b *bench, server *stage.Running) (row []string, err error) {
	items, err := l.fill(b, server)
	if err != nil {
		return nil, err
	}
	row = []string{fmt.Sprintf("%d × %s × %d", l.users, report.Count(l.rooms), l.messages)}
	cpu := server.CPU()
	for round := range 2 {
		var users errgroup.Group
		began := time.Now()
		for user := range l.users {
			users.Go(func() error { return l.join(server, round*l.users+user, items) })
		}
		if err := users.Wait(); err != nil {
			return nil, err
		}
		row = append(row, report.Figure(time.Since(began).Seconds()*1e3))
	}
	return append(row, report.Figure(float64((server.CPU()-cpu).Microseconds())/float64(2*l.users*l.rooms))), nil
}

type joinItem struct {
	Room   string `json:"room"`
	Unread string `json:"unread"`
}

func (l joinLoad) fill(b *bench, server *stage.Running) ([]joinItem, error) {
	items, rooms := make([]joinItem, l.rooms), make([]string, l.rooms)
	for i := range rooms {
		rooms[i] = fmt.Sprint("chat:", i)
	}
	data := slices.Concat([]byte(`"`), bytes.Repeat([]byte("."), usualPayload-2), []byte(`"`))
	for number := 1; number <= l.messages; number++ {
		cursors, err := server.Admin.PublishToEach(b.ctx, rooms, data)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(items) && number == l.messages/2; i++ {
			items[i] = joinItem{rooms[i], cursors[i]}
		}
	}
	return items, nil
}

func (l joinLoad) join(server *stage.Running, user int, items []joinItem) error {
	claims := jwt.RegisteredClaims{Subject: fmt.Sprint("u", user), ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(server.Target.Secret))
	if err != nil {
		return err
	}
	ports := server.Target.Ports
	conn, err := signIn(ports[len(ports)-1], map[string]any{"token": token})
	if err != nil {
		return err
	}
	defer conn.Close()
	var reply struct{ Results []struct{ Unread int } }
	text, err := ask(conn, "join", map[string]any{"rooms": items})
	if err == nil {
		err = json.Unmarshal(text, &reply)
	}
	wrong := func(result struct{ Unread int }) bool { return result.Unread != l.messages/2 }
	if err == nil && (len(reply.Results) != len(items) || slices.ContainsFunc(reply.Results, wrong)) {
		err = fmt.Errorf("not every room has %d unread: %.300s", l.messages/2, text)
	}
	return err
}

// signIn returns a connection that fails after a minute.
func signIn(port int, hello map[string]any) (*websocket.Conn, error) {
	conn, response, err := new(websocket.Dialer).Dial("ws://"+stage.Loopback(port)+"/ws", nil)
	if err != nil {
		return nil, err
	}
	response.Body.Close()
	if err = conn.SetReadDeadline(time.Now().Add(time.Minute)); err == nil {
		_, err = ask(conn, "hello", hello)
	}
	if err != nil {
		conn.Close()
	}
	return conn, err
}

// ask makes a request that must succeed, on a connection that gets no pushes meanwhile.
func ask(conn *websocket.Conn, op string, request map[string]any) ([]byte, error) {
	request["op"], request["id"] = op, 1
	if err := conn.WriteJSON(request); err != nil {
		return nil, err
	}
	_, reply, err := conn.ReadMessage()
	if err == nil && !bytes.HasPrefix(reply, []byte(`{"op":"ok"`)) {
		err = fmt.Errorf("%s: %.300s", op, reply)
	}
	return reply, err
}
