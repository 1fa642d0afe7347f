package cli

import (
	"crypto/tls"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/regent/regent/internal/tlsfiles"
)

// tlsFlags is one side's TLS set-up: towards nodes, or towards the store.
type tlsFlags struct {
	prefix        string
	on            bool
	cert, key, ca string
}

func (t *tlsFlags) addFlags(f *pflag.FlagSet, prefix, peer string) {
	t.prefix = prefix
	f.BoolVar(&t.on, prefix, false, "use TLS with "+peer+"; implied by --"+prefix+"-ca, -cert or -key")
	f.StringVar(&t.ca, prefix+"-ca", "", "PEM `FILE` of the authorities to trust for "+peer)
	f.StringVar(&t.cert, prefix+"-cert", "", "PEM `FILE` of the certificate to show "+peer)
	f.StringVar(&t.key, prefix+"-key", "", "PEM `FILE` of the key for --"+prefix+"-cert")
}

func (t *tlsFlags) enabled() bool { return t.on || t.cert != "" || t.key != "" || t.ca != "" }

func (t *tlsFlags) check(serving bool) error {
	if serving && t.enabled() && (t.cert == "" || t.key == "" || t.ca == "") {
		return usagef("serving with TLS takes all of --tls-cert, --tls-key and --tls-ca")
	}
	if (t.cert == "") != (t.key == "") {
		return usagef("give both --%[1]s-cert and --%[1]s-key", t.prefix)
	}
	return nil
}

// load returns nil for plaintext. Only a store's servers need listing.
func (t *tlsFlags) load(log hclog.Logger, servers ...string) (*tls.Config, error) {
	if err := t.check(false); err != nil || !t.enabled() {
		return nil, err
	}
	return tlsfiles.Load(tlsfiles.Config{Cert: t.cert, Key: t.key, CA: t.ca, Servers: servers, Logger: log})
}

// checkListen refuses to serve in plaintext beyond loopback, unless that is allowed.
func (a *app) checkListen(address string, allowPlaintext bool) error {
	beyond, err := beyondLoopback("--listen", address)
	if err != nil {
		return err
	}
	if err := a.nodeTLS.check(true); err != nil {
		return err
	}
	if beyond && !a.nodeTLS.enabled() && !allowPlaintext {
		return usagef("listening on %s reaches beyond loopback: give --tls-cert, --tls-key and --tls-ca, or --allow-plaintext", address)
	}
	return nil
}
