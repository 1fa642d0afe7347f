package cli

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
	"golang.org/x/net/netutil"
)

// monitorServer takes few connections, so that probes cannot use up the node's file descriptors.
var monitorServer = httpServer{flag: "--http", maxConnections: 256, writeTimeout: 30 * time.Second}

// httpFlags says where a broker serves its metrics and probes.
type httpFlags struct {
	address string
	public  bool
}

func (h *httpFlags) addFlags(f *pflag.FlagSet) {
	f.StringVar(&h.address, "http", "", "`HOST:PORT` for /metrics and the probes /alive, /registered, /in-sync and /safe-to-stop")
	f.BoolVar(&h.public, "allow-public-http", false, "let --http listen beyond loopback, where anyone who can connect can read it")
}

func (h *httpFlags) check() error {
	if h.address == "" {
		return nil
	}
	return monitorServer.checkAddress(h.address, h.public)
}

func (h *httpFlags) serve(handler http.Handler, log hclog.Logger) (address string, stop func(), err error) {
	return monitorServer.serve(h.address, handler, log)
}

// httpServer describes a read-only server without TLS, whose address is given in a flag.
type httpServer struct {
	flag           string
	maxConnections int
	writeTimeout   time.Duration
}

func (s httpServer) checkAddress(address string, public bool) error {
	beyond, err := beyondLoopback(s.flag, address)
	if beyond && !public {
		return usagef("%s %s reaches beyond loopback, and has no TLS: give --allow-public-http", s.flag, address)
	}
	return err
}

// beyondLoopback reports whether other hosts can reach the address in a flag.
func beyondLoopback(flag, address string) (bool, error) {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return false, usagef("%s must be HOST:PORT, such as 127.0.0.1:9092, not %.80q", flag, address)
	}
	return host != "localhost" && !net.ParseIP(host).IsLoopback(), nil
}

// serve returns the address that it has bound.
func (s httpServer) serve(address string, handler http.Handler, log hclog.Logger) (bound string, stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.flag, err)
	}
	server := &http.Server{
		Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: s.writeTimeout, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10, ErrorLog: log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(netutil.LimitListener(listener, s.maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("HTTP is no longer served", "address", address, "error", err)
		}
	}()
	return listener.Addr().String(), func() {
		_ = server.Close() // the process is about to end
		<-done
	}, nil
}
