// Package certs reads PEM files, and reloads a TLS certificate when its files change. One
// goroutine for each certificate watches them, so that no handshake waits for a disk.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

// pollInterval is how often the files are read. Comparing their bytes notices
// every way of renewing them, a swapped symbolic link included.
const pollInterval = time.Second

type files struct{ cert, key []byte }

// KeyError is a fault of a pair's key file, as opposed to its certificate file.
type KeyError struct{ error }

func read(certFile, keyFile string) (files, error) {
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	switch {
	case certErr != nil:
		return files{}, certErr
	case keyErr != nil:
		return files{cert: cert}, KeyError{keyErr}
	}
	return files{cert, key}, nil
}

func (f files) equal(other files) bool {
	return bytes.Equal(f.cert, other.cert) && bytes.Equal(f.key, other.key)
}

func load(certFile, keyFile string) (files, *tls.Certificate, error) {
	f, err := read(certFile, keyFile)
	if err != nil {
		return f, nil, err
	}
	cert, err := cleanPEM(certFile, f.cert, "CERTIFICATE")
	if err != nil {
		return f, nil, err
	}
	key, err := cleanPEM(keyFile, f.key, "PRIVATE KEY")
	if err != nil {
		return f, nil, KeyError{err}
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return f, nil, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return f, &pair, nil
}

// LoadPair reads a certificate chain and its key.
func LoadPair(certFile, keyFile string) (tls.Certificate, error) {
	_, pair, err := load(certFile, keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return *pair, nil
}

// LoadAuthorities reads the certificates that a client is to trust.
func LoadAuthorities(path string) (*x509.CertPool, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	clean, err := cleanPEM(path, raw, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(clean) {
		return nil, fmt.Errorf("%s holds no certificate that can be parsed", path)
	}
	return pool, nil
}

// Watch returns a server's configuration that follows the files until ctx ends.
// While they are not a good pair, the last good one stays in use.
func Watch(ctx context.Context, certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	seen, pair, err := load(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot load the certificate: %w", err)
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(pair)
	go func() {
		for flow.Sleep(ctx, pollInterval) {
			if now, _ := read(certFile, keyFile); now.equal(seen) {
				continue
			}
			var err error
			if seen, pair, err = load(certFile, keyFile); err != nil {
				log.Error("cannot use the changed certificate; keeping the old one", "cause", err)
				continue
			}
			current.Store(pair)
			log.Info("loaded a new certificate", "file", certFile, "expires", pair.Leaf.NotAfter)
		}
	}()
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}, nil
}
