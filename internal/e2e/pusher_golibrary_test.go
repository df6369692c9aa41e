package e2e

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/pusher/pusher-http-go/v5"
	"golang.org/x/crypto/nacl/secretbox"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func newPusherBackend(address string) *pusher.Client {
	return &pusher.Client{
		AppID: "7", Key: pusherKey, Secret: pusherSecret, Host: address, HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		EncryptionMasterKeyBase64: base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32))),
	}
}

// authRequest is what pusher-js posts to an application's auth endpoint.
func (c *pusherClient) authRequest(channel string) []byte {
	return []byte(url.Values{"socket_id": {c.socket}, "channel_name": {channel}}.Encode())
}

// subscribeThrough has the library authorize a channel. It returns the library's answer and the gateway's.
func (c *pusherClient) subscribeThrough(backend *pusher.Client, channel string, member ...pusher.MemberData) (grant map[string]string, answer string) {
	c.t.Helper()
	text, err := backend.AuthorizePrivateChannel(c.authRequest(channel))
	for _, m := range member {
		text, err = backend.AuthorizePresenceChannel(c.authRequest(channel), m)
	}
	testkit.Check(c.t, err)
	testkit.Check(c.t, json.Unmarshal(text, &grant))
	grant["channel"] = channel
	c.send("pusher:subscribe", grant)
	return grant, c.expect("pusher_internal:subscription_succeeded", channel)
}

// The backend calls one node, and the clients are on the other.
func TestPusherGoLibraryTriggersAndAuthorizes(t *testing.T) {
	t.Parallel()
	nodes := StartOn(t, NewNATS(t).Start(), 2, pusherFlags("--history-size=0")...)
	backend := newPusherBackend(nodes[0].Address)

	t.Run("triggers", func(t *testing.T) {
		ada, bob := connectPusher(t, nodes[1]), connectPusher(t, nodes[1])
		ada.subscribe("news")
		bob.subscribe("news")
		bob.subscribeThrough(backend, "private-bob")
		testkit.Check(t, backend.Trigger("news", `App\Said`, Fields{"text": "é"}))
		ada.expectData(`App\Said`, "news", `{"text":"é"}`)
		bob.expectData(`App\Said`, "news", `{"text":"é"}`)

		counts, err := backend.TriggerWithParams("news", "e", "not for ada", pusher.TriggerParams{SocketID: &ada.socket, Info: new("subscription_count")})
		testkit.Check(t, err)
		equal(t, "the counts", pusherJSON(counts), `{"channels":{"news":{"subscription_count":2}}}`)
		bob.expectData("e", "news", "not for ada")

		testkit.Check(t, backend.TriggerMulti([]string{"empty", "private-bob"}, "e", "to two"))
		bob.expectData("e", "private-bob", "to two")

		batch, err := backend.TriggerBatch([]pusher.Event{{Channel: "news", Name: "e", Data: 1}, {Channel: "news", Name: "e", Data: 2, Info: new("subscription_count")}})
		testkit.Check(t, err)
		equal(t, "the batch's counts", pusherJSON(batch), `{"batch":[{},{"subscription_count":2}]}`)
		ada.expectData("e", "news", "1")
		ada.expectData("e", "news", "2")
	})

	t.Run("presence", func(t *testing.T) {
		const channel = "presence-a=b@c,d.e;f"
		_, answer := connectPusher(t, nodes[1]).subscribeThrough(backend, channel, pusher.MemberData{UserID: "ada", UserInfo: map[string]string{"name": "Ada"}})
		contains(t, answer, `"ada":{"name":"Ada"}`)
		users, err := backend.GetChannelUsers(channel)
		testkit.Check(t, err)
		equal(t, "the users", users.List, []pusher.User{{ID: "ada"}})
		one, err := backend.Channel(channel, pusher.ChannelParams{Info: new("user_count,subscription_count")})
		testkit.Check(t, err)
		equal(t, "the channel", *one, pusher.Channel{Name: channel, Occupied: true, UserCount: 1, SubscriptionCount: 1})
		all, err := backend.Channels(pusher.ChannelsParams{FilterByPrefix: new("presence-a=b@"), Info: new("user_count")})
		testkit.Check(t, err)
		equal(t, "the channels", all.Channels, map[string]pusher.ChannelListItem{channel: {UserCount: 1}})
	})

	t.Run("a user", func(t *testing.T) {
		c := connectPusher(t, nodes[1])
		grant, err := backend.AuthenticateUser(c.authRequest(""), Fields{"id": "cy"})
		testkit.Check(t, err)
		c.send("pusher:signin", json.RawMessage(grant))
		equal(t, "the answer to a sign-in", c.next().Event, "pusher:signin_success")
		c.subscribe("#server-to-user-cy")
		testkit.Check(t, backend.SendToUser("cy", "e", "hello"))
		c.expectData("e", "#server-to-user-cy", "hello")
	})

	t.Run("an encrypted channel", func(t *testing.T) {
		const channel = "private-encrypted-r"
		c := connectPusher(t, nodes[1])
		grant, _ := c.subscribeThrough(backend, channel)
		key, err := base64.StdEncoding.DecodeString(grant["shared_secret"])
		testkit.Check(t, err)
		testkit.Check(t, backend.Trigger(channel, "e", "secret"))
		var sealed struct{ Nonce, Ciphertext []byte }
		testkit.Check(t, json.Unmarshal([]byte(c.expect("e", channel)), &sealed))
		text, _ := secretbox.Open(nil, sealed.Ciphertext, (*[24]byte)(sealed.Nonce), (*[32]byte)(key))
		equal(t, "the decrypted event", string(text), "secret")
	})

	t.Run("a wrong secret", func(t *testing.T) {
		wrong := newPusherBackend(nodes[0].Address)
		wrong.Secret = "another"
		err := wrong.Trigger("news", "e", 1)
		if err == nil {
			t.Fatal("the trigger was accepted")
		}
		contains(t, err.Error(), "401", "signature")
	})
}

func TestPusherGoLibraryAcceptsWebhooks(t *testing.T) {
	t.Parallel()
	backend, events := newPusherBackend(""), make(chan pusher.WebhookEvent, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		hook, err := backend.Webhook(r.Header, body)
		if err != nil {
			t.Errorf("%v: %s", err, body)
			return
		}
		for _, event := range hook.Events {
			events <- event
		}
	}))
	t.Cleanup(server.Close)
	c := connectPusher(t, Start(t, pusherFlags("--history-size=0", "--pusher-webhook-url", server.URL)...))
	c.subscribeThrough(backend, "private-r")
	equal(t, "a webhook", testkit.Receive(t, "a webhook", events), pusher.WebhookEvent{Name: "channel_occupied", Channel: "private-r"})
	c.whisper("private-r", "client-x", Fields{"n": 1})
	equal(t, "a webhook", testkit.Receive(t, "a webhook", events),
		pusher.WebhookEvent{Name: "client_event", Channel: "private-r", Event: "client-x", Data: `{"n":1}`, SocketID: c.socket})
}
