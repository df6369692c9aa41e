package load

import (
	"encoding/json"
	"fmt"
)

// joinReply is what a server with history says to a join.
type joinReply struct {
	// position is the JSON members that a later join adds in order to resume, each after a comma.
	position  string
	recovered bool
	// missed holds the messages that came inside the reply.
	missed []json.RawMessage
}

func parseRoomcastJoin(p []byte) (joinReply, error) {
	var reply struct {
		Cursor    string
		Recovered bool
	}
	err := json.Unmarshal(p, &reply)
	return joinReply{position: fmt.Sprintf(`,"since":%q`, reply.Cursor), recovered: reply.Recovered}, err
}

func parseCentrifugoJoin(p []byte) (joinReply, error) {
	var reply struct {
		Subscribe struct {
			Epoch        string
			Offset       uint64
			Recovered    bool
			Publications []json.RawMessage
		}
	}
	err := json.Unmarshal(p, &reply)
	s := reply.Subscribe
	return joinReply{fmt.Sprintf(`,"recover":true,"epoch":%q,"offset":%d`, s.Epoch, s.Offset), s.Recovered, s.Publications}, err
}

// takeJoinReply keeps the position that the oldest unanswered join was given.
func (k *conn) takeJoinReply(p []byte) {
	s := k.memberships[len(k.memberships)-k.joining]
	reply, err := k.client.target.Dialect.parseJoin(p)
	switch {
	case err != nil:
		k.fail("%w: %.200s", err, p)
	case s.position != "" && !reply.recovered:
		k.fail("%s did not resume: %.200s", s.room.name, p)
	}
	s.position = reply.position
	for _, publication := range reply.missed {
		if _, err := k.client.ledger.deliver(&k.member, publication); err != nil {
			k.fail("%w: %.200s", err, publication)
		}
	}
	k.succeeded()
}

// leave resets every connection. The next [Client.Connect] resumes their rooms.
func (c *Client) leave() {
	for _, k := range c.conns {
		k.reset()
		*k = conn{client: c, fd: -1, user: k.user, port: k.port, member: k.member}
	}
	c.greeted, c.joined = 0, 0
}
