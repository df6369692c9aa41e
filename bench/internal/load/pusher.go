package load

import (
	"bytes"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"time"
)

// The Pusher application that a gateway must have, beside the secret.
const PusherAppID, PusherKey = "1", "bench"

// Pusher returns Pusher's protocol, in which each room is a private channel, members publish
// client events and the backend triggers events.
func Pusher(secret string) *Dialect {
	sign := func(text string) []byte {
		mac := hmac.New(sha256.New, []byte(secret))
		_, _ = mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	return &Dialect{
		path: "/app/" + PusherKey + "?protocol=7",
		signedJoin: func(socket, room string) []byte {
			return fmt.Appendf(nil, `{"event":"pusher:subscribe","data":{"channel":"private-%s","auth":"%s:%x"}}`, room, PusherKey, sign(socket+":private-"+room))
		},
		publish: func(dst []byte, room string, _ int, data []byte) []byte {
			return fmt.Appendf(dst, `{"event":"client-m","channel":"private-%s","data":"%s"}`, room, data)
		},
		apiPublish: func(room string, data []byte) (string, []byte) {
			const path = "/apps/" + PusherAppID + "/events"
			body := fmt.Appendf(nil, `{"name":"m","channel":"private-%s","data":"%s"}`, room, data)
			query := fmt.Sprintf("auth_key=%s&auth_timestamp=%d&auth_version=1.0&body_md5=%x", PusherKey, time.Now().Unix(), md5.Sum(body))
			return fmt.Sprintf("%s?%s&auth_signature=%x", path, query, sign("POST\n"+path+"\n"+query)), body
		},
		success: []byte(`{"event":"pusher`),
		quoted:  true,
		noEcho:  true,
	}
}

// Volatile returns Roomcast's protocol with a backend whose messages are volatile.
func Volatile() *Dialect {
	d := *Roomcast
	d.apiPublish = func(room string, data []byte) (string, []byte) {
		return "/api/v1/rooms/" + room + "/messages", fmt.Appendf(nil, `{"data":%s,"volatile":true}`, data)
	}
	return &d
}

// escape returns a payload as it is inside a JSON string.
func escape(payload []byte) []byte { return bytes.ReplaceAll(payload, []byte(`"`), []byte(`\"`)) }

// socketIn returns the socket id in Pusher's greeting, and is empty for any other reply.
func socketIn(reply []byte) string {
	_, rest, _ := bytes.Cut(reply, []byte(`\"socket_id\":\"`))
	id, _, _ := bytes.Cut(rest, []byte(`\"`))
	return string(id)
}

// SignedJoin returns the request with which a Pusher client subscribes.
func (d *Dialect) SignedJoin(socket, room string) []byte { return d.signedJoin(socket, room) }

// APIPublish returns a backend's call that publishes data.
func (d *Dialect) APIPublish(room string, data []byte) (path string, body []byte) {
	return d.apiPublish(room, data)
}
