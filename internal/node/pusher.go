package node

import (
	"cmp"
	"net/http"
	"time"

	"github.com/roomcast/roomcast/internal/config"
	"github.com/roomcast/roomcast/internal/dialect/pusher"
	"github.com/roomcast/roomcast/internal/hooks"
	"github.com/roomcast/roomcast/internal/pusherapi"
	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/wshooks"
)

// connectPusherBackend adds Pusher's webhooks to our own, of which there may be none.
func (n *node) connectPusherBackend() {
	if n.PusherWebhookURL == "" {
		return
	}
	if n.webhooks == nil {
		n.webhooks = hooks.NewWebhooks(n.hookOptions(n.Settings, ""), n.bus, nil)
	}
	n.webhooks.SendPushers(n.pusherApp.Load)
}

// withPusherAPI puts Pusher's HTTP API in front of the other requests to the clients' port.
func (n *node) withPusherAPI(others http.Handler) http.Handler {
	if n.pusherApp.Load() == nil {
		return others
	}
	api := pusherapi.New(n.pusherApp.Load, n.control, n.metrics)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case pusherapi.IsPath(r.URL.Path):
			api.ServeHTTP(w, r)
		case pusher.IsPath(r.URL.Path):
			needUpgrade(w, r)
		default:
			others.ServeHTTP(w, r)
		}
	})
}

// pusherRoutes returns none if Pusher's protocol is off.
func (n *node) pusherRoutes() []wshooks.Route {
	if n.pusherApp.Load() == nil {
		return nil
	}
	opts := pusher.Options{Sessions: n.sessions, App: n.pusherApp.Load, MaxQueue: int(n.ClientQueue)}
	if n.PusherWebhookURL != "" {
		opts.Webhooks = n.webhooks
	}
	return []wshooks.Route{{Serves: pusher.IsPath, Options: pusher.Endpoint(opts)}}
}

// reloadPusher leaves to a restart whether the protocol and its webhooks are on at all.
func (n *node) reloadPusher(next *config.Settings) {
	if former, app := n.pusherApp.Load(), next.PusherApp(); former != nil && app != nil {
		app.WebhookURL = cmp.Or(app.WebhookURL, former.WebhookURL)
		n.pusherApp.Store(app)
	}
}

// stateTTL returns how long a room's slots keep a value. A cache channel has its event in one.
func (n *node) stateTTL(room string) time.Duration {
	rules := n.Rules()
	if channel, found := pusherwire.ChannelOf(room); found && rules.Pusher && channel.IsCache() {
		return pusherwire.CacheTTL
	}
	return rules.StateTTL(room)
}
