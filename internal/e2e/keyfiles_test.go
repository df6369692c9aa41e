package e2e

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/nats-io/nkeys"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func publicPEM(t *testing.T, key ed25519.PrivateKey) string {
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	testkit.Check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func prefixLines(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+prefix) + "\n"
}

func escapeLineEnds(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

func fileText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(text)
}

func TestEveryKeyOfAPastedPEMIsRead(t *testing.T) {
	t.Parallel()
	first, second, retired := newEd25519(), newEd25519(), newEd25519()
	a, b := publicPEM(t, first), publicPEM(t, second)
	for _, setting := range []string{
		File(t, "keys.pem", a+prefixLines("# ", publicPEM(t, retired))+prefixLines("    ", b)),
		escapeLineEnds(a + b),
	} {
		n := New(t, "--history-size=0")
		n.Env = []string{"GATEWAY_JWT_PUBLIC_KEY=" + setting}
		n.Start().Dial().OK("hello", Fields{"token": sign(t, jwt.SigningMethodEdDSA, first, "")})
		n.Dial().OK("hello", signText(t, jwt.SigningMethodEdDSA, second, `{"alg":"Ed25519"}`, `"sub":"ada"`))
		expectRefusedHello(t, n, Fields{"token": sign(t, jwt.SigningMethodEdDSA, retired, "")}, 4401, "signature")
	}
	output, exit := Run(t, nil, "check", "--dev", "--jwt-public-key", File(t, "cut.pem", a+b[:60]))
	equal(t, "the exit code for a key that is cut off", exit, 1)
	contains(t, output, "--jwt-public-key", "block 2")
}

func TestEveryCertificateOfAPastedPEMIsRead(t *testing.T) {
	t.Parallel()
	ours, other := testkit.NewCertificate(t), testkit.NewCertificate(t)
	chain := File(t, "chain.pem", "\ufeff"+fileText(t, other.CertFile)+prefixLines("  ", fileText(t, ours.CertFile)))
	key := File(t, "key.pem", escapeLineEnds(fileText(t, other.KeyFile)))

	// NATS presents the indented certificate, and requires the first one of its client.
	server := NewNATS(t)
	ours.Server.ClientAuth, ours.Server.ClientCAs = tls.RequireAndVerifyClientCert, other.Client.RootCAs
	server.Options.Host, server.Options.Port, server.Options.TLSConfig, server.Options.TLSTimeout = "127.0.0.1", -1, ours.Server, 30
	n := New(t, "--history-size=0", "--nats-url", "tls://"+server.Start().Server().Addr().String(),
		"--nats-ca", chain, "--nats-cert", chain, "--nats-key", key, "--tls-cert", chain, "--tls-key", key)
	n.Launch()
	n.AwaitLog("Admin API")
	conn, err := tls.Dial("tcp", n.Address, other.Client)
	testkit.Check(t, err)
	defer conn.Close()
	equal(t, "certificates in the chain", len(conn.ConnectionState().PeerCertificates), 2)
}

func TestASecretOfTwoLinesIsOneSecretWithAWarning(t *testing.T) {
	t.Parallel()
	first, second := strings.Repeat("a", 32), strings.Repeat("b", 32)
	file := File(t, "secret", first+"\n"+second+"\n")
	n := New(t, "--history-size=0", "--jwt-secret-file", file)
	n.Env = []string{"GATEWAY_JWT_SECRET="}
	n.Start().AwaitLog("--jwt-secret-file: it has 2 lines")
	n.Dial().OK("hello", Fields{"token": sign(t, jwt.SigningMethodHS256, []byte(first+"\n"+second), "")})
	expectRefusedHello(t, n, Fields{"token": sign(t, jwt.SigningMethodHS256, []byte(first), "")}, 4401, "signature")
	lacks(t, n.Log(), first, second)

	for _, flag := range []string{"--hook-secret-file", "--cluster-secret-file"} {
		output, exit := Run(t, nil, "check", "--dev", flag, file)
		equal(t, "exit code", exit, 0)
		contains(t, output, "warning: "+flag+": it has 2 lines")
	}
	output, _ := Run(t, nil, "check", "--dev", "--jwt-secret-file", File(t, "secret", "\r\n"+first+"\r\n\r\n"))
	lacks(t, output, "warning")
}

func TestCheckReadsEveryFile(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	user, err := nkeys.CreateUser()
	testkit.Check(t, err)
	seed, err := user.Seed()
	testkit.Check(t, err)
	files := map[string]string{
		"--nats-creds": File(t, "user.creds", "-----BEGIN NATS USER JWT-----\ne30.e30.e30\n------END NATS USER JWT------\n\n"+
			"-----BEGIN USER NKEY SEED-----\n"+string(seed)+"\n------END USER NKEY SEED------\n"),
		"--nats-ca": certificate.CertFile, "--nats-cert": certificate.CertFile, "--nats-key": certificate.KeyFile,
		"--tls-cert": certificate.CertFile, "--tls-key": certificate.KeyFile,
		"--admin-tls-cert": certificate.CertFile, "--admin-tls-key": certificate.KeyFile,
		"--jwt-public-key": certificate.CertFile,
	}
	check := func(changed, path string) (string, int) {
		args := []string{"check", "--dev", "--nats-url=nats://" + Host()}
		for flag, good := range files {
			if flag != changed {
				args = append(args, flag, good)
			} else {
				args = append(args, flag, path)
			}
		}
		return Run(t, nil, args...)
	}
	output, exit := check("", "")
	equal(t, output, exit, 0)
	for flag := range files {
		for path, cause := range map[string]string{
			filepath.Join(t.TempDir(), "absent"): "no such file", t.TempDir(): "is a directory", File(t, "text", "hunter2"): "no ",
		} {
			output, exit := check(flag, path)
			equal(t, flag+" "+path+": exit code", exit, 1)
			contains(t, output, "gateway: "+flag+": ", cause)
			lacks(t, output, "hunter2")
		}
	}
}
