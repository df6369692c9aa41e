package bus

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/certs"
)

// tlsFiles has the files read for each connection, and in the same way as the
// settings' check reads them. At least one must be set.
func tlsFiles(external External) nats.Option {
	var pair nats.TLSCertHandler
	var authorities nats.RootCAsHandler
	if external.CertFile != "" {
		pair = func() (tls.Certificate, error) { return certs.LoadPair(external.CertFile, external.KeyFile) }
	}
	if external.CAFile != "" {
		authorities = func() (*x509.CertPool, error) { return certs.LoadAuthorities(external.CAFile) }
	}
	return nats.ClientTLSConfig(pair, authorities)
}
