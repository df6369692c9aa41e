// Package config turns flags, GATEWAY_* variables and a TOML file into checked
// settings. It runs at the start and at each reload, and completed settings never change.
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
	Dev    bool   `group:"Start" help:"Development mode: listen on loopback, let clients choose their user id, open every room to everyone, and generate an admin key."`
	Config string `group:"Start" type:"homepath" placeholder:"FILE" help:"TOML file with settings and room rules."`

	Listen       string `group:"Ports" placeholder:"HOST:PORT" help:"Address that clients connect to (default :8080, or 127.0.0.1:8080 with --dev)."`
	AdminListen  string `group:"Ports" default:"127.0.0.1:8081" help:"Address of the REST API, metrics and dashboard."`
	ChatPage     *bool  `group:"Ports" negatable:"" help:"Serve the chat app at / (on with --dev)."`
	Compression  bool   `group:"Ports" help:"Compress messages for clients that offer permessage-deflate."`
	TLSCert      string `group:"Ports" name:"tls-cert" type:"homepath" placeholder:"FILE" help:"Certificate chain for wss://. It is reloaded when the file changes."`
	TLSKey       string `group:"Ports" name:"tls-key" type:"homepath" placeholder:"FILE" help:"Private key for --tls-cert."`
	AdminTLSCert string `group:"Ports" name:"admin-tls-cert" type:"homepath" placeholder:"FILE" help:"Certificate chain for the admin port."`
	AdminTLSKey  string `group:"Ports" name:"admin-tls-key" type:"homepath" placeholder:"FILE" help:"Private key for --admin-tls-cert."`

	AdminKey           []string         `group:"Access" secret:"" placeholder:"KEY" help:"Bearer key for the admin API. Give several while you rotate keys."`
	AdminKeyFile       string           `group:"Access" type:"homepath" placeholder:"FILE" help:"File with admin keys, one on each line."`
	Signing            Signing          `embed:"" group:"Access"`
	JWTExtraSecret     []string         `group:"Access" name:"jwt-extra-secret" secret:"" placeholder:"SECRET" help:"Further secret that tokens may be signed with, for a rotation. You can give several."`
	JWTExtraSecretFile string           `group:"Access" name:"jwt-extra-secret-file" type:"homepath" placeholder:"FILE" help:"File with further secrets for tokens, one on each line."`
	JWTPublicKey       string           `group:"Access" name:"jwt-public-key" type:"homepath" placeholder:"FILE" help:"PEM public keys for RS256, ES256 or EdDSA tokens: a file, or the text itself."`
	JWKSURL            string           `group:"Access" name:"jwks-url" placeholder:"URL" help:"URL of an identity provider's public keys (JWKS). Needs --jwt-audience."`
	AllowedOrigins     []access.Origin  `group:"Access" placeholder:"ORIGIN" help:"Origins whose pages may connect, in addition to the gateway's own, such as https://*.example.com."`
	TrustedProxies     []access.Network `group:"Access" placeholder:"CIDR" help:"Addresses of the proxies whose X-Forwarded-For header is trusted."`

	DataDir         string   `group:"History" type:"homepath" default:"./data" help:"Directory in which the embedded NATS server stores its data."`
	HistorySize     int      `group:"History" default:"1000" help:"How many messages are kept for each room, unless its rule says otherwise; 0 turns history off."`
	HistoryTTL      Duration `group:"History" name:"history-ttl" default:"24h" help:"How long a message is kept, unless its room's rule says otherwise."`
	HistoryMaxBytes Size     `group:"History" default:"1GiB" help:"Disk space that the history of all rooms may use."`
	StateMaxBytes   Size     `group:"History" default:"256MiB" help:"Disk space that the slots of all rooms may use."`
	HistorySync     bool     `group:"History" help:"Sync each message to disk before acknowledging it, so that it survives a power loss."`

	NodeName          string   `group:"Cluster" placeholder:"NAME" help:"This node's name, unique in the cluster (default: generated, and kept in the data directory)."`
	ClusterListen     string   `group:"Cluster" placeholder:"HOST:PORT" help:"Address on which the embedded NATS server listens for other nodes."`
	ClusterPeers      []string `group:"Cluster" placeholder:"HOST:PORT" help:"Cluster addresses of the other nodes. The list may include this node's own."`
	ClusterAdvertise  string   `group:"Cluster" placeholder:"HOST:PORT" help:"Address at which other nodes reach this one, if it differs from --cluster-listen."`
	ClusterSecret     string   `group:"Cluster" secret:"" placeholder:"SECRET" help:"Shared secret that authenticates and encrypts the links between nodes."`
	ClusterSecretFile string   `group:"Cluster" type:"homepath" placeholder:"FILE" help:"File that holds the value of --cluster-secret."`
	Replicas          int      `group:"Cluster" placeholder:"N" help:"Number of copies of the stored data, 1 to 5 (default: unchanged; a new store gets 3 with --cluster-listen, otherwise 1)."`
	NATSURL           string   `group:"Cluster" name:"nats-url" secret:"" placeholder:"URL" help:"URL of an external NATS 2.11+ with JetStream, to use instead of the embedded one. Separate several with commas."`
	NATSURLFile       string   `group:"Cluster" name:"nats-url-file" type:"homepath" placeholder:"FILE" help:"File that holds the value of --nats-url, for a URL with a password."`
	NATSCreds         string   `group:"Cluster" name:"nats-creds" type:"homepath" placeholder:"FILE" help:"NATS credentials file (JWT and seed)."`
	NATSCA            string   `group:"Cluster" name:"nats-ca" type:"homepath" placeholder:"FILE" help:"CA certificate with which to verify the NATS server."`
	NATSCert          string   `group:"Cluster" name:"nats-cert" type:"homepath" placeholder:"FILE" help:"Client certificate for NATS."`
	NATSKey           string   `group:"Cluster" name:"nats-key" type:"homepath" placeholder:"FILE" help:"Private key for --nats-cert."`
	Namespace         string   `group:"Cluster" default:"roomcast" help:"Prefix of NATS subjects and streams, so that several deployments can share one NATS."`

	NATSIngest          bool     `group:"Backend" name:"nats-ingest" help:"Publish the batches that are sent to the NATS subject NAMESPACE.publish. Needs --nats-url."`
	AuthHookURL         string   `group:"Backend" name:"auth-hook-url" secret:"" placeholder:"URL" help:"URL that decides who may use the rooms whose rule says backend."`
	WebhookURL          string   `group:"Backend" name:"webhook-url" secret:"" placeholder:"URL" help:"URL that events are posted to, each at least once."`
	WebhookEvents       []string `group:"Backend" placeholder:"TYPE" help:"Events to post, out of user.online, user.offline, room.occupied, room.vacated, message.unconfirmed, message.published, message.edited and message.deleted (default: all)."`
	WebhookGrace        Duration `group:"Backend" default:"5s" help:"How long a user must stay offline, or a room empty, before the webhook is sent."`
	HookSecret          string   `group:"Backend" secret:"" placeholder:"SECRET" help:"Secret that signs auth hook calls and webhooks: whsec_ followed by a base64 key."`
	HookSecretFile      string   `group:"Backend" type:"homepath" placeholder:"FILE" help:"File that holds the value of --hook-secret."`
	HookExtraSecret     []string `group:"Backend" secret:"" placeholder:"SECRET" help:"Further secret that also signs every call, for a rotation. You can give several."`
	HookExtraSecretFile string   `group:"Backend" type:"homepath" placeholder:"FILE" help:"File with further secrets for calls, one on each line."`

	PusherAppID        string `group:"Pusher" name:"pusher-app-id" placeholder:"ID" help:"App id for Pusher's protocol, which is on if this, --pusher-key and --pusher-secret are given."`
	PusherKey          string `group:"Pusher" name:"pusher-key" placeholder:"KEY" help:"App key, with which Pusher clients connect. It is public."`
	PusherSecret       string `group:"Pusher" name:"pusher-secret" secret:"" placeholder:"SECRET" help:"App secret, which signs subscriptions, calls of the HTTP API and webhooks."`
	PusherSecretFile   string `group:"Pusher" name:"pusher-secret-file" type:"homepath" placeholder:"FILE" help:"File that holds the value of --pusher-secret."`
	PusherClientEvents bool   `group:"Pusher" name:"pusher-client-events" help:"Let the subscribers of private and presence channels send events to each other."`
	PusherWebhookURL   string `group:"Pusher" name:"pusher-webhook-url" secret:"" placeholder:"URL" help:"URL that all of Pusher's webhooks are posted to, each at least once."`

	MaxMessage     Size     `group:"Limits" default:"64KiB" help:"Largest message from a client, after decompression, and largest data in any publish."`
	ClientRate     int      `group:"Limits" default:"100" help:"Requests a second for each connection, with bursts of twice that; 0 is unlimited."`
	ClientQueue    Size     `group:"Limits" default:"1MiB" help:"Unsent bytes that a connection may have before it is closed as too slow."`
	MaxBuffered    Size     `group:"Limits" default:"256MiB" help:"Bytes that may be buffered for all slow connections together; 0 is unlimited."`
	MaxConnections int      `group:"Limits" placeholder:"N" help:"Most connections to this node (default: derived from the file descriptor limit)."`
	MaxPerUser     int      `group:"Limits" name:"max-connections-per-user" placeholder:"N" help:"Most connections of one user to this node (default: unlimited)."`
	MaxPerAddress  int      `group:"Limits" name:"max-connections-per-address" placeholder:"N" help:"Most connections from one IP address to this node (default: unlimited)."`
	Heartbeat      Duration `group:"Limits" default:"25s" help:"How long a connection may be silent before it is sent a heartbeat and a ping."`
	DrainTime      Duration `group:"Limits" default:"20s" help:"Longest time that a shutdown takes to close its clients, which it does gradually."`

	IOModel   poller.Model `group:"Engine" name:"io-model" default:"reactors" help:"How sockets are served: blocking, single, single-pool, reactors or proactor."`
	Reactors  int          `group:"Engine" placeholder:"N" help:"Number of event loops that serve connections (default: the number of cores minus one)."`
	Workers   int          `group:"Engine" placeholder:"N" help:"Number of workers for slow steps, such as verifying a token (default: 4 for each core, and at least 16)."`
	LogLevel  slog.Level   `group:"Engine" default:"info" help:"One of debug, info, warn and error."`
	LogFormat string       `group:"Engine" default:"text" help:"Either text or json."`

	// The rest is filled in by [Settings.Complete].

	Rules      access.Rules       `kong:"-"`
	PublicKeys []crypto.PublicKey `kong:"-"`
	// GeneratedKey says that AdminKey was generated.
	GeneratedKey bool `kong:"-"`
	// MaxSockets leaves descriptors for the store and the admin port.
	MaxSockets int `kong:"-"`
	// Warnings are about what works, but is probably not what was meant.
	Warnings []string `kong:"-"`
	// reloaded says that Rules.Pusher has been set to what the running gateway has.
	reloaded bool

	blankFile bool // the TOML file has nothing in it
}

// Signing is what both making and checking a token needs.
type Signing struct {
	JWTSecret     string `name:"jwt-secret" secret:"" placeholder:"SECRET" help:"Secret that HS256 tokens are signed with, of 32 bytes or more."`
	JWTSecretFile string `name:"jwt-secret-file" type:"homepath" placeholder:"FILE" help:"File that holds the value of --jwt-secret."`
	JWTIssuer     string `name:"jwt-issuer" placeholder:"ISS" help:"The iss claim that tokens must have."`
	JWTAudience   string `name:"jwt-audience" placeholder:"AUD" help:"The aud claim that tokens must have; * accepts any."`
}

// envelope is the most that a push adds to its data: names, a cursor and framing.
const envelope = 2 << 10

// MaxData bounds a published data, so that one message alone never fills a client's queue
// and always fits the store.
func (s *Settings) MaxData() int {
	return int(min(s.MaxMessage, s.ClientQueue-envelope, store.MaxStored))
}
