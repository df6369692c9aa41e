package poller_test

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

// sayHello sends a ClientHello and nothing more.
func (r tlsRig) sayHello(setup func(*peer)) (*tap, *peer) {
	r.t.Helper()
	client, below, p := r.connectTLS(setup)
	sent := errors.New("sent")
	below.write = func(hello []byte) (int, error) {
		_, err := below.TCPConn.Write(hello)
		testkit.Check(r.t, err)
		return 0, sent
	}
	if err := client.Handshake(); !errors.Is(err, sent) {
		r.t.Fatal(err)
	}
	return below, p
}

// stallHandshake leaves the server waiting for the client's second flight.
func (r tlsRig) stallHandshake(setup func(*peer)) (*tap, *peer) {
	r.t.Helper()
	below, p := r.sayHello(setup)
	expect(r.t, below, "\x16")
	return below, p
}

func TestUnfinishedHandshakesEndWithoutALeak(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		leaks := testkit.WatchLeaks()
		below, p := r.stallHandshake(nil)
		p.do(func() { p.onTimer = func() { p.Close(0) }; p.SetTimer(0) })
		p.expectClose(nil)
		testkit.Check(t, below.Close())

		below, p = r.stallHandshake(nil)
		testkit.Check(t, below.CloseWrite())
		p.expectClose(io.EOF)
		testkit.Check(t, below.Close())

		below, p = r.stallHandshake(nil)
		p.do(func() { p.Detach(nil) })
		p.expectClose(poller.ErrTLS)
		testkit.Check(t, below.Close())

		if r.Model() != poller.Single { // whose loop would be the one that waits
			computing := make(chan struct{})
			gate, proceed := newGate(t)
			r.Certificate.Server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
				close(computing)
				<-gate
				return nil, nil
			}
			below, p = r.sayHello(nil)
			testkit.Receive(t, "the handshake to compute", computing)
			p.do(func() { p.Close(0) })
			p.expectClose(nil)
			proceed()
			testkit.Check(t, below.Close())
		}
		testkit.Check(t, leaks())
	})
}

func TestAPanicInAHandshakeClosesOnlyItsConnection(t *testing.T) {
	eachTLSRig(t, poller.Options{MaxHandshakes: 1}, func(t *testing.T, r tlsRig) {
		peers := make(chan string, 2)
		r.Certificate.Server.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if peers <- hello.Conn.RemoteAddr().String(); len(peers) == 1 {
				panic("no certificate")
			}
			return nil, nil
		}
		below, _ := r.sayHello(nil)
		expectReset(t, below)
		client, _, _ := r.connectTLS(nil)
		expectEcho(t, client)
		if got := <-peers; got != below.LocalAddr().String() || r.log.count("no certificate") != 1 {
			t.Errorf("the callback saw %s, and the log has:\n%s", got, r.log)
		}
	})
}

func TestHandshakesPastTheLimitWaitTheirTurn(t *testing.T) {
	eachTLSRig(t, poller.Options{MaxHandshakes: 2}, func(t *testing.T, r tlsRig) {
		r.connectTLS(nil) // a silent peer does not count as a running handshake
		began := time.Now()
		first, _ := r.stallHandshake(nil)
		r.stallHandshake(nil)
		_, leaver := r.sayHello(nil)
		served := make(chan error, 5)
		for range cap(served) {
			client, _, _ := r.connectTLS(nil)
			go func() { served <- client.Handshake() }()
		}
		time.Sleep(aWhile)
		if len(served) > 0 && time.Since(began) < poller.HandshakeGrace {
			t.Fatal("a third handshake ran")
		}
		leaver.do(func() { leaver.Close(0) })
		reset(t, first.TCPConn)
		for range cap(served) {
			testkit.Check(t, testkit.Receive(t, "a handshake", served))
		}
	})
}

func TestAStalledHandshakeGivesWayToOneThatWaits(t *testing.T) {
	began := time.Now()
	for _, model := range poller.Models() { // side by side, to wait only once
		testkit.NeedModel(t, model)
		r := tlsRig{newRig(t, poller.Options{Model: model, Loops: 1, MaxHandshakes: 2}, "127.0.0.1:0"), testkit.NewCertificate(t)}
		_, oldest := r.stallHandshake(nil)
		_, younger := r.stallHandshake(nil)
		waiting, _ := r.sayHello(nil)
		defer func() {
			expect(t, waiting, "\x16")
			oldest.expectClose(poller.ErrOverload)
			if took := time.Since(began); took < poller.HandshakeGrace || len(younger.closed) > 0 {
				t.Errorf("%s: a place was taken away after %v, or one too many", model, took)
			}
		}()
	}
}

// trafficKey protects a client's TLS 1.3 records by hand (RFC 8446, section 7),
// since crypto/tls has no way to ask for a KeyUpdate.
type trafficKey []byte

func (secret trafficKey) expand(t *testing.T, label string, size int) []byte {
	label = "tls13 " + label
	derived, err := hkdf.Expand(sha256.New, secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size)
	testkit.Check(t, err)
	return derived
}

// update returns a key's only two records: a byte of data, and a KeyUpdate that asks for one back.
func (secret *trafficKey) update(t *testing.T) (records []byte) {
	block, err := aes.NewCipher(secret.expand(t, "key", 16))
	testkit.Check(t, err)
	aead, err := cipher.NewGCM(block)
	testkit.Check(t, err)
	for sequence, content := range []string{"x\x17", "\x18\x00\x00\x01\x01\x16"} {
		nonce := secret.expand(t, "iv", 12)
		nonce[11] ^= byte(sequence)
		header := []byte{0x17, 3, 3, 0, byte(len(content) + aead.Overhead())}
		records = slices.Concat(records, header, aead.Seal(nil, nonce, []byte(content), header))
	}
	*secret = secret.expand(t, "traffic upd", sha256.Size)
	return records
}

func TestKeyUpdatesAreAnsweredButNotHoarded(t *testing.T) {
	eachTLSRig(t, poller.Options{}, func(t *testing.T, r tlsRig) {
		var keyLog bytes.Buffer
		r.Client.KeyLogWriter = &keyLog
		client, below, p := r.connectTLS(nil)
		testkit.Check(t, client.Handshake())
		if suite := client.ConnectionState().CipherSuite; suite != tls.TLS_AES_128_GCM_SHA256 {
			t.Skipf("this processor prefers %s", tls.CipherSuiteName(suite))
		}
		secret, err := hex.DecodeString(regexp.MustCompile(`CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)`).FindStringSubmatch(keyLog.String())[1])
		testkit.Check(t, err)
		key := trafficKey(secret)
		for range 3 {
			write(t, below, string(key.update(t)))
			expect(t, client, "x")
		}

		p.stall()
		p.do(func() { p.onData = func(data []byte) int { return len(data) } })
		var flood []byte
		for range 1100 {
			flood = append(flood, key.update(t)...)
		}
		write(t, below, string(flood))
		p.await("Send to do nothing any more", func() bool {
			before := p.Buffered()
			p.say("open")
			return p.Buffered() == before
		})
		reset(t, below.TCPConn)
		p.expectClose(poller.ErrTLS)
	})
}
