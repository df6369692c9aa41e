package nuisance

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/roomcast/roomcast/bench/internal/load"
)

// features are each used in a new room at every visit, so that whatever the gateway keeps of a room shows as a leak.
var features = [...]struct {
	name  string
	users int
	use   func(*visit, *Backend) error
}{
	{"edits and deletes", 2, editAndDelete}, // few, because each rewrites one of the store's files
	{"slots", 10, setSlots},
	{"status", 10, setStatus},
	{"binary frames", 10, publishBytes},
	{"listening streams", 10, listen},
	{"duplex streams", 10, useDuplex},
	{"Pusher's protocol", 10, usePusher},
	{"confirmations", 2, confirm},
	{"webhooks for unconfirmed messages", 2, leaveUnconfirmed},
}

func editAndDelete(v *visit, _ *Backend) error {
	d := overWebSocket(v, "/ws").enter("", "")
	target := field(d.call("publish", `,"data":"first"`), "cursor")
	d.expect(`"op":"message"`, target)
	d.call("edit", `,"target":%q,"data":"second"`, target)
	d.expect(`"op":"edited"`, target, `"data":"second"`)
	edited := d.call("history", "")
	d.call("delete", `,"target":%q`, target)
	d.expect(`"op":"deleted"`, target)
	if deleted := d.call("history", ""); d.err == nil && (!strings.Contains(edited, `"data":"second"`) || strings.Contains(deleted, `"data"`)) {
		return fmt.Errorf("history was %s after the edit, and %s after the delete", edited, deleted)
	}
	return d.err
}

// setSlots leaves one value to expire.
func setSlots(v *visit, _ *Backend) error {
	d := overWebSocket(v, "/ws").enter("", "")
	d.call("publish", `,"slot":"kept","data":1`)
	d.call("join", `,"state":true`)
	d.expect(`"op":"state"`, `"slot":"kept"`, `"data":1`)
	d.expect(`"op":"synced"`)
	for _, data := range []string{`"data":2`, `"data":3`, `"data":null`} {
		d.call("publish", `,"slot":"changed",%s`, data)
		d.expect(`"op":"state"`, `"slot":"changed"`, data)
	}
	return d.err
}

func setStatus(v *visit, _ *Backend) error {
	d := overWebSocket(v, "/ws").enter("", `,"presence":true`)
	d.call("presence", "")
	d.call("status", `,"status":"away"`)
	d.expect(`"op":"status"`, `"status":"away"`)
	return d.err
}

func publishBytes(v *visit, _ *Backend) error {
	const data = "\n\x00\xff\n"
	d := overWebSocket(v, "/ws").enter(`,"binary":true`, "")
	if d.err == nil {
		d.err = v.write(load.AppendFrame(nil, ws.OpBinary, fmt.Appendf(nil, `{"id":1,"op":"publish","room":%q}%s`, d.room, data)))
	}
	d.expect(`"op":"message"`, field(d.expect(`"op":"ok"`), "cursor"), "}"+data)
	return d.err
}

func listen(v *visit, b *Backend) error {
	d := overStream(v, fmt.Sprintf("user=visitor%d&room=%s", v.number, newDialogue(v).room))
	d.expect(`"op":"mark"`)
	d.publishFrom(b, "")
	return d.err
}

// uplink leaves no connection open, which would count among the gateway's.
var uplink = &http.Client{Timeout: visitLimit, Transport: &http.Transport{DisableKeepAlives: true}}

func useDuplex(v *visit, _ *Backend) error {
	d := overStream(v, "duplex")
	key, number := field(d.expect(`"op":"open"`), "key"), 0
	d.send = func(request []byte) error {
		batch := fmt.Sprintf("%s %d\nt%d\n%s", key, number, len(request), request)
		number++
		response, err := uplink.Post(fmt.Sprintf("http://127.0.0.1:%d/events", v.port), "text/plain", strings.NewReader(batch))
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusNoContent {
			err = fmt.Errorf("batch refused: %s", response.Status)
		}
		return cmp.Or(err, response.Body.Close())
	}
	d.enter("", "").call("publish", `,"data":"up"`)
	d.expect(`"op":"message"`, `"data":"up"`)
	return d.err
}

func usePusher(v *visit, b *Backend) error {
	d := overWebSocket(v, "/app/"+load.PusherKey+"?protocol=7")
	socket := field(field(d.expect("pusher:connection_established"), "data"), "socket_id")
	pusher := load.Pusher(b.PusherSecret)
	if d.err == nil {
		d.err = d.send(pusher.SignedJoin(socket, d.room))
	}
	if d.expect("subscription_succeeded"); d.err != nil {
		return d.err
	}
	path, body := pusher.APIPublish(d.room, []byte("news"))
	response, err := uplink.Post(fmt.Sprint("http://127.0.0.1:", v.port, path), "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	if d.err = response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("trigger refused: %s", response.Status)
	}
	d.expect(`"event":"m"`, `"data":"news"`)
	return d.err
}

func confirm(v *visit, b *Backend) error {
	d := overWebSocket(v, "/ws").enter("", "")
	d.call("confirm", `,"target":%q`, field(d.publishFrom(b, `,"confirm_ms":20000`), "cursor"))
	if d.err == nil {
		b.confirmed.Store(d.room, true)
	}
	return d.err
}

func leaveUnconfirmed(v *visit, b *Backend) error {
	d := overWebSocket(v, "/ws").enter("", "")
	d.publishFrom(b, `,"confirm_ms":1000`)
	for deadline := time.Now().Add(visitLimit); d.err == nil && sleep(v.ctx, stay); {
		if _, reported := b.unconfirmed.Load(d.room); reported {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("no webhook after %s", visitLimit)
		}
	}
	return d.err
}
