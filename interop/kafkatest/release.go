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
	"strings"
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
	return Release{Version: version, jars: FetchJars(t, "kafka-"+version, pom, "-Dkafka.version="+version)}
}

// FetchJars is [Fetch] for any project's dependencies. It returns their folder.
func FetchJars(t testing.TB, name string, pom []byte, mavenFlags ...string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	sum := sha256.Sum256(pom)
	folder := filepath.Join(cache, "regent", fmt.Sprintf("%s-%x", name, sum[:4]))
	if !hasJars(folder) {
		require.NoError(t, download(t.Context(), folder, pom, mavenFlags), "fetch %s", name)
	}
	return folder
}

func hasJars(folder string) bool {
	files, _ := os.ReadDir(folder) // A missing folder has none.
	return slices.ContainsFunc(files, func(f os.DirEntry) bool { return filepath.Ext(f.Name()) == ".jar" })
}

// download fills a scratch folder first, so that an interrupted run leaves no half release.
func download(ctx context.Context, folder string, pom []byte, mavenFlags []string) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(folder), "fetching-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	project, jars := filepath.Join(scratch, "pom.xml"), filepath.Join(scratch, "jars")
	if err := os.WriteFile(project, pom, 0o600); err != nil {
		return err
	}
	args := []string{"--batch-mode", "--quiet", "--strict-checksums", "--file", project, "dependency:copy-dependencies", "-DoutputDirectory=" + jars}
	out, err := exec.CommandContext(ctx, "mvn", append(args, mavenFlags...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("run Maven: %w\n%s", err, out)
	}
	if err := os.Rename(jars, folder); err != nil && !hasJars(folder) {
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
	loggingFlag := "-Dlog4j.configuration=file:" + logging
	if strings.HasPrefix(r.Version, "4.") { // Kafka 4 has the next log4j, which cannot read that file.
		loggingFlag = "-Dlog4j2.level=" + level
	}
	return exec.CommandContext(ctx, "java", slices.Concat(jvm, []string{
		"-Djava.net.preferIPv4Stack=true", loggingFlag,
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
