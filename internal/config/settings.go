// Package config turns flags, GATEWAY_* variables and a TOML file into checked
// settings. It runs once, at the start, on the main goroutine.
package config

import (
	"crypto"
	"log/slog"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/poller"
)

// Settings are the flags of serve and check. A flag that has a group is also a
// variable and a key of the file. The tag "secret" keeps its value out of messages.
type Settings struct {
	Dev    bool   `group:"Start" help:"Trial mode: listen on loopback, let clients name themselves, open every room, and make up an admin key."`
	Config string `group:"Start" type:"place" placeholder:"FILE" help:"TOML file with settings and room rules."`

	Listen       string `group:"Ports" placeholder:"HOST:PORT" help:"Where clients connect (default :8080, or 127.0.0.1:8080 with --dev)."`
	AdminListen  string `group:"Ports" default:"127.0.0.1:8081" help:"REST API, metrics and dashboard."`
	ChatPage     *bool  `group:"Ports" negatable:"" help:"Serve the chat app at / (on with --dev)."`
	Compression  bool   `group:"Ports" help:"Agree to permessage-deflate."`
	TLSCert      string `group:"Ports" name:"tls-cert" type:"place" placeholder:"FILE" help:"Certificate chain for wss://, read again when it changes."`
	TLSKey       string `group:"Ports" name:"tls-key" type:"place" placeholder:"FILE" help:"Its private key."`
	AdminTLSCert string `group:"Ports" name:"admin-tls-cert" type:"place" placeholder:"FILE" help:"Certificate chain for the admin port."`
	AdminTLSKey  string `group:"Ports" name:"admin-tls-key" type:"place" placeholder:"FILE" help:"Its private key."`

	AdminKey       []string         `group:"Access" secret:"" placeholder:"KEY" help:"Bearer key of the admin API; give several to rotate them."`
	AdminKeyFile   string           `group:"Access" type:"place" placeholder:"FILE" help:"File with admin keys, one to a line."`
	Signing        Signing          `embed:"" group:"Access"`
	JWTPublicKey   string           `group:"Access" name:"jwt-public-key" type:"place" placeholder:"FILE" help:"PEM public keys for RS256, ES256 or EdDSA tokens: a file, or the text itself."`
	JWKSURL        string           `group:"Access" name:"jwks-url" placeholder:"URL" help:"An identity provider's key set; needs --jwt-audience."`
	AllowedOrigins []access.Origin  `group:"Access" placeholder:"ORIGIN" help:"Pages that may connect beside the gateway's own, such as https://*.example.com."`
	TrustedProxies []access.Network `group:"Access" placeholder:"CIDR" help:"Peers whose X-Forwarded-For is believed."`

	DataDir         string   `group:"History" type:"place" default:"./data" help:"Store of the embedded NATS server."`
	HistorySize     int      `group:"History" default:"1000" help:"Messages kept in each room; 0 turns history off."`
	HistoryTTL      Duration `group:"History" name:"history-ttl" default:"24h" help:"How long a message is kept."`
	HistoryMaxBytes Size     `group:"History" default:"1GiB" help:"Disk that all history may take."`
	HistorySync     bool     `group:"History" help:"Reach the disk before acknowledging a message, so that it survives a power loss."`

	NodeName          string   `group:"Cluster" placeholder:"NAME" help:"Unique among the nodes (default: one kept in the data directory)."`
	ClusterListen     string   `group:"Cluster" placeholder:"HOST:PORT" help:"Where other nodes' embedded servers connect."`
	ClusterPeers      []string `group:"Cluster" placeholder:"HOST:PORT" help:"The nodes' cluster addresses, with or without this one's."`
	ClusterAdvertise  string   `group:"Cluster" placeholder:"HOST:PORT" help:"Where others reach this node, if not at --cluster-listen."`
	ClusterSecret     string   `group:"Cluster" secret:"" placeholder:"SECRET" help:"Authenticates and encrypts the links between nodes."`
	ClusterSecretFile string   `group:"Cluster" type:"place" placeholder:"FILE" help:"File with that secret."`
	Replicas          int      `group:"Cluster" placeholder:"N" help:"Copies of the store, 1 to 5 (default: as it is; for a new one 3 with --cluster-listen, else 1)."`
	NATSURL           string   `group:"Cluster" name:"nats-url" secret:"" placeholder:"URL" help:"An external NATS 2.11+ with JetStream in place of the embedded one; several are separated by commas."`
	NATSURLFile       string   `group:"Cluster" name:"nats-url-file" type:"place" placeholder:"FILE" help:"File with that URL, for one that holds a password."`
	NATSCreds         string   `group:"Cluster" name:"nats-creds" type:"place" placeholder:"FILE" help:"NATS credentials (JWT and seed)."`
	NATSCA            string   `group:"Cluster" name:"nats-ca" type:"place" placeholder:"FILE" help:"Authority to trust for the NATS server's certificate."`
	NATSCert          string   `group:"Cluster" name:"nats-cert" type:"place" placeholder:"FILE" help:"Client certificate for NATS."`
	NATSKey           string   `group:"Cluster" name:"nats-key" type:"place" placeholder:"FILE" help:"Its private key."`
	Namespace         string   `group:"Cluster" default:"roomcast" help:"Keeps deployments apart on one NATS."`

	AuthHookURL    string   `group:"Backend" name:"auth-hook-url" secret:"" placeholder:"URL" help:"Asked about rooms whose rule says backend."`
	WebhookURL     string   `group:"Backend" name:"webhook-url" secret:"" placeholder:"URL" help:"Told of events, at least once each."`
	WebhookEvents  []string `group:"Backend" placeholder:"TYPE" help:"Some of user.online, user.offline, room.occupied, room.vacated and message.published (default: all)."`
	WebhookGrace   Duration `group:"Backend" default:"5s" help:"How long a user or room must stay empty before the backend is told."`
	HookSecret     string   `group:"Backend" secret:"" placeholder:"SECRET" help:"Signs both kinds of call: whsec_ and a base64 key."`
	HookSecretFile string   `group:"Backend" type:"place" placeholder:"FILE" help:"File with that secret."`

	MaxMessage     Size     `group:"Limits" default:"64KiB" help:"A client's whole message after inflating, and a published data."`
	ClientRate     int      `group:"Limits" default:"100" help:"Requests a second for each connection, in bursts of twice that; 0 is unlimited."`
	ClientQueue    Size     `group:"Limits" default:"1MiB" help:"Unsent bytes for each connection, past which it is closed as too slow."`
	MaxBuffered    Size     `group:"Limits" default:"256MiB" help:"Bytes that may wait for all slow connections together; 0 is unlimited."`
	MaxConnections int      `group:"Limits" placeholder:"N" help:"Connections to this node (default: from the descriptor limit)."`
	MaxPerUser     int      `group:"Limits" name:"max-connections-per-user" placeholder:"N" help:"One user's connections to this node (default: unlimited)."`
	MaxPerAddress  int      `group:"Limits" name:"max-connections-per-address" placeholder:"N" help:"One address's connections to this node (default: unlimited)."`
	Heartbeat      Duration `group:"Limits" default:"25s" help:"Silence after which a client is sent a beat and a ping."`
	DrainTime      Duration `group:"Limits" default:"20s" help:"Longest time over which a shutdown spreads its closes."`

	IOModel   poller.Model `group:"Engine" name:"io-model" default:"reactors" help:"One of blocking, single, single-pool, reactors and proactor."`
	Reactors  int          `group:"Engine" placeholder:"N" help:"Loops that serve connections (default: the cores less one)."`
	Workers   int          `group:"Engine" placeholder:"N" help:"Workers for slow steps (default: 4 for each core, and at least 16)."`
	LogLevel  slog.Level   `group:"Engine" default:"info" help:"One of debug, info, warn and error."`
	LogFormat string       `group:"Engine" default:"text" help:"Either text or json."`

	// The rest is filled in by [Settings.Complete].

	Rules      access.Rules       `kong:"-"`
	PublicKeys []crypto.PublicKey `kong:"-"`
	// MadeUpKey says that AdminKey was generated.
	MadeUpKey bool `kong:"-"`
	// MaxSockets leaves descriptors for the store and the admin port.
	MaxSockets int `kong:"-"`
	// Warnings are about what works, but is probably not what was meant.
	Warnings []string `kong:"-"`
}

// Signing is what both making and checking a token needs.
type Signing struct {
	JWTSecret     string `name:"jwt-secret" secret:"" placeholder:"SECRET" help:"Key of HS256 tokens, 32 bytes or more."`
	JWTSecretFile string `name:"jwt-secret-file" type:"place" placeholder:"FILE" help:"File with that key."`
	JWTIssuer     string `name:"jwt-issuer" placeholder:"ISS" help:"The iss that tokens must have."`
	JWTAudience   string `name:"jwt-audience" placeholder:"AUD" help:"The aud that tokens must have; * is any."`
}

// envelope is the most that a push adds to its data: names, a cursor and framing.
const envelope = 2 << 10

// MaxData bounds a published data, so that one message alone never fills a client's queue
// and always fits the store.
func (s *Settings) MaxData() int {
	return int(min(s.MaxMessage, s.ClientQueue-envelope, store.MaxStored))
}
