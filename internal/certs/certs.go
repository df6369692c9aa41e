// Package certs keeps a TLS certificate equal to its files. One goroutine for
// each pair watches them, so that no handshake waits for a disk.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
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

func read(certFile, keyFile string) (files, error) {
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if certErr != nil {
		return files{}, certErr
	}
	return files{cert, key}, keyErr
}

func (f files) equal(other files) bool {
	return bytes.Equal(f.cert, other.cert) && bytes.Equal(f.key, other.key)
}

func load(certFile, keyFile string) (files, *tls.Certificate, error) {
	f, err := read(certFile, keyFile)
	if err != nil {
		return f, nil, err
	}
	pair, err := tls.X509KeyPair(f.cert, f.key)
	if err != nil {
		return f, nil, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return f, &pair, nil
}

// Check says what keeps two files from being a certificate and its key.
func Check(certFile, keyFile string) error {
	_, _, err := load(certFile, keyFile)
	return err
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
