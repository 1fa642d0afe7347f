// Package tlsfiles builds a TLS config from PEM files, and follows them when they
// are rotated.
//
// The files are read again at each handshake; connections that are open stay as
// they are. While a file is missing or damaged, or the key does not fit the
// certificate, as happens halfway through a rotation, the last sound contents are
// used and a warning is logged. To change authority, first put both the old and
// the new one in every CA file, then replace the certificates, then drop the old.
package tlsfiles

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/internal/text"
)

// Config names the files.
type Config struct {
	// Cert holds the certificate and any intermediates, and Key its private key.
	// A client that need not prove who it is leaves both empty.
	Cert, Key string
	// CA holds the authorities that peers are verified with. If it is empty, a
	// client trusts the system's, and a server admits nobody.
	CA string
	// Servers lists the host:port addresses that the config will dial. It is needed
	// where another library dials an IP address, as the stores' clients do:
	// crypto/tls does not tell the verifier which IP address that was, so the
	// certificate must then be valid for one of those listed here.
	Servers []string
	// Logger is silent if nil.
	Logger hclog.Logger
}

// Load reads the files and returns a config for both dialling and listening. As a
// server it demands a client certificate.
func Load(cfg Config) (*tls.Config, error) {
	if (cfg.Cert == "") != (cfg.Key == "") {
		return nil, errors.New("a TLS certificate file and its key file must be given together")
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	identity, err := follow(cfg.Logger, parseIdentity, cfg.Cert, cfg.Key)
	if err != nil {
		return nil, fmt.Errorf("TLS certificate %s with key %s: %w", cfg.Cert, cfg.Key, err)
	}
	authorities, err := follow(cfg.Logger, parseAuthorities, cfg.CA)
	if err != nil {
		return nil, fmt.Errorf("TLS authorities %s: %w", cfg.CA, err)
	}
	out := &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if cert := identity(); cert != nil {
				return cert, nil
			}
			return &tls.Certificate{}, nil
		},
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			cert, pool := identity(), authorities()
			if cert == nil || pool == nil {
				return nil, errors.New("listening with TLS takes a certificate, a key and a CA file")
			}
			return &tls.Config{
				MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*cert},
				ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pool, SessionTicketsDisabled: true,
			}, nil
		},
	}
	if cfg.CA != "" {
		// RootCAs cannot change, so the built-in verification is replaced.
		ips := ipsOf(cfg.Servers)
		out.InsecureSkipVerify = true
		out.VerifyConnection = func(state tls.ConnectionState) error { return verifyServer(state, authorities(), ips) }
	}
	return out, nil
}

func ipsOf(addresses []string) (ips []string) {
	for _, address := range addresses {
		if host, _, err := net.SplitHostPort(address); err == nil {
			address = host
		}
		if net.ParseIP(address) != nil {
			ips = append(ips, address)
		}
	}
	return ips
}

func verifyServer(state tls.ConnectionState, roots *x509.CertPool, ips []string) error {
	names := ips
	if state.ServerName != "" {
		names = []string{state.ServerName}
	}
	if len(state.PeerCertificates) == 0 {
		return errors.New("the server sent no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(cert)
	}
	err := errors.New("the server's certificate cannot be verified: it was dialled by an IP address that is not listed")
	for _, options.DNSName = range names {
		if _, err = state.PeerCertificates[0].Verify(options); err == nil {
			break
		}
	}
	return err
}

func parseIdentity(files [][]byte) (*tls.Certificate, error) {
	cert, err := tls.X509KeyPair(files[0], files[1])
	return &cert, err
}

// parseAuthorities refuses a file that is cut short, where crypto/x509 would
// silently trust fewer authorities.
func parseAuthorities(files [][]byte) (*x509.CertPool, error) {
	pool, found := x509.NewCertPool(), 0
	for block, rest := pem.Decode(files[0]); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", found+1, err)
		}
		pool.AddCert(cert)
		found++
	}
	switch {
	case found < bytes.Count(files[0], []byte("-----BEGIN CERTIFICATE-----")):
		return nil, errors.New("a certificate in the file is damaged or cut short")
	case found == 0:
		return nil, errors.New("the file holds no PEM certificate")
	}
	return pool, nil
}

// reading is the last sound value of some files.
type reading[T any] struct {
	contents [][]byte
	value    *T
	// problem is what was last logged about them.
	problem string
}

// follow returns a function that gives the value of the files as they are now, or
// else as they last were when sound. With an empty path, it always gives nil.
func follow[T any](log hclog.Logger, parse func([][]byte) (*T, error), paths ...string) (func() *T, error) {
	if paths[0] == "" {
		return func() *T { return nil }, nil
	}
	read := func(last reading[T]) (reading[T], error) {
		contents, err := readAll(paths)
		if err != nil {
			return last, err
		}
		value := last.value
		if !slices.EqualFunc(contents, last.contents, bytes.Equal) {
			if value, err = parse(contents); err != nil {
				return last, err
			}
		}
		return reading[T]{contents: contents, value: value}, nil
	}
	initial, err := read(reading[T]{})
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[reading[T]]
	current.Store(&initial)
	return func() *T {
		last := current.Load()
		next, err := read(*last)
		switch {
		case err != nil && err.Error() != last.problem:
			next.problem = err.Error()
			log.Warn("cannot use the TLS files; keeping what they last held", "files", paths, "error", err)
		case next.value != last.value:
			log.Info("reloaded the TLS files", "files", paths)
		}
		current.CompareAndSwap(last, &next)
		return next.value
	}, nil
}

// readAll also undoes the byte order marks and UTF-16 that Windows tools write.
func readAll(paths []string) (contents [][]byte, err error) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		contents = append(contents, text.Decode(data))
	}
	return contents, nil
}
