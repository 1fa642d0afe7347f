package testserver

import (
	"context"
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
)

type zookeeperFlavour struct{}

// zookeeperClasspath looks where scripts/install-zookeeper.sh does, in the same order.
func zookeeperClasspath() (string, error) {
	if dir := os.Getenv("REGENT_ZOOKEEPER_JARS"); dir != "" {
		if !holdsZooKeeper(dir) {
			return "", fmt.Errorf("REGENT_ZOOKEEPER_JARS: no zookeeper*.jar in %s", dir)
		}
		return filepath.Join(dir, "*"), nil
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
			settings[fmt.Sprintf("server.%d", peer.index+1)] = peer.peer + ":" + portOf(peer.election)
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
