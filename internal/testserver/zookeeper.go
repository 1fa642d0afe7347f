package testserver

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/regent/regent/internal/faultproxy"
)

type zookeeperFlavour struct{}

// zookeeperClasspath looks where scripts/install-zookeeper.sh does, in the same order.
func zookeeperClasspath() (string, error) {
	if dir := os.Getenv("REGENT_ZOOKEEPER_JARS"); dir != "" {
		if !holdsZooKeeper(dir) {
			return "", fmt.Errorf("REGENT_ZOOKEEPER_JARS: no zookeeper*.jar in %s", dir)
		}
		return filepath.Abs(filepath.Join(dir, "*"))
	}
	const debian = "/usr/share/java/zookeeper.jar" // its manifest names all other jars but those for logs and TLS
	if _, err := os.Stat(debian); err == nil {
		classpath := debian
		for _, jar := range []string{"slf4j-simple", "netty-all", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"} {
			classpath += ":/usr/share/java/" + jar + ".jar"
		}
		return classpath, nil
	}
	if cache, err := os.UserCacheDir(); err == nil {
		if dir := filepath.Join(cache, "regent", "zookeeper"); holdsZooKeeper(dir) {
			return filepath.Join(dir, "*"), nil
		}
	}
	return "", errors.New("ZooKeeper is not installed: run scripts/install-zookeeper.sh")
}

func holdsZooKeeper(dir string) bool {
	jars, _ := filepath.Glob(filepath.Join(dir, "zookeeper*.jar"))
	return len(jars) > 0
}

func (zookeeperFlavour) command(s *Server, m *member) (*exec.Cmd, error) {
	classpath, err := zookeeperClasspath()
	if err != nil {
		return nil, err
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return nil, errors.New("ZooKeeper needs Java: install default-jre-headless")
	}
	config, err := writeZooKeeperConfig(s, m)
	if err != nil {
		return nil, err
	}
	args := []string{"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	if s.opts.FullJIT {
		args = []string{"-Xms1g", "-Xmx2g"}
	}
	return exec.Command(java, append(args,
		"-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", config)...), nil
}

func writeZooKeeperConfig(s *Server, m *member) (string, error) {
	data := filepath.Join(m.dir, "data")
	if err := os.MkdirAll(data, 0o700); err != nil {
		return "", err
	}
	settings := map[string]string{
		"dataDir":                data,
		"clientPortAddress":      "127.0.0.1",
		"clientPort":             portOf(plainAddr(s, m)),
		"tickTime":               "100",
		"initLimit":              "300",
		"syncLimit":              "50",
		"minSessionTimeout":      "1000",
		"maxSessionTimeout":      "60000",
		"maxClientCnxns":         "0",
		"preAllocSize":           "4096",
		"admin.enableServer":     "false",
		"4lw.commands.whitelist": "*",
		// By default a server that found no leader waits up to a minute before it asks again.
		"fastleader.maxNotificationInterval": "1000",
	}
	files := map[string][]byte{}
	if len(s.members) > 1 {
		files[filepath.Join(data, "myid")] = fmt.Append(nil, m.index+1)
		for _, peer := range s.members {
			settings[fmt.Sprintf("server.%d", peer.index+1)] = zookeeperPeerAddr(m, peer)
		}
	}
	if t := s.opts.TLS; t != nil {
		key, keyErr := os.ReadFile(t.KeyFile)
		cert, certErr := os.ReadFile(t.CertFile)
		if err := errors.Join(keyErr, certErr); err != nil {
			return "", err
		}
		keyStore := filepath.Join(m.dir, "keystore.pem")
		files[keyStore] = append(key, cert...)
		settings["secureClientPortAddress"] = "127.0.0.1"
		settings["secureClientPort"] = portOf(m.client)
		settings["serverCnxnFactory"] = "org.apache.zookeeper.server.NettyServerCnxnFactory"
		settings["ssl.keyStore.location"] = keyStore
		settings["ssl.clientAuth"] = "none"
		if t.ClientCAFile != "" {
			settings["ssl.clientAuth"] = "need"
			settings["ssl.trustStore.location"] = t.ClientCAFile
		}
	}
	maps.Copy(settings, s.opts.Settings)
	config := filepath.Join(m.dir, "zoo.cfg")
	for key, value := range settings {
		files[config] = fmt.Appendf(files[config], "%s=%s\n", key, value)
	}
	for name, content := range files {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			return "", err
		}
	}
	return config, nil
}

// zookeeperPeerAddr is the entry for the member to in the configuration of the member from.
func zookeeperPeerAddr(from, to *member) string {
	addrs := []string{to.peer, to.election}
	if from.proxies != nil && from != to {
		addrs = from.proxies[to.index]
	}
	return addrs[0] + ":" + portOf(addrs[1])
}

func (zookeeperFlavour) peerRoutes(_, to peer) ([]faultproxy.Route, error) {
	quorum, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	election, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, quorum.Close())
	}
	return []faultproxy.Route{
		{Listener: quorum, Dial: func(ctx context.Context) (net.Conn, error) { return dialLeader(ctx, to.Peer) }},
		{Listener: electionListener{election}, Dial: dialer("tcp", to.Election)},
	}, nil
}

// dialLeader waits a little for a new leader to open its port. A follower does that itself when it
// is refused, but the proxy has already accepted it. If it were hung up on, it would start another
// election and leave the leader waiting for all of initLimit.
func dialLeader(ctx context.Context, addr string) (net.Conn, error) {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := dialer("tcp", addr)(ctx)
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return conn, err
		}
	}
}

// electionListener shortens the greeting on each election connection to its old form, which is the
// sender's id alone. The new form adds the sender's real address, and the receiver would call back
// there, around the proxy.
type electionListener struct{ net.Listener }

func (l electionListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &electionConn{Conn: conn}, nil
}

type electionConn struct {
	net.Conn
	in io.Reader // nil until the greeting has been read
}

func (c *electionConn) Read(p []byte) (int, error) {
	if c.in == nil {
		var greeting struct {
			Protocol     int64
			ID           [8]byte
			AddressBytes int32
		}
		if err := binary.Read(c.Conn, binary.BigEndian, &greeting); err != nil {
			return 0, err
		}
		if _, err := io.CopyN(io.Discard, c.Conn, int64(greeting.AddressBytes)); err != nil {
			return 0, err
		}
		c.in = io.MultiReader(bytes.NewReader(greeting.ID[:]), c.Conn)
	}
	return c.in.Read(p)
}

// plainAddr is where the member answers without TLS.
func plainAddr(s *Server, m *member) string {
	if s.opts.TLS != nil {
		return m.plain
	}
	return m.client
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

var zookeeperStatus = regexp.MustCompile(`(?s)version: ([0-9.]+).*Mode: (\w+)`)

func (zookeeperFlavour) probe(ctx context.Context, s *Server, m *member) (status, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", plainAddr(s, m))
	if err != nil {
		return status{}, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return status{}, err
	}
	reply, err := io.ReadAll(conn)
	found := zookeeperStatus.FindStringSubmatch(string(reply))
	if found == nil {
		return status{}, errors.Join(fmt.Errorf("not serving: %q", reply), err)
	}
	return status{version: found[1], leader: found[2] != "follower"}, nil
}
