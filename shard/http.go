package shard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
)

const (
	requestTimeout = time.Minute
	// closeTimeout lets the last redirects and answers leave.
	closeTimeout = time.Second
)

// Serve has h answer the HTTP requests for this shard's keys. It returns nil once ctx has ended and the
// last of them is answered, so what follows it can flush. Requests that last for
// half the release timeout after that are cut off. It needs [Config.HTTP].
//
// Any process takes a request for any key. If another owns the shard, it redirects there with 307.
// Between two owners it answers 503. Neither has reached a handler, so both are safe to repeat.
func (s *Shard) Serve(ctx context.Context, h http.HandlerFunc) error {
	w := s.service.web
	if w == nil {
		return errors.New("Config.HTTP is not set")
	}
	cut, cutOff := context.WithCancel(context.Background())
	defer cutOff()
	d := &door{shard: s, handler: h, cut: cut}
	w.mu.Lock()
	w.doors[s.ID] = d
	w.mu.Unlock()

	<-ctx.Done()
	w.mu.Lock()
	delete(w.doors, s.ID)
	w.mu.Unlock()
	defer time.AfterFunc(s.releaseTimeout/2, cutOff).Stop()
	d.requests.Wait()
	return nil
}

// web routes requests by their keys.
type web struct {
	service  *Service
	listener net.Listener
	server   http.Server
	serving  sync.WaitGroup

	mu    sync.Mutex
	doors map[cluster.PartitionID]*door
}

// door is the way to one shard that is being served.
type door struct {
	shard    *Shard
	handler  http.Handler
	requests sync.WaitGroup
	// cut ends when the requests that are still under way must.
	cut context.Context
}

func (d *door) serve(out http.ResponseWriter, r *http.Request) {
	defer d.requests.Done()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	expired := make(chan struct{})
	stop := context.AfterFunc(d.cut, func() {
		// A handler that waits for its client notices no context. The connection may be closed already.
		conn := http.NewResponseController(out)
		_, _ = conn.SetReadDeadline(time.Now()), conn.SetWriteDeadline(time.Now())
		cancel()
		close(expired)
	})
	defer func() {
		if !stop() {
			<-expired // The writer must not be used once this returns.
		}
	}()
	d.handler.ServeHTTP(out, r.WithContext(ctx))
}

// listen binds the service's address, and has the node advertise it.
func listen(s *Service, node *regent.Config) (*web, error) {
	listener, err := net.Listen("tcp", s.cfg.HTTP)
	if err != nil {
		return nil, err
	}
	if bound := listener.Addr().(*net.TCPAddr); node.ServiceAddress == "" {
		if node.ServiceAddress = bound.String(); bound.IP.IsUnspecified() {
			return nil, errors.Join(fmt.Errorf("clients cannot dial %s: set Node.ServiceAddress to an address that names this host", s.cfg.HTTP), listener.Close())
		}
	}
	w := &web{service: s, listener: listener, doors: map[cluster.PartitionID]*door{}}
	w.server = http.Server{Handler: w, ReadTimeout: requestTimeout}
	return w, nil
}

func (w *web) serve() {
	if w != nil {
		w.serving.Go(func() { _ = w.server.Serve(w.listener) }) // It ends only by close.
	}
}

func (w *web) close() {
	if w == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// Each of these fails only if an earlier one has done its work, or the next one will.
	_, _, _ = w.server.Shutdown(ctx), w.server.Close(), w.listener.Close()
	w.serving.Wait()
}

func (w *web) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	s, key := w.service, strings.TrimPrefix(r.URL.Path, "/")
	if s.cfg.Key != nil {
		key = s.cfg.Key(r)
	}
	if d := w.enter(cluster.PartitionForKey(key, s.cfg.Count)); d != nil {
		d.serve(out, r)
	} else if owner, err := s.Owner(key); err == nil && owner.ID != s.ID() && owner.ServiceAddress != "" {
		out.Header().Set("Location", "http://"+owner.ServiceAddress+r.URL.RequestURI())
		out.WriteHeader(http.StatusTemporaryRedirect)
	} else {
		out.Header().Set("Retry-After", "1")
		http.Error(out, "the key's shard is between two owners; try again", http.StatusServiceUnavailable)
	}
}

// enter counts a request as under way, or returns nil if the shard is not being served.
func (w *web) enter(id cluster.PartitionID) *door {
	w.mu.Lock()
	defer w.mu.Unlock()
	d := w.doors[id]
	if d == nil || !d.shard.Held() {
		return nil
	}
	d.requests.Add(1)
	return d
}
