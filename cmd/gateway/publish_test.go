package main

import (
	"testing"

	"github.com/roomcast/roomcast/internal/config"
)

func TestAnAdminKeyNeverRedirectsAMessageThatNamesItsGateway(t *testing.T) {
	key := config.AdminConnection{AdminKey: []string{"key"}}
	for name, c := range map[string]struct {
		command   publishCommand
		asBackend bool
	}{
		"nothing":           {publishCommand{}, false},
		"a key":             {publishCommand{Admin: key}, true},
		"a key and a URL":   {publishCommand{Admin: key, Connection: config.Connection{URL: "url"}}, false},
		"a key and a token": {publishCommand{Admin: key, Connection: config.Connection{Token: "token"}}, false},
		"an admin URL":      {publishCommand{Admin: config.AdminConnection{AdminURL: "url"}, Connection: config.Connection{Token: "token"}}, true},
	} {
		if got := c.command.asBackend(); got != c.asBackend {
			t.Errorf("with %s, publishing as the backend is %v", name, got)
		}
	}
}
