package testserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"github.com/regent/regent/internal/faultproxy"
)

// The role "regent" is no superuser, owns the database "regent" and needs no password. Roles that
// tests make need one. The superuser can connect only through the socket in the member's folder.
const (
	postgresBootstrap = "CREATE ROLE regent LOGIN\nCREATE ROLE standby LOGIN REPLICATION\nCREATE DATABASE regent OWNER regent\n"
	postgresAccess    = "local all postgres trust\nlocal replication postgres trust\n" +
		"host replication standby 127.0.0.1/32 trust\n%[1]s all regent 127.0.0.1/32 trust %[2]s\n%[1]s all all 127.0.0.1/32 scram-sha-256 %[2]s\n"
)

// PostgresURL returns the URL of a root on a test server at the given addresses.
func PostgresURL(addrs []string, root string) string {
	url := "postgres://regent@" + strings.Join(addrs, ",") + "/regent?sslmode=disable"
	if root != "" {
		url += "&root=" + root
	}
	return url
}

// postgresFlavour runs a primary and, with two members, a standby. The standby is synchronous
// unless the setting synchronous_standby_names is empty.
type postgresFlavour struct {
	managing sync.Mutex // held by manage

	mu      sync.Mutex
	primary int
	// dropped says that the primary has gone on without the standby, whose data are then of no use.
	dropped bool
}

// postgresPrograms looks where scripts/install-postgres.sh does, in the same order.
func postgresPrograms() (string, error) {
	if dir := os.Getenv("REGENT_POSTGRES_BIN"); dir != "" {
		if _, err := os.Stat(filepath.Join(dir, "initdb")); err != nil {
			return "", fmt.Errorf("REGENT_POSTGRES_BIN: no initdb in %s", dir)
		}
		return filepath.Abs(dir)
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb")
	if len(debian) > 0 {
		return filepath.Dir(slices.Max(debian)), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL is not installed: run scripts/install-postgres.sh")
	}
	return filepath.Dir(initdb), nil
}

// Unprivileged returns the user as whom to run a server that refuses to run as root, or nil if
// this process is not root's.
func Unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseInt(nobody.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(nobody.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// postgresFolder is a member's folder, with the means to work in it as the server's user.
type postgresFolder struct {
	dir, programs string
	user          *syscall.Credential
}

func openPostgresFolder(m *member) (f postgresFolder, err error) {
	f.dir = m.dir
	if f.programs, err = postgresPrograms(); err != nil {
		return f, err
	}
	if f.user, err = Unprivileged(); err != nil || f.user == nil {
		return f, err
	}
	// A test may have put back a copy of the data, which is then root's.
	return f, errors.Join(os.Chmod(filepath.Dir(f.dir), 0o711), runToEnd(exec.Command("chown", "-R", fmt.Sprintf("%d:%d", f.user.Uid, f.user.Gid), f.dir)))
}

func (f postgresFolder) path(name string) string { return filepath.Join(f.dir, name) }

func (f postgresFolder) write(name string, content []byte) error {
	if err := os.WriteFile(f.path(name), content, 0o600); err != nil || f.user == nil {
		return err
	}
	return os.Chown(f.path(name), int(f.user.Uid), int(f.user.Gid))
}

// program has no PG variables in its environment, which would send it to the developer's own server.
func (f postgresFolder) program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(f.programs, name), args...)
	cmd.Dir, cmd.SysProcAttr = f.dir, &syscall.SysProcAttr{Credential: f.user}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.dir, "LC_ALL=C"}
	return cmd
}

func runToEnd(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, out)
	}
	return nil
}

func (p *postgresFlavour) command(s *Server, m *member) (*exec.Cmd, error) {
	if len(s.members) > 2 {
		return nil, errors.New("PostgreSQL runs alone or with one standby")
	}
	f, err := openPostgresFolder(m)
	if err != nil {
		return nil, err
	}
	primary, _ := p.roles()
	_, missing := os.Stat(f.path("data"))
	switch {
	case missing == nil:
		err = os.Chmod(f.path("data"), 0o700)
	case m.index == primary:
		err = initPostgres(f)
	default:
		err = copyPrimary(f, s.members[primary])
	}
	if err == nil {
		err = writePostgresConfig(f, s, m)
	}
	cmd := f.program("postgres", "-D", f.path("data"), "-c", "config_file="+f.path("postgresql.conf"))
	cmd.Env = append(cmd.Env, s.opts.PostgresEnv...)
	return cmd, err
}

// postgresTemplate returns the data folder of a new server. Copying it is far cheaper than initdb.
var postgresTemplate = sync.OnceValues(func() (string, error) {
	dir, err := lastingDir("regent-postgres-template-")
	if err != nil {
		return "", err
	}
	m := &member{dir: filepath.Join(dir, "0")}
	if err := os.Mkdir(m.dir, 0o700); err != nil {
		return "", err
	}
	f, err := openPostgresFolder(m)
	if err != nil {
		return "", err
	}
	if err := runToEnd(f.program("initdb", "--no-sync", "--username=postgres", "--auth=reject", "--encoding=UTF8", "--locale=C", "data")); err != nil {
		return "", err
	}
	bootstrap := f.program("postgres", "--single", "-F", "-c", "exit_on_error=on", "-D", "data", "postgres")
	bootstrap.Stdin = strings.NewReader(postgresBootstrap)
	return f.path("data"), runToEnd(bootstrap)
})

func initPostgres(f postgresFolder) error {
	template, err := postgresTemplate()
	if err != nil {
		return err
	}
	return runToEnd(exec.Command("cp", "-Rp", template, f.path("data")))
}

func copyPrimary(f postgresFolder, primary *member) error {
	err := poll(func(context.Context) error { // the primary may still be starting
		if err := os.RemoveAll(f.path("data")); err != nil {
			return err
		}
		return runToEnd(f.program("pg_basebackup", "--no-sync", "--no-manifest", "--checkpoint=fast", "--username=postgres",
			"--host="+primary.dir, "--port="+portOf(primary.client), "--pgdata=data"))
	})
	if err != nil {
		return err
	}
	return f.write("data/standby.signal", nil)
}

func writePostgresConfig(f postgresFolder, s *Server, m *member) error {
	settings := map[string]string{
		"listen_addresses": "127.0.0.1", "port": portOf(m.client), "unix_socket_directories": m.dir,
		"hba_file": f.path("pg_hba.conf"), "max_connections": "400",
		"dynamic_shared_memory_type":  "mmap", // so that a kill leaves nothing outside the folder
		"wal_retrieve_retry_interval": "100ms", "wal_keep_size": "1GB",
		"log_checkpoints": "off", "log_min_error_statement": "panic",
	}
	if len(s.members) > 1 {
		other := s.members[1-m.index]
		addr := other.client
		if m.proxies != nil {
			addr = m.proxies[other.index][0]
		}
		settings["primary_conninfo"] = "user=standby host=127.0.0.1 port=" + portOf(addr)
	}
	connection, options := "host", ""
	if t := s.opts.TLS; t != nil {
		connection, settings["ssl"] = "hostssl", "on"
		if t.ClientCAFile != "" {
			options = "clientcert=verify-ca"
		}
		for setting, file := range map[string]string{"ssl_cert_file": t.CertFile, "ssl_key_file": t.KeyFile, "ssl_ca_file": cmp.Or(t.ClientCAFile, t.CertFile)} {
			content, err := os.ReadFile(file)
			if err = errors.Join(err, f.write(setting, content)); err != nil {
				return err
			}
			settings[setting] = f.path(setting)
		}
	}
	maps.Copy(settings, s.opts.Settings)
	var config []byte
	for name, value := range settings {
		config = fmt.Appendf(config, "%s = '%s'\n", name, value)
	}
	return errors.Join(f.write("postgresql.conf", config), f.write("pg_hba.conf", fmt.Appendf(nil, postgresAccess, connection, options)))
}

func (*postgresFlavour) peerRoutes(_, to peer) ([]faultproxy.Route, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	return []faultproxy.Route{{Listener: l, Dial: dialer("tcp", to.Client)}}, err
}

func (*postgresFlavour) probe(ctx context.Context, _ *Server, m *member) (st status, err error) {
	if err = superuser(ctx, m, "SELECT NOT pg_is_in_recovery(), split_part(current_setting('server_version'), ' ', 1)", &st.leader, &st.version); err == nil {
		releaseSharedMemory(m)
	}
	return st, err
}

// releaseSharedMemory has the kernel free the server's System V segment with its last process,
// which a kill would otherwise leave behind. The segment's id is in the server's lock file.
func releaseSharedMemory(m *member) {
	lock, _ := os.ReadFile(filepath.Join(m.dir, "data", "postmaster.pid"))
	var key, id int
	if lines := strings.Split(string(lock), "\n"); len(lines) > 6 {
		if _, err := fmt.Sscan(lines[6], &key, &id); err == nil {
			_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
		}
	}
}

// superuser runs SQL in a member's database "regent". Given out, it scans the one row of the result.
func superuser(ctx context.Context, m *member, sql string, out ...any) error {
	conn, err := pgx.Connect(ctx, fmt.Sprintf("host='%s' port=%s user=postgres dbname=regent target_session_attrs=any", m.dir, portOf(m.client)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if len(out) > 0 {
		return conn.QueryRow(ctx, sql).Scan(out...)
	}
	_, err = conn.Exec(ctx, sql)
	return err
}

// SQL runs statements as the superuser of PostgreSQL's primary, in the stores' database. Given
// out, it scans the one row of the result.
func (s *Server) SQL(ctx context.Context, sql string, out ...any) error {
	p, ok := s.flavour.(*postgresFlavour)
	if !ok {
		return fmt.Errorf("%s takes no SQL", s.kind)
	}
	primary, _ := p.roles()
	return superuser(ctx, s.members[primary], sql, out...)
}
