package load

import (
	"bytes"
	"fmt"

	"github.com/gobwas/ws"
)

// uplinkCount is how many connections carry the requests of all streams.
const uplinkCount = 64

// Events returns Roomcast's protocol over Server-Sent Events, for one node without TLS. A duplex
// stream's requests are posted. A listening stream has none, so WebSockets publish on its behalf.
func Events(duplex bool) *Dialect {
	d := *Roomcast
	d.events, d.duplex = true, duplex
	return &d
}

func (k *conn) requestStream() {
	query := "duplex"
	if !k.client.target.Dialect.duplex {
		query = fmt.Sprint("user=u", k.user)
		for _, s := range k.memberships {
			query += "&room=" + s.room.name
		}
	}
	k.send(fmt.Appendf(nil, "GET /events?%s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nAccept: text/event-stream\r\n\r\n", query, k.port))
}

func (k *conn) readEvents(p []byte) (rest []byte) {
	if k.isUplink {
		if bytes.Contains(p, []byte(`"code":`)) { // as in every error and problem
			k.fail("an uplink got %.300q", p)
		}
		return nil
	}
	if !k.upgraded {
		p = k.readStreamHead(p)
	}
	for k.upgraded {
		end := bytes.IndexByte(p, '\n')
		if end < 0 {
			break
		}
		k.eventLine(p[:end])
		p = p[end+1:]
	}
	return p
}

func (k *conn) readStreamHead(p []byte) (rest []byte) {
	head, rest, complete := bytes.Cut(p, []byte("\r\n\r\n"))
	switch c := k.client; {
	case !complete:
		return p
	case !bytes.HasPrefix(head, []byte("HTTP/1.1 200")):
		k.fail("stream refused: %q", p)
	case !c.target.Dialect.duplex:
		k.greeted, c.greeted, c.joined = true, c.greeted+1, c.joined+len(k.memberships)
	}
	k.upgraded = true
	return rest
}

func (k *conn) eventLine(line []byte) {
	switch data, isData := bytes.CutPrefix(line, []byte("data: ")); {
	case string(line) == ": ping":
		k.sendText([]byte(`{"op":"ping"}`)) // an empty batch would end its uplink
	case !isData:
	case !k.greeted && k.key == "":
		_, key, _ := bytes.Cut(data, []byte(`"key":"`))
		k.key = string(bytes.TrimSuffix(key, []byte(`"}`)))
		k.sendText(k.hello())
	default:
		k.handle(data)
	}
}

// sendByUplink always takes the same one for a stream, which keeps its requests in order.
func (k *conn) sendByUplink(frames []byte) {
	c := k.client
	duplex, uplink := c.target.Dialect.duplex, c.uplinks[k.user%uplinkCount]
	if uplink == nil {
		uplink = &conn{client: c, fd: -1, user: k.user, port: k.port, isUplink: true}
		c.uplinks[k.user%uplinkCount] = uplink
		if err := uplink.openSocket(); err != nil {
			k.fail("dialling an uplink: %w", err)
		} else if !duplex {
			uplink.send(AppendFrame(UpgradeRequest(Roomcast.path, k.port, ""), ws.OpText, k.hello()))
		}
	}
	if duplex {
		first := fmt.Sprintf("%s %d\n", k.key, k.batches)
		frames = fmt.Appendf(nil, "POST /events HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Length: %d\r\n\r\n%s%s", k.port, len(first)+len(frames), first, frames)
		k.batches++
	}
	uplink.send(frames)
}
