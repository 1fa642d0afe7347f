// Package kafkawire is the default [cluster.Transport]: Kafka's protocol over
// TCP, as Kafka 3.9 speaks it in ZooKeeper mode. It only encodes; every decision
// is the [cluster.Server]'s.
//
// What Kafka's messages have no place for travels in tagged fields, which Kafka
// and its clients skip. They are listed in tags.go.
package kafkawire

import (
	"cmp"
	"crypto/tls"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/schema"
)

// Config sets up a transport. The zero value is plain TCP, on which every peer
// may send everything.
type Config struct {
	// TLS, if set, is used to listen and to dial. Whatever its ClientAuth says, a
	// listener admits only peers whose certificate is signed by one of ClientCAs,
	// or else of RootCAs; the system's authorities never count. With no
	// identities listed below, every such peer may send everything.
	TLS *tls.Config
	// NodeIdentities may send every request, and AdminIdentities may change
	// topics and settings. Once any is listed, other peers may only ask questions.
	// An identity is a certificate's common name, or one of its DNS or URI names,
	// matched exactly.
	NodeIdentities, AdminIdentities []string
	Limits
	// Secrets are the service's sensitive keys. The answer to a new topic lists its settings.
	Secrets schema.Secrets
	// Logger is silent if nil.
	Logger hclog.Logger
}

// Limits has the fields of the root package's, which documents them.
type Limits struct {
	MaxConnections, MaxRequestBytes, MaxNodeBytes int
	MaxRequestPartitions, MaxRequestNames         int
	IdleTimeout, TransferTimeout                  time.Duration
}

const (
	handshakeTimeout = 15 * time.Second
	maxSpare         = 1024
	probation        = 5 * time.Second
	// defaultTimeout is given to a request whose own timeout is 0 or less.
	defaultTimeout = 30 * time.Second
	// maxTimeout caps a request's own timeout, and is asked for by a caller that
	// has no deadline.
	maxTimeout = time.Hour
)

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxConnections:       cmp.Or(l.MaxConnections, 4096),
		MaxRequestBytes:      cmp.Or(l.MaxRequestBytes, 32<<20),
		MaxNodeBytes:         cmp.Or(l.MaxNodeBytes, 256<<20),
		MaxRequestPartitions: cmp.Or(l.MaxRequestPartitions, 2*cluster.MaxRequestPartitions),
		MaxRequestNames:      cmp.Or(l.MaxRequestNames, 200_000),
		IdleTimeout:          cmp.Or(l.IdleTimeout, 10*time.Minute),
		TransferTimeout:      cmp.Or(l.TransferTimeout, 2*time.Minute),
	}
}

func (l Limits) validate() error {
	if min(l.MaxConnections, l.MaxRequestBytes, l.MaxNodeBytes, l.MaxRequestPartitions, l.MaxRequestNames) < 0 ||
		min(l.IdleTimeout, l.TransferTimeout) < 0 {
		return errors.New("the transport's limits cannot be negative")
	}
	return nil
}

type transport struct{ Config }

// New returns a transport. Its Listen reports a config that cannot work.
func New(cfg Config) cluster.FeatureTransport {
	cfg.Limits = cfg.withDefaults()
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	return &transport{cfg}
}

// Carries reports whether the transport delivers all that the feature sends.
func (*transport) Carries(f cluster.Feature) bool {
	return f == cluster.FeatureChunks || f == cluster.FeatureHeartbeats || f == cluster.FeatureBalancer || f == cluster.FeatureSingleOwner || f == cluster.FeatureDeltas
}
