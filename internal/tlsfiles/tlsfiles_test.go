package tlsfiles_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/regent/regent/internal/tlsfiles"
	"github.com/regent/regent/internal/tlsfiles/tlstest"
)

// handshake connects as other libraries do, with a copy of the config that names
// host. It returns the common names of the server and the client.
func handshake(t *testing.T, server, client *tls.Config, host string) (string, error) {
	t.Helper()
	l, err := tls.Listen("tcp", "127.0.0.1:0", server)
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	socket, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	defer func() { _ = socket.Close() }()
	inbound, err := l.Accept()
	require.NoError(t, err)
	defer func() { _ = inbound.Close() }()

	client = client.Clone()
	client.ServerName = host
	dialled, accepted := tls.Client(socket, client), inbound.(*tls.Conn)
	served := make(chan error, 1)
	go func() { served <- accepted.Handshake() }()
	if err := errors.Join(dialled.Handshake(), <-served); err != nil {
		return "", err
	}
	peer := func(c *tls.Conn) string { return c.ConnectionState().PeerCertificates[0].Subject.CommonName }
	return peer(dialled) + " " + peer(accepted), nil
}

func requirePeers(t *testing.T, want string, server, client *tls.Config) {
	t.Helper()
	got, err := handshake(t, server, client, "127.0.0.1")
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestOneConfigServesAndDials(t *testing.T) {
	cfg := tlstest.Load(t, tlstest.NewAuthority(t).Issue(t, "node"))
	requirePeers(t, "node node", cfg, cfg)
}

func TestPeersWithoutTheRightCertificateAreRefused(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	sound := ca.Issue(t, "node")
	with := func(files tlsfiles.Config, authority string, servers ...string) tlsfiles.Config {
		files.CA, files.Servers = authority, servers
		return files
	}
	forged := with(tlstest.NewAuthority(t).Issue(t, "node"), ca.File)
	for name, c := range map[string]struct {
		server, client tlsfiles.Config
		host, want     string
	}{
		"no client certificate": {sound, tlsfiles.Config{CA: ca.File}, "localhost", "didn't provide a certificate"},
		"forged client":         {sound, forged, "localhost", "unknown authority"},
		"forged server":         {forged, sound, "localhost", "unknown authority"},
		"another name":          {sound, sound, "other.example", "not other.example"},
		"another IP address":    {sound, with(sound, ca.File, "192.0.2.1:2181", "localhost:2181"), "192.0.2.1", "not 192.0.2.1"},
		"unlisted IP address":   {sound, with(sound, ca.File), "127.0.0.1", "not listed"},
		"server without a CA":   {with(sound, ""), sound, "localhost", "takes a certificate, a key and a CA file"},
	} {
		_, err := handshake(t, tlstest.Load(t, c.server), tlstest.Load(t, c.client), c.host)
		assert.ErrorContains(t, err, c.want, name)
	}
	_, err := handshake(t, tlstest.Load(t, sound), tlstest.Load(t, with(sound, "")), "localhost")
	assert.ErrorAs(t, err, new(*tls.CertificateVerificationError), "the system's authorities")
}

func TestAnAuthorityIsReplacedWithoutAGap(t *testing.T) {
	old, next := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	serverFiles, clientFiles := old.Issue(t, "s1"), old.Issue(t, "c1")
	server, client := tlstest.Load(t, serverFiles), tlstest.Load(t, clientFiles)
	trust := func(authorities ...string) {
		tlstest.Overwrite(t, serverFiles.CA, authorities...)
		tlstest.Overwrite(t, clientFiles.CA, authorities...)
	}
	trust(old.File, next.File)
	requirePeers(t, "s1 c1", server, client)

	s2, c2 := next.Issue(t, "s2"), next.Issue(t, "c2")
	tlstest.Overwrite(t, serverFiles.Cert, s2.Cert)
	requirePeers(t, "s1 c1", server, client) // the key has not followed yet
	tlstest.Overwrite(t, serverFiles.Key, s2.Key)
	requirePeers(t, "s2 c1", server, client)
	tlstest.Overwrite(t, clientFiles.Key, c2.Key)
	tlstest.Overwrite(t, clientFiles.Cert, c2.Cert)
	trust(next.File)
	requirePeers(t, "s2 c2", server, client)

	stale := old.Issue(t, "stale")
	stale.CA = next.File
	_, err := handshake(t, server, tlstest.Load(t, stale), "localhost")
	assert.ErrorAs(t, err, new(x509.UnknownAuthorityError))
	_, err = handshake(t, tlstest.Load(t, stale), client, "localhost")
	assert.ErrorAs(t, err, new(x509.UnknownAuthorityError))
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestDamagedFilesAreReportedOnceAndTheLastOnesKept(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	var log bytes.Buffer
	files := ca.Issue(t, "node")
	files.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
	server, client := tlstest.Load(t, files), tlstest.Load(t, ca.Issue(t, "client"))
	require.NoError(t, os.Remove(files.Key))
	write(t, files.CA, "")
	for range 3 {
		requirePeers(t, "node client", server, client)
	}
	assert.Equal(t, 2, strings.Count(log.String(), "[WARN]"), log.String())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(s string) string {
		out, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		require.NoError(t, err)
		return out
	}
	for name, save := range map[string]func(string) string{
		"byte order mark and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"UTF-16":                   utf16,
		"text around":              func(s string) string { return "Bag Attributes\n  name: x\n" + strings.TrimSpace(s) },
	} {
		t.Run(name, func(t *testing.T) {
			files := tlstest.NewAuthority(t).Issue(t, "node")
			for _, path := range []string{files.Cert, files.Key, files.CA} {
				write(t, path, save(read(t, path)))
			}
			cfg := tlstest.Load(t, files)
			requirePeers(t, "node node", cfg, cfg)
		})
	}
}

func TestLoadNamesTheFileAndTheCause(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	files, other := ca.Issue(t, "node"), ca.Issue(t, "other")
	write(t, other.CA, read(t, ca.File)+read(t, ca.File)[:200])
	for want, cfg := range map[string]tlsfiles.Config{
		"must be given together":                    {Cert: files.Cert},
		files.CA + ".gone":                          {CA: files.CA + ".gone"},
		other.Key + ": tls: private key does not":   {Cert: files.Cert, Key: other.Key},
		files.Key + ": the file holds no PEM":       {CA: files.Key},
		other.CA + ": a certificate in the file is": {CA: other.CA},
	} {
		_, err := tlsfiles.Load(cfg)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), strings.Split(read(t, files.Key), "\n")[1])
	}
}
