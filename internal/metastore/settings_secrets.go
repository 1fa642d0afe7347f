package metastore

import (
	"context"
	"fmt"

	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/schema"
)

// Secrets returns the keys that any node of the cluster has declared as sensitive.
func (s *Session) Secrets(ctx context.Context) (schema.Secrets, error) {
	keys, err := s.children(ctx, layout.SensitiveKeys)
	return schema.Secrets(nil).With(keys...), err
}

// Secrets is [Session.Secrets] as a step of the job.
func (j *Job) Secrets(ctx context.Context) (schema.Secrets, error) {
	return step(ctx, j, func(ctx context.Context, s *Session) (schema.Secrets, error) { return s.Secrets(ctx) })
}

// DeclareSecrets adds keys to the sensitive ones, and returns them all. No node ever takes
// one away, since a value outlives the release of the service that declared its key.
func (s *Session) DeclareSecrets(ctx context.Context, keys schema.Secrets) (schema.Secrets, error) {
	stored, err := s.Secrets(ctx)
	for _, key := range keys {
		if err == nil && !stored.Covers(key) {
			err = s.conn.EnsurePath(ctx, layout.SensitiveKeyPath(key))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("declare the sensitive settings: %w", err)
	}
	return stored.With(keys...), nil
}
