package bus

import "log/slog"

// Options configures [Open].
type Options struct {
	// Namespace keeps deployments apart on one NATS. It must be valid as a
	// token of a subject and in a stream's name.
	Namespace string
	// NodeName must be unique on the bus. Empty uses the one kept in DataDir.
	NodeName string
	// DataDir holds the embedded server's store and the node's name.
	DataDir string
	// External, if it has a URL, is used in place of the embedded server.
	External External
	// Cluster, if it has an address, joins the embedded server to others.
	Cluster Cluster
	// Replicas is how many servers keep each stream. Zero leaves existing
	// streams as they are, and gives new ones three in a Cluster, or else one.
	Replicas int
	History  History
	// Jobs sets up the job queue and the table [Announced].
	Jobs bool
	// MaxData is the size of the largest [Message.Data].
	MaxData int
	Logger  *slog.Logger
}

// External names a NATS 2.11 or later with JetStream.
type External struct {
	// URL lists servers, separated by commas. It may hold a password or token.
	URL string
	// CredentialsFile holds a user's JWT and seed.
	CredentialsFile string
	// CAFile is trusted for the server's certificate. CertFile and KeyFile are
	// the client's own.
	CAFile, CertFile, KeyFile string
}

// Cluster connects embedded servers.
type Cluster struct {
	// Listen and each of Peers is a host and port. Peers may include this node.
	Listen string
	Peers  []string
	// Advertise is where others reach this node, if not at Listen.
	Advertise string
	// Secret authenticates and encrypts the routes.
	Secret string
}
