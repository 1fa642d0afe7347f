package testserver

import (
	"fmt"
	"regexp"
)

// psqlCommand matches the lines of a dump that are for psql, and are no SQL.
var psqlCommand = regexp.MustCompile(`(?m)^\\.*\n`)

// Dump returns the stores' database on a single PostgreSQL, as statements that [Server.SQL] can run.
func (s *Server) Dump() (string, error) {
	m := s.members[0]
	f, err := openPostgresFolder(m)
	if err != nil {
		return "", err
	}
	dump, err := f.program("pg_dump", "--inserts", "--host", m.dir, "--port", portOf(m.client), "--username", "postgres", "regent").Output()
	if err != nil {
		return "", fmt.Errorf("pg_dump: %w", err)
	}
	return psqlCommand.ReplaceAllString(string(dump), ""), nil
}
