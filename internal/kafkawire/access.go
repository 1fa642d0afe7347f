package kafkawire

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"

	"github.com/regent/regent/cluster"
)

// serverTLS returns the config to listen with, or nil for plain TCP.
func (c Config) serverTLS() (*tls.Config, error) {
	switch {
	case c.TLS == nil && len(c.NodeIdentities)+len(c.AdminIdentities) > 0:
		return nil, errors.New("identities are listed, but without TLS nobody can prove one")
	case c.TLS == nil:
		return nil, nil
	case len(c.NodeIdentities) == 0 && len(c.AdminIdentities) > 0:
		return nil, errors.New("admin identities are listed but no node identities, so no node could reach another")
	case slices.Contains(c.NodeIdentities, "") || slices.Contains(c.AdminIdentities, ""):
		return nil, errors.New("an identity is empty")
	case c.TLS.GetConfigForClient == nil:
		return demandCertificate(c.TLS)
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		chosen, err := c.TLS.GetConfigForClient(hello)
		if err != nil {
			return nil, err
		}
		if chosen == nil {
			chosen = c.TLS
		}
		return demandCertificate(chosen)
	}}, nil
}

func demandCertificate(given *tls.Config) (*tls.Config, error) {
	cfg := given.Clone()
	if cfg.ClientCAs == nil {
		cfg.ClientCAs = cfg.RootCAs
	}
	if cfg.ClientCAs == nil {
		return nil, errors.New("the TLS config names no authority to verify peers with: set ClientCAs")
	}
	if len(cfg.Certificates) == 0 && cfg.GetCertificate == nil {
		return nil, errors.New("the TLS config has no certificate to listen with")
	}
	cfg.ClientAuth = tls.RequireAndVerifyClientCert
	// Every connection is judged by the authorities of the day.
	cfg.SessionTicketsDisabled = true
	return cfg, nil
}

// clientTLS returns the config to dial address with.
func (c Config) clientTLS(address string) *tls.Config {
	cfg := c.TLS.Clone()
	if cfg.ServerName == "" {
		cfg.ServerName, _, _ = net.SplitHostPort(address) // the dial reports a bad address
	}
	if verify := cfg.VerifyConnection; verify != nil {
		// crypto/tls leaves the name out of the state when it is an IP address.
		cfg.VerifyConnection = func(state tls.ConnectionState) error {
			state.ServerName = cfg.ServerName
			return verify(state)
		}
	}
	return cfg
}

// rights says what the peer of one connection may send.
type rights struct {
	node, admin bool
	identities  []string
}

// rightsOf takes a verified certificate, or nil on plain TCP.
func (c Config) rightsOf(cert *x509.Certificate) rights {
	if len(c.NodeIdentities) == 0 {
		return rights{node: true, admin: true}
	}
	r := rights{identities: append([]string{cert.Subject.CommonName}, cert.DNSNames...)}
	for _, uri := range cert.URIs {
		r.identities = append(r.identities, uri.String())
	}
	for _, identity := range r.identities {
		r.node = r.node || slices.Contains(c.NodeIdentities, identity)
		r.admin = r.admin || r.node || slices.Contains(c.AdminIdentities, identity)
	}
	return r
}

func (r rights) check(class cluster.Class) error {
	switch {
	case class == cluster.ClassQuery || class == cluster.ClassControllerQuery || r.node:
		return nil
	case betweenNodes(class):
		return cluster.ErrNotAuthorized.Errorf("not authorized: none of %.100q is listed as a node", r.identities)
	case !r.admin:
		return cluster.ErrNotAuthorized.Errorf("not authorized: none of %.100q is listed as an admin", r.identities)
	}
	return nil
}

func betweenNodes(class cluster.Class) bool {
	return class == cluster.ClassControl || class == cluster.ClassMember || class == cluster.ClassPeer
}
