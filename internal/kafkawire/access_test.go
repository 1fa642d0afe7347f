package kafkawire

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/tlsfiles"
	"github.com/regent/regent/internal/tlsfiles/tlstest"
)

// errAdmitted is what the servers here answer to any request that reaches them.
const errAdmitted = cluster.ErrNotAttempted

// callOnce sends req on a connection of its own.
func callOnce(t testing.TB, cfg Config, address string, req cluster.Request) error {
	conn, err := New(cfg).Dial(t.Context(), address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, err = conn.Call(t.Context(), req)
	return err
}

func secured(t testing.TB, files tlsfiles.Config) Config {
	files.Servers = nil // the transport itself says which address it dialled
	return Config{TLS: tlstest.Load(t, files)}
}

func TestOnlyListedIdentitiesChangeAnything(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	cfg := secured(t, ca.Issue(t, "node"))
	cfg.NodeIdentities, cfg.AdminIdentities = []string{"node", "spiffe://example.org/node"}, []string{"admin.example.org"}
	reader := []cluster.Class{cluster.ClassQuery, cluster.ClassControllerQuery}
	admin := append([]cluster.Class{cluster.ClassAdmin, cluster.ClassSettings}, reader...)
	node := append([]cluster.Class{cluster.ClassControl, cluster.ClassMember, cluster.ClassPeer}, admin...)
	for name, c := range map[string]struct {
		files   tlsfiles.Config
		allowed []cluster.Class
	}{
		"node by common name": {ca.Issue(t, "node"), node},
		"node by URI":         {ca.Issue(t, "other", "spiffe://example.org/node"), node},
		"admin by DNS name":   {ca.Issue(t, "", "admin.example.org"), admin},
		"unlisted":            {ca.Issue(t, "node2", "*.example.org"), reader},
	} {
		t.Run(name, func(t *testing.T) {
			server := answering(nil, errAdmitted)
			conn := dial(t, secured(t, c.files), serve(t, cfg, server))
			admitted := 0
			for _, s := range samples() {
				want := cluster.ErrNotAuthorized
				for _, class := range c.allowed {
					if class == s.req.Class() {
						want = errAdmitted
						admitted++
					}
				}
				_, err := conn.Call(t.Context(), s.req)
				assert.ErrorIs(t, err, want, s.name())
			}
			assert.Len(t, server.got, admitted)
		})
	}
}

// plainTLS is a config as a user writes one by hand, asking nothing of clients.
func plainTLS(t *testing.T, files tlsfiles.Config) *tls.Config {
	cert, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	require.NoError(t, err)
	authority, err := os.ReadFile(files.CA)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	require.True(t, pool.AppendCertsFromPEM(authority))
	return &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: pool}
}

func TestTLSAdmitsOnlyTheAuthoritysCertificates(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	byHand := plainTLS(t, ca.Issue(t, "node"))
	forged := tlstest.NewAuthority(t).Issue(t, "node")
	forged.CA = ca.File
	for name, cfg := range map[string]Config{
		"files":            secured(t, ca.Issue(t, "node")),
		"by hand":          {TLS: byHand},
		"with identities":  {TLS: byHand, NodeIdentities: []string{"node"}},
		"chosen by client": {TLS: &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return byHand, nil }}},
	} {
		t.Run(name, func(t *testing.T) {
			server := answering(nil, errAdmitted)
			address := serve(t, cfg, server)
			for _, client := range []Config{{}, secured(t, tlsfiles.Config{CA: ca.File}), secured(t, forged)} {
				requireBroken(t, callOnce(t, client, address, &cluster.MetadataRequest{}))
			}
			assert.Empty(t, server.got)
			assert.ErrorIs(t, callOnce(t, Config{TLS: byHand}, address, &cluster.StopReplicaRequest{}), errAdmitted)
		})
	}
}

func TestADialVerifiesTheServer(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	client := secured(t, ca.Issue(t, "client"))
	forged := tlstest.NewAuthority(t).Issue(t, "node")
	forged.CA = ca.File
	assert.ErrorAs(t, callOnce(t, client, serve(t, secured(t, forged), echo), ping), new(x509.UnknownAuthorityError))
	assert.ErrorAs(t, callOnce(t, client, serve(t, secured(t, ca.Issue(t, "node", "192.0.2.1")), echo), ping), new(x509.HostnameError))
	assert.ErrorContains(t, callOnce(t, client, serve(t, Config{}, echo), ping), "TLS handshake with 127.0.0.1:")
}

func TestRotatedCertificatesChangeRightsWithoutARestart(t *testing.T) {
	old, next := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	serverFiles, clientFiles := old.Issue(t, "node"), old.Issue(t, "node")
	cfg, client, leftBehind := secured(t, serverFiles), secured(t, clientFiles), old.Issue(t, "node")
	cfg.NodeIdentities = []string{"node"}
	address := serve(t, cfg, echo)
	open := dial(t, client, address)
	_, err := open.Call(t.Context(), ping)
	require.NoError(t, err)

	rotate := func(files, to tlsfiles.Config) {
		tlstest.Overwrite(t, files.Cert, to.Cert)
		tlstest.Overwrite(t, files.Key, to.Key)
		tlstest.Overwrite(t, files.CA, to.CA)
	}
	rotate(serverFiles, next.Issue(t, "node"))
	rotate(clientFiles, next.Issue(t, "node"))
	assert.NoError(t, callOnce(t, client, address, ping))
	leftBehind.CA = next.File
	requireBroken(t, callOnce(t, secured(t, leftBehind), address, ping))
	rotate(clientFiles, next.Issue(t, "demoted"))
	assert.ErrorIs(t, callOnce(t, client, address, ping), cluster.ErrNotAuthorized)

	_, err = open.Call(t.Context(), ping)
	assert.NoError(t, err, "a connection from before")
}

func TestAKafkaClientIsRefusedOnEachEntry(t *testing.T) {
	ca := tlstest.NewAuthority(t)
	cfg := secured(t, ca.Issue(t, "node"))
	cfg.NodeIdentities = []string{"node"}
	peer := dialRaw(t, serve(t, cfg, answering(nil, errAdmitted)))
	clientConfig := plainTLS(t, ca.Issue(t, "unlisted"))
	clientConfig.ServerName = "localhost"
	peer.Conn = tls.Client(peer.Conn, clientConfig)
	peer.in.Reset(peer.Conn)

	resp := &kmsg.DeleteTopicsResponse{Version: 5}
	peer.write(frameOf(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"orders"}})).read(resp)
	assert.EqualValues(t, cluster.ErrNotAuthorized, resp.Topics[0].ErrorCode)
	assert.Contains(t, orEmpty(resp.Topics[0].ErrorMessage), `"unlisted"`)
}

func TestListenRefusesAConfigThatCannotWork(t *testing.T) {
	sound := plainTLS(t, tlstest.NewAuthority(t).Issue(t, "node"))
	for want, cfg := range map[string]Config{
		"without TLS":        {NodeIdentities: []string{"node"}},
		"no node identities": {TLS: sound, AdminIdentities: []string{"admin"}},
		"is empty":           {TLS: sound, NodeIdentities: []string{""}},
		"names no authority": {TLS: &tls.Config{Certificates: sound.Certificates}},
		"has no certificate": {TLS: &tls.Config{RootCAs: sound.RootCAs}},
		"cannot be negative": {Limits: Limits{MaxConnections: -1}},
	} {
		_, err := New(cfg).Listen("127.0.0.1:0")
		assert.ErrorContains(t, err, want)
	}
}
