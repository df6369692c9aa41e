// Package pusherwire is what the parts that speak Pusher Channels' protocol share: the
// application's signatures, the names of channels and sockets, and the form of an event in a
// room. Any goroutine may call it.
package pusherwire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strings"
	"sync"
)

// App is the one Pusher application that a gateway serves. It never changes; a reload makes a new one.
type App struct {
	ID, Key, Secret string
	// ClientEvents lets the subscribers of a signed channel send events to each other.
	ClientEvents bool
	// WebhookURL may be empty.
	WebhookURL string

	// macs are keyed with Secret. A new one is half a kilobyte, for each subscription of a crowd that connects.
	macs sync.Pool
}

func (a *App) digest(text []byte) []byte {
	mac, pooled := a.macs.Get().(hash.Hash)
	if !pooled {
		mac = hmac.New(sha256.New, []byte(a.Secret))
	}
	defer a.macs.Put(mac)
	mac.Reset()
	_, _ = mac.Write(text)
	return mac.Sum(nil)
}

// Sign returns the signature of a text, in hex.
func (a *App) Sign(text []byte) string { return hex.EncodeToString(a.digest(text)) }

// Verify takes a time that does not depend on how much of the signature is right.
func (a *App) Verify(text []byte, signature string) bool {
	given, err := hex.DecodeString(signature)
	return err == nil && hmac.Equal(given, a.digest(text))
}

// VerifyAuth checks what a client got from its backend, which is "KEY:signature".
func (a *App) VerifyAuth(text, auth string) bool {
	signature, ours := strings.CutPrefix(auth, a.Key+":")
	return ours && a.Verify([]byte(text), signature)
}
