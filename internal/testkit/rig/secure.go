package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/keys"
	"github.com/onceward/onceward/internal/testkit/must"
)

// ACL is all that the user of a Secure deployment may do: what docs/operations.md asks for.
const ACL = "~" + keys.DefaultPrefix + "* &" + keys.DefaultPrefix + "* " + keys.ACLCommands

const (
	limitedUser     = "onceward"
	limitedPassword = "limited"
	adminPassword   = "admin"
)

func (d *Deployment) startSecure(t testing.TB, p *plan) {
	t.Helper()
	var key []byte
	d.CA, key = selfSigned(t)
	s := newServer(t, d)
	s.writeFile(t, "cert.pem", d.CA)
	s.writeFile(t, "key.pem", key)
	s.writeFile(t, configFile, []byte("user "+limitedUser+" on >"+limitedPassword+" resetchannels "+ACL+"\n"))
	s.args = append([]string{
		"--port", "0", "--tls-port", s.port, "--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem",
		"--tls-auth-clients", "no", "--requirepass", adminPassword, "--save", "",
	}, p.args...)
	s.Restart(t)
	d.Servers, d.Addrs = []*Server{s}, []string{s.Addr}
}

func selfSigned(t testing.TB) (certPEM, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.OK(t, err)
	template := &x509.Certificate{
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.ParseIP(loopback)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must.OK(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must.OK(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}
