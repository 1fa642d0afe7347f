// Package statuspage serves a cluster's state over HTTP: a page for people, and the same facts
// as JSON for programs in any language. It changes nothing.
//
//	/                                 the page
//	/v1/cluster                       health, brokers, moves, the balancer and recent decisions
//	/v1/topics                        a summary of each topic
//	/v1/topics/{topic}                its settings, and each partition's leader, epoch and service address
//	/v1/brokers/{id}                  a broker and its partitions
//	/v1/routes/{topic}/{partition}    where a partition's traffic goes, with a way to wait for a change
//
// The page's files are part of the program, and it loads nothing from other hosts. The handler has
// no login of its own, so serve it on loopback or behind yours. docs/status-page.md has the details.
package statuspage

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/client"
)

//go:embed assets
var assets embed.FS

// contentPolicy lets the page load only its own files, and forbids turning text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'"

// Config adjusts a [Handler]. The zero value works.
type Config struct {
	// Interval is the least time between two reads of the cluster: one second by default. After a
	// slow read the pause is three times as long as the read, so a large cluster is read less often.
	Interval time.Duration
	// Logger is silent by default.
	Logger hclog.Logger
}

// Handler serves the page and its JSON. All requests share one copy of the cluster's state, which
// is read only while someone asks for it, so many viewers cost the store what one does.
type Handler struct {
	mux    *http.ServeMux
	closed context.Context
	close  context.CancelFunc
	done   chan struct{}
}

// New returns a handler that shows the cluster of c. The caller closes it, and then the client.
func New(c *client.Client, cfg Config) (*Handler, error) {
	switch {
	case c == nil:
		return nil, errors.New("statuspage: the client is nil")
	case cfg.Interval < 0:
		return nil, errors.New("statuspage: Config.Interval cannot be negative")
	case cfg.Logger == nil:
		cfg.Logger = hclog.NewNullLogger()
	}
	h := &Handler{mux: http.NewServeMux(), done: make(chan struct{})}
	h.closed, h.close = context.WithCancel(context.Background())
	shared := newReader((&source{client: c}).read, cmp.Or(cfg.Interval, time.Second), cfg.Logger)
	go func() {
		defer close(h.done)
		shared.run(h.closed)
	}()
	api := &api{reader: shared, client: c, waiting: make(chan struct{}, maxWaiting)}
	api.register(h.mux)
	h.mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	h.mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	return h, nil
}

// ServeHTTP serves the page and the JSON. Every link is relative, so [http.StripPrefix] puts them
// under a longer path. A request may wait for up to a minute, which the server's timeouts must allow.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.closed, cancel)()
	h.mux.ServeHTTP(w, r.WithContext(ctx))
}

// Close stops reading the cluster, and ends the requests that wait. It always returns nil.
func (h *Handler) Close() error {
	h.close()
	<-h.done
	return nil
}
