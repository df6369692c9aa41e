package stage

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// useTLS has the clients use TLS, and returns the file with the server's certificate and key.
// They offer only X25519, which every peer has, so that all servers do the same work.
func (r *Running) useTLS() (pair string, err error) {
	pair = filepath.Join(r.dir, "tls.pem")
	if r.Target.TLS, err = writeCertificate(pair); err == nil {
		r.Target.TLS.CurvePreferences = []tls.CurveID{tls.X25519}
	}
	return pair, err
}

// writeCertificate puts a self-signed P-256 certificate and its key in one
// file, and returns the settings of a client that trusts it.
func writeCertificate(path string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}, os.WriteFile(path, text, 0o600)
}
