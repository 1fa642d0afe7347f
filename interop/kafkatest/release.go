// Package kafkatest runs real Kafka for tests and benchmarks: it fetches the jars, and starts
// brokers and tools as child processes on loopback. It needs Java 17 and Maven.
package kafkatest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // for the pom
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

//go:embed pom.xml
var pom []byte

// Release is one version of Kafka, on disk.
type Release struct {
	Version string
	jars    string
}

// Pinned returns the release that pom.xml names.
func Pinned(t testing.TB) Release {
	t.Helper()
	return Fetch(t, string(regexp.MustCompile(`<kafka.version>(.*?)<`).FindSubmatch(pom)[1]))
}

// Fetch returns a release from the user's cache folder, where Maven puts it on first use.
func Fetch(t testing.TB, version string) Release {
	t.Helper()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	sum := sha256.Sum256(pom)
	r := Release{Version: version, jars: filepath.Join(cache, "regent", fmt.Sprintf("kafka-%s-%x", version, sum[:4]))}
	if !r.present() {
		require.NoError(t, r.download(t.Context()), "fetch Kafka %s", version)
	}
	return r
}

func (r Release) present() bool {
	_, err := os.Stat(filepath.Join(r.jars, "kafka_2.13-"+r.Version+".jar"))
	return err == nil
}

// download fills a scratch folder first, so that an interrupted run leaves no half release.
func (r Release) download(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(r.jars), 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(r.jars), "fetching-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	project, jars := filepath.Join(scratch, "pom.xml"), filepath.Join(scratch, "jars")
	if err := os.WriteFile(project, pom, 0o600); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--strict-checksums", "--file", project,
		"dependency:copy-dependencies", "-Dkafka.version="+r.Version, "-DoutputDirectory="+jars).CombinedOutput()
	if err != nil {
		return fmt.Errorf("run Maven: %w\n%s", err, out)
	}
	if err := os.Rename(jars, r.jars); err != nil && !r.present() {
		return err
	}
	return nil
}

// smallJVM returns the flags of a JVM that stays small and starts fast. Loading classes is most of
// a start, so the first JVM to exit in good order leaves an archive of them for later ones; keep
// is to be called then.
func (r Release) smallJVM(t testing.TB, class string) (flags []string, keep func()) {
	flags = []string{"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xlog:disable"}
	archive := filepath.Join(r.jars, class+".jsa")
	if _, err := os.Stat(archive); err == nil {
		return append(flags, "-XX:SharedArchiveFile="+archive), func() {}
	}
	draft := archive + "." + rand.Text()
	t.Cleanup(func() { _ = os.Remove(draft) })
	return append(flags, "-XX:ArchiveClassesAtExit="+draft), func() { _ = os.Rename(draft, archive) }
}

// Command returns what runs a class of this release, logging at the given level to standard error.
func (r Release) Command(ctx context.Context, t testing.TB, jvm []string, level, class string, args ...string) *exec.Cmd {
	t.Helper()
	logging := writeProperties(t, t.TempDir(), "log4j.properties", map[string]string{
		"log4j.rootLogger":                            level + ", err",
		"log4j.appender.err":                          "org.apache.log4j.ConsoleAppender",
		"log4j.appender.err.Target":                   "System.err",
		"log4j.appender.err.layout":                   "org.apache.log4j.PatternLayout",
		"log4j.appender.err.layout.ConversionPattern": "%d{ABSOLUTE} %p %m%n",
	})
	return exec.CommandContext(ctx, "java", slices.Concat(jvm, []string{
		"-Djava.net.preferIPv4Stack=true", "-Dlog4j.configuration=file:" + logging,
		"-cp", filepath.Join(r.jars, "*"), class,
	}, args)...)
}

// The classes behind Kafka's scripts.
const (
	TopicsTool         = "org.apache.kafka.tools.TopicCommand"
	ReassignTool       = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"
	LeaderElectionTool = "org.apache.kafka.tools.LeaderElectionCommand"
	ConfigsTool        = "kafka.admin.ConfigCommand"
)

// Tool runs one of Kafka's tools to its end, and returns all that it printed.
func (r Release) Tool(t testing.TB, class string, args ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	jvm, keep := r.smallJVM(t, class)
	out, err := r.Command(ctx, t, jvm, "WARN", class, args...).CombinedOutput()
	if err == nil {
		keep()
	}
	return string(out), err
}

// Patience bounds every wait for Kafka. It is long because machines are busy.
const Patience = 6 * time.Minute

func writeProperties(t testing.TB, dir, name string, properties map[string]string) string {
	t.Helper()
	var text []byte
	for key, value := range properties {
		text = fmt.Appendf(text, "%s=%s\n", key, value)
	}
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}
