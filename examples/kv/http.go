package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/regent/regent/cluster"
)

// routes is the API: GET, PUT and DELETE of /keys/KEY, and the followers' /fetch.
//
//	307  Another node leads the key's partition.
//	503  Nothing was done. Try again.
//	504  The write may or may not take effect.
func (s *Service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /keys/{key}", s.onLeader(serveRead))
	mux.Handle("PUT /keys/{key}", s.onLeader(s.serveWrite))
	mux.Handle("DELETE /keys/{key}", s.onLeader(s.serveWrite))
	mux.HandleFunc("POST /fetch", s.serveFetch)
	return mux
}

func (s *Service) onLeader(serve func(http.ResponseWriter, *http.Request, *leader, []byte) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key := r.PathValue("key")
		if len(key) > maxKey {
			http.Error(w, fmt.Sprintf("a key has at most %d bytes", maxKey), http.StatusRequestURITooLong)
			return
		}
		tp := PartitionAmong(key, s.opts.Partitions)
		l := s.leaderOf(tp)
		if l == nil {
			s.redirect(w, r, tp)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 2*s.opts.MaxLag)
		defer cancel()
		if err := serve(w, r.WithContext(ctx), l, []byte(key)); err != nil {
			refuse(w, err)
		}
	}
}

func (s *Service) redirect(w http.ResponseWriter, r *http.Request, tp cluster.TopicPartition) {
	member := s.member.Load()
	if member == nil {
		refuse(w, errors.New("this node has had no role yet"))
	} else if to, err := member.Leader(tp); err != nil {
		refuse(w, err)
	} else if to.ID == member.ID() {
		refuse(w, fmt.Errorf("%v is loading", tp))
	} else {
		http.Redirect(w, r, "http://"+to.ServiceAddress+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	}
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if errors.Is(err, ErrUnknownOutcome) {
		status = http.StatusGatewayTimeout
	} else if errors.As(err, new(*http.MaxBytesError)) {
		status = http.StatusRequestEntityTooLarge
	}
	http.Error(w, err.Error(), status)
}

func serveRead(w http.ResponseWriter, r *http.Request, l *leader, key []byte) error {
	e, err := l.read(r.Context(), key)
	if err != nil {
		return err
	}
	if e.Deleted {
		http.Error(w, ErrNotFound.Error(), http.StatusNotFound)
		return nil
	}
	w.Header().Set("Content-Type", "application/octet-stream") // no browser is to run a value
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(e.Value) // the caller may have gone
	return nil
}

func (s *Service) serveWrite(w http.ResponseWriter, r *http.Request, l *leader, key []byte) error {
	limit, set := s.member.Load().Settings(cluster.Entity{Type: cluster.TopicEntity, Name: Topic}).Int(SettingMaxValue)
	if !set {
		limit = maxValue
	}
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
	if err != nil {
		return fmt.Errorf("cannot read a value of at most %d bytes: %w", limit, err)
	}
	if err := l.write(r.Context(), entry{Key: key, Value: value, Deleted: r.Method == http.MethodDelete}); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Service) serveFetch(w http.ResponseWriter, r *http.Request) {
	var req fetchRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10)).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if l := s.leaderOf(req.TopicPartition); l == nil {
		refuse(w, cluster.ErrNotLeader)
	} else if resp, err := l.fetch(r.Context(), req); err != nil {
		refuse(w, err)
	} else {
		_ = json.NewEncoder(w).Encode(resp) // the follower asks again
	}
}
