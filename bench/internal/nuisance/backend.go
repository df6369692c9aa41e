package nuisance

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

// Backend publishes for the users of features, and takes the gateway's message.unconfirmed webhooks.
type Backend struct {
	// Post calls a route of the admin API.
	Post         func(ctx context.Context, path string, body []byte) ([]byte, error)
	PusherSecret string

	// These have rooms as their keys.
	confirmed, unconfirmed sync.Map
}

func (b *Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// An idle connection would count among the gateway's goroutines and descriptors.
	w.Header().Set("Connection", "close")
	var webhook struct{ Data struct{ Room string } }
	if json.NewDecoder(r.Body).Decode(&webhook) == nil {
		b.unconfirmed.Store(webhook.Data.Room, true)
	}
}

// Err reports a webhook for a message that was confirmed in time.
func (b *Backend) Err() error {
	for room := range b.confirmed.Range {
		if _, reported := b.unconfirmed.Load(room); reported {
			return fmt.Errorf("the message in room %s was confirmed, and yet reported as unconfirmed", room)
		}
	}
	return nil
}
