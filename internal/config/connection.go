package config

import (
	"os"
	"strings"
)

// Connection is how the commands tail and publish reach a gateway as one of its clients.
type Connection struct {
	URL       string `group:"Connection" name:"url" placeholder:"URL" help:"Where the gateway's clients connect (default ws://127.0.0.1:8080/ws)."`
	Token     string `group:"Connection" placeholder:"JWT" help:"A client's token. Other users of this machine can see a flag, so prefer GATEWAY_TOKEN or --token-file."`
	TokenFile string `group:"Connection" type:"homepath" placeholder:"FILE" help:"File that holds the token. It is read again before the token expires."`
}

// AdminConnection is how the command publish reaches a gateway as its backend.
type AdminConnection struct {
	AdminURL     string   `group:"As the backend" name:"admin-url" placeholder:"URL" help:"Publish through the admin API at this address (default http://127.0.0.1:8081, if there is an admin key and no URL or token)."`
	AdminKey     []string `group:"As the backend" placeholder:"KEY" help:"Key for the admin API. Prefer GATEWAY_ADMIN_KEY or --admin-key-file. Of several, the first is used."`
	AdminKeyFile string   `group:"As the backend" type:"homepath" placeholder:"FILE" help:"File with admin keys, one on each line."`
}

// connectionFlags have variables, which may well be set where a gateway runs too.
var connectionFlags = []string{"url", "token", "token-file", "admin-url"}

// Complete leaves the token in Token. It clears TokenFile if that cannot be read again, as a pipe cannot.
func (c *Connection) Complete(from *Sources) error {
	from.secret("token", &c.Token, c.TokenFile)
	if file, err := os.Stat(c.TokenFile); err != nil || !file.Mode().IsRegular() {
		c.TokenFile = ""
	}
	return from.err
}

// ReadToken returns what TokenFile holds now.
func (c *Connection) ReadToken() (string, error) { return readText(c.TokenFile) }

// Complete leaves the keys in AdminKey.
func (c *AdminConnection) Complete(from *Sources) error {
	if c.AdminKeyFile != "" {
		c.AdminKey = append(strings.Split(from.readSecret("admin-key-file", c.AdminKeyFile), "\n"), c.AdminKey...)
	}
	if c.AdminKey = trimItems(c.AdminKey); c.AdminURL != "" && len(c.AdminKey) == 0 {
		from.refuse("admin-url", "it needs --admin-key-file, or --admin-key (GATEWAY_ADMIN_KEY)")
	}
	return from.err
}
