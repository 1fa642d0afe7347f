// Package tlstest issues certificates for tests.
package tlstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/tlsfiles"
)

// Authority signs certificates.
type Authority struct {
	// File holds the authority's own certificate.
	File string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority returns an authority that nobody trusts yet.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{File: filepath.Join(t.TempDir(), "ca.pem"), key: newKey(t)}
	a.cert = template("authority " + rand.Text())
	a.cert.IsCA, a.cert.BasicConstraintsValid, a.cert.KeyUsage = true, true, x509.KeyUsageCertSign
	writePEM(t, a.File, "CERTIFICATE", a.sign(t, a.cert, a.key))
	return a
}

// Issue writes a certificate for both client and server use, its key, and a copy
// of the authority's certificate into a new folder. Each of names is an IP
// address, a URI or a DNS name; with none, they are localhost and its addresses.
func (a *Authority) Issue(t testing.TB, commonName string, names ...string) tlsfiles.Config {
	t.Helper()
	if len(names) == 0 {
		names = []string{"localhost", "127.0.0.1", "::1"}
	}
	cert, key := template(commonName), newKey(t)
	cert.KeyUsage = x509.KeyUsageDigitalSignature
	cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	for _, name := range names {
		switch ip := net.ParseIP(name); {
		case ip != nil:
			cert.IPAddresses = append(cert.IPAddresses, ip)
		case strings.Contains(name, "://"):
			uri, err := url.Parse(name)
			require.NoError(t, err)
			cert.URIs = append(cert.URIs, uri)
		default:
			cert.DNSNames = append(cert.DNSNames, name)
		}
	}
	dir := t.TempDir()
	files := tlsfiles.Config{
		Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"), CA: filepath.Join(dir, "ca.pem"),
		Servers: []string{"127.0.0.1"},
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	writePEM(t, files.Key, "PRIVATE KEY", keyDER)
	writePEM(t, files.Cert, "CERTIFICATE", a.sign(t, cert, key))
	Overwrite(t, files.CA, a.File)
	return files
}

// Load is [tlsfiles.Load] for files that must be sound.
func Load(t testing.TB, files tlsfiles.Config) *tls.Config {
	t.Helper()
	cfg, err := tlsfiles.Load(files)
	require.NoError(t, err)
	return cfg
}

// Overwrite gives path the contents of the sources, one after another.
func Overwrite(t testing.TB, path string, sources ...string) {
	t.Helper()
	var all []byte
	for _, source := range sources {
		data, err := os.ReadFile(source)
		require.NoError(t, err)
		all = append(all, data...)
	}
	require.NoError(t, os.WriteFile(path, all, 0o600))
}

func template(commonName string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: commonName}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(48 * time.Hour)}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func (a *Authority) sign(t testing.TB, cert *x509.Certificate, key *ecdsa.PrivateKey) []byte {
	der, err := x509.CreateCertificate(rand.Reader, cert, a.cert, key.Public(), a.key)
	require.NoError(t, err)
	return der
}

func writePEM(t testing.TB, path, kind string, der []byte) {
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}
