package auth

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	"github.com/roomcast/roomcast/internal/certs"
)

// ParsePublicKeys reads all the public keys and certificates in a PEM text.
func ParsePublicKeys(text []byte) (keys []crypto.PublicKey, err error) {
	blocks, err := certs.DecodePEM(text)
	if err != nil {
		return nil, err
	}
	for i, block := range blocks {
		key, err := parsePublicKey(block)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", i+1, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parsePublicKey(block *pem.Block) (key crypto.PublicKey, err error) {
	switch block.Type {
	case "PUBLIC KEY":
		key, err = x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		key, err = x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		var certificate *x509.Certificate
		if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
			key = certificate.PublicKey
		}
	default:
		return nil, fmt.Errorf("it holds a %s, not a PUBLIC KEY or a CERTIFICATE", block.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or not a %s: %w", block.Type, err)
	}
	return key, nil
}
