package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func (p *postgresFlavour) roles() (primary int, dropped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.primary, p.dropped
}

func (p *postgresFlavour) setRoles(primary int, dropped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.primary, p.dropped = primary, dropped
}

// manage does what a failover manager would, since PostgreSQL elects nobody. If the primary is
// out, it promotes the standby, and leaves the old primary as it is. If the standby is out, the
// primary stops waiting for it. A member that is back is rebuilt from the primary.
func (p *postgresFlavour) manage(s *Server) error {
	if len(s.members) == 1 {
		return nil
	}
	p.managing.Lock()
	defer p.managing.Unlock()
	index, dropped := p.roles()
	primary, standby := s.members[index], s.members[1-index]
	running := s.running()
	switch {
	case running[primary] == nil && (running[standby] == nil || dropped):
		return errors.New("PostgreSQL has no primary, and no standby to promote")
	case running[primary] == nil:
		p.setRoles(standby.index, true)
		return promote(running[standby], standby)
	case running[standby] == nil:
		p.setRoles(primary.index, true)
		return waitForStandbys(running[primary], primary, "")
	case dropped:
		s.Crash(standby.index)
		if err := errors.Join(os.RemoveAll(filepath.Join(standby.dir, "data")), s.start(standby.index)); err != nil {
			return err
		}
		p.setRoles(primary.index, false)
	}
	names, given := s.opts.Settings["synchronous_standby_names"]
	if !given {
		names = "*"
	}
	if err := awaitSQL(running[primary], primary, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')"); err != nil {
		return err
	}
	return waitForStandbys(running[primary], primary, names)
}

func promote(proc *process, m *member) error {
	if err := awaitSQL(proc, m, "SELECT CASE WHEN pg_is_in_recovery() THEN pg_promote() ELSE true END"); err != nil {
		return err
	}
	return waitForStandbys(proc, m, "")
}

// waitForStandbys sets the standbys that commits wait for, and returns once one has.
func waitForStandbys(proc *process, m *member, names string) error {
	for _, sql := range []string{fmt.Sprintf("ALTER SYSTEM SET synchronous_standby_names = '%s'", names), "SELECT pg_reload_conf()"} {
		if err := poll(func(ctx context.Context) error { return explained(proc, superuser(ctx, m, sql)) }); err != nil {
			return err
		}
	}
	return awaitSQL(proc, m, fmt.Sprintf(`SELECT current_setting('synchronous_standby_names') = '%[1]s'
		AND ('%[1]s' = '' OR EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync'))
		AND pg_logical_emit_message(true, 'test', '') IS NOT NULL`, names))
}

// awaitSQL repeats a query until it gives true.
func awaitSQL(proc *process, m *member, sql string) error {
	return poll(func(ctx context.Context) error {
		var holds bool
		err := superuser(ctx, m, sql, &holds)
		if err == nil && !holds {
			err = fmt.Errorf("it is still false: %s", sql)
		}
		return explained(proc, err)
	})
}

func explained(proc *process, err error) error {
	if err == nil {
		return nil
	}
	return proc.explain(err)
}
