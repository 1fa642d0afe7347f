package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// shell runs commands on a backend of its own, as another main would.
type shell struct {
	t      *testing.T
	config Config
	opened []StoreConfig
	stdin  string
}

func newShell(t *testing.T) *shell {
	t.Setenv("REGENT_STORE", "mem://local/root")
	store, sh := memory.New(), &shell{t: t}
	t.Cleanup(func() { _ = store.Close() })
	sh.config.Stores = map[string]Opener{"mem": func(c StoreConfig) (*coord.Store, error) {
		sh.opened = append(sh.opened, c)
		return store.Sub(c.Root)
	}}
	return sh
}

func (sh *shell) exits(code int, args ...string) (stdout, stderr string) {
	sh.t.Helper()
	var out, errOut strings.Builder
	require.Equal(sh.t, code, Run(sh.t.Context(), sh.config, args, strings.NewReader(sh.stdin), &out, &errOut), "%q: %s", args, &errOut)
	return out.String(), errOut.String()
}

func (sh *shell) ok(args ...string) string {
	sh.t.Helper()
	stdout, _ := sh.exits(exitOK, args...)
	return stdout
}

func TestWrongUsageIsOneLineAndTouchesNoStore(t *testing.T) {
	sh := newShell(t)
	for line, cause := range map[string]string{
		"statsu":                                         `did you mean "status"`,
		"topics craete t --partitions 3":                 `did you mean "create"`,
		"completion tcsh":                                "unknown command",
		"status --nope":                                  "unknown flag",
		"status extra":                                   "unexpected argument",
		"status --timeout 0s":                            "--timeout",
		"status --log-level loud":                        "--log-level",
		"status --store http://a:1":                      "mem://",
		"status --store mem://a:x":                       "port",
		"status --store=":                                "no store is given",
		"status --store-user me":                         "password",
		"status --tls-cert a.pem":                        "--tls-key",
		"topics create":                                  "missing",
		"topics create a/b":                              "contains '/'",
		"topics create t --partitions 0":                 "from 1 to",
		"topics create t --partitions -1":                "from 1 to",
		"topics create t --partitions x":                 "--partitions",
		"topics create t --config k":                     "KEY=VALUE",
		"topics create t --replica-assignment ,":         "empty",
		"topics create t --replica-assignment=":          "empty",
		"topics expand t":                                "--partitions",
		"configs get things":                             "unknown entity type",
		"configs set topics t a=1 a=2":                   "twice",
		"configs unset topics t a=1":                     "without a value",
		"brokers remove one":                             "not a broker id",
		"brokers safe-to-stop 1 x":                       "not a broker id",
		"balancer set":                                   "nothing to set",
		"balancer set --mode all":                        "off, repair or balance",
		"balancer set --max-moves 0":                     "cannot be",
		"balancer set --max-moves 1001":                  "from 1 to 1000",
		"balancer set --repair-after -1s":                "from 1ms",
		"balancer pin t --partition -1":                  "not the number of a partition",
		"broker --listen localhost:0 --capacity NaN":     "--capacity",
		"elect unclean":                                  "--topic or --all",
		"elect preferred --topic=":                       "empty",
		"elect preferred --partition 1":                  "needs --topic",
		"reassign cancel":                                "exactly one",
		"reassign execute - --max-moves 0":               "at least 1",
		"reassign generate --without=":                   "empty",
		"store get brokers":                              "start with /",
		"store rm // --recursive":                        "empty name",
		"broker --id 1":                                  "--listen",
		"broker --id -1 --listen localhost:0":            "not a broker id",
		"broker --listen 0.0.0.0:0 --store=":             "--allow-plaintext",
		"broker --listen localhost:0 --role x":           "role",
		"broker --listen localhost:0 --tls":              "--tls-ca",
		"broker --listen localhost:0 --http :0 --store=": "--allow-public-http",
		"broker --listen localhost:0 --http 80":          "--http must be HOST:PORT",
	} {
		stdout, stderr := sh.exits(exitUsage, strings.Fields(line)...)
		assert.Empty(t, stdout, line)
		assert.Contains(t, stderr, cause, line)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), "%s: %s", line, stderr)
	}
	assert.Empty(t, sh.opened)
}

func TestHelp(t *testing.T) {
	sh := newShell(t)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		args := strings.Fields(cmd.CommandPath())[1:]
		if cmd.HasSubCommands() {
			_, stderr := sh.exits(exitUsage, args...)
			assert.Contains(t, stderr, "Available Commands:")
		} else {
			assert.Contains(t, sh.ok(append(args, "--help")...), "Examples:\n", args)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit((&app{}).rootCommand())
	assert.Contains(t, sh.ok("completion", "bash"), "__start_regent")
	assert.Contains(t, sh.ok("__complete", "reassign", "ex"), "execute")
	assert.Contains(t, sh.ok("version", "--json"), `"go":"go`)
}

func TestSecretsReachOnlyTheBackend(t *testing.T) {
	sh := newShell(t)
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("\ufeffhunter2 \r\n"), 0o600))
	sh.ok("store", "ls", "--store-user", "me", "--store-password-file", file)
	t.Setenv("REGENT_STORE_USER", "you")
	t.Setenv("REGENT_STORE_PASSWORD", "hunter2")
	sh.ok("store", "ls")
	assert.Equal(t, []string{"me", "hunter2 ", "you", "hunter2"}, []string{sh.opened[0].Username, sh.opened[0].Password, sh.opened[1].Username, sh.opened[1].Password})
	assert.Equal(t, `local/root cli.StoreConfig("local/root")`, fmt.Sprintf("%+v %#[1]v", sh.opened[0]))

	for line, code := range map[string]int{
		"status --log-level debug":             exitFailure,
		"status --help":                        exitOK,
		"status --store mem://me:hunter2@a:1":  exitUsage,
		"status mem://me:hunter2@a:1":          exitUsage,
		"status --store-password=hunter2":      exitUsage,
		"status --store-password-file hunter2": exitFailure,
	} {
		stdout, stderr := sh.exits(code, strings.Fields(line)...)
		assert.NotContains(t, stdout+stderr, "hunter2", line)
	}
}

func TestStoreCommands(t *testing.T) {
	sh := newShell(t)
	sh.stdin = "\xff\x1b[2J\n"
	assert.Equal(t, "Created /a/b/c: 6 bytes, version 0.\n", sh.ok("store", "set", "/a/b/c", "-"))
	assert.Equal(t, `\xff\x1b[2J`+"\n", sh.ok("store", "get", "/a/b/c"))
	assert.Equal(t, sh.stdin, sh.ok("store", "get", "/a/b/c", "--raw"))
	var node nodeResult
	require.NoError(t, json.Unmarshal([]byte(sh.ok("store", "get", "/a/b/c", "--json")), &node))
	assert.Equal(t, sh.stdin, string(node.Base64))
	sh.exits(exitFailure, "store", "set", "/a/b/c", "x", "--if-version", "7")
	sh.ok("store", "set", "/a/b/c", "x", "--if-version", "0")

	_, stderr := sh.exits(exitFailure, "store", "rm", "/a")
	assert.Contains(t, stderr, "--recursive")
	assert.Equal(t, "Would delete /a and 2 nodes below it: /a/b, /a/b/c\n", sh.ok("store", "rm", "/a/", "-r", "--dry-run"))
	assert.Equal(t, "/a\n/a/b\n/a/b/c\n", sh.ok("store", "ls", "-r"))
	assert.Contains(t, sh.ok("store", "rm", "/a", "--recursive"), "2 nodes")
	assert.Equal(t, "[]\n", sh.ok("store", "ls", "--json"))
	_, stderr = sh.exits(exitFailure, "store", "rm", "/a", "--recursive")
	assert.Contains(t, stderr, "there is no node /a")
}

func TestStoredTextCannotDriveTheTerminal(t *testing.T) {
	sh := newShell(t)
	const evil = `\u001b[2J\u009b\nforged`
	for path, data := range map[string]string{
		"/cluster/id":              `{"version":"1","id":"x"}`,
		"/brokers/ids/1":           `{"version":3,"host":"h","port":1,"endpoints":["PLAINTEXT://h:1"],"rack":"` + evil + `"}`,
		"/brokers/topics/t":        `{"version":1,"partitions":{"0":[1]}}`,
		"/brokers/topics/\u202eb":  "\x1b[2J",
		"/config/topics/t":         `{"version":1,"config":{"k":"` + evil + `"}}`,
		"/regent/report":           `{"version":1,"decisions":[{"topic":"t","subject":"t-0","text":"` + evil + `"}]}`,
		"/admin/delete_topics/nil": "",
	} {
		sh.ok("store", "set", path, data)
	}
	for _, line := range []string{"status", "brokers list", "topics describe", "topics describe t", "configs get topics", "configs get topics t"} {
		for _, format := range []string{"--json=false", "--json"} {
			out := sh.ok(append(strings.Fields(line), format)...)
			assert.Contains(t, out, "forged", line)
			assert.False(t, strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, "\nforged"), "%s: %q", line, out)
		}
	}
}

func TestLargeClustersStayReadable(t *testing.T) {
	const n = 100_000
	topic := client.Topic{Topic: cluster.Topic{Name: "big", Partitions: make([]cluster.Partition, n)}}
	status := &client.Status{Partitions: n}
	for i := range topic.Partitions {
		p := &topic.Partitions[i]
		p.ID, p.Replicas, p.Leader, p.ISR = cluster.PartitionID(i), []cluster.BrokerID{1, 2}, 1, []cluster.BrokerID{1}
		status.UnderReplicated = append(status.UnderReplicated, cluster.TopicPartition{Topic: "big", Partition: p.ID})
		status.Report.Decisions = append(status.Report.Decisions, cluster.Note{Subject: "big", Text: fmt.Sprint("decision ", i)})
	}
	topic.Partitions[77_777].Leader = cluster.NoBroker

	var out strings.Builder
	p := newPrinter(&out)
	p.printStatus(status, false)
	p.printTopics([]topicView{{topic, summarize(topic)}}, wanted{})
	require.NoError(t, p.flush())
	assert.Less(t, out.Len(), 3000)
	for _, want := range []string{"100000: big-0,", "and 99990 more", "decision 99999", "1 offline", "77777 "} {
		assert.Contains(t, out.String(), want)
	}
}

func TestManyTopicsStayReadable(t *testing.T) {
	sh := newShell(t)
	sh.ok("store", "set", "/brokers/ids/1", `{"version":3,"host":"h","port":1,"endpoints":["PLAINTEXT://h:1"]}`)
	var names []string
	for i := range maxRows + 1 {
		name, replicas, leader := fmt.Sprintf("t%04d", i), "[1]", 1
		if i >= 500 && i < 520 {
			replicas = "[1,2]"
		} else if i == 777 {
			leader = -1
		}
		names = append(names, name)
		sh.ok("store", "set", "/brokers/topics/"+name, `{"version":1,"partitions":{"0":`+replicas+`}}`)
		sh.ok("store", "set", "/brokers/topics/"+name+"/partitions/0/state",
			fmt.Sprintf(`{"version":1,"leader":%d,"leader_epoch":0,"controller_epoch":1,"isr":[1]}`, leader))
	}

	out := sh.ok("topics", "describe")
	assert.Equal(t, brief, strings.Count(out, "Topic "))
	assert.Regexp(t, `(?s)^Topic t0777: .*Topic t0500: .*\(991 topics not shown, 11 of them in need`, out)
	assert.Len(t, names, strings.Count(sh.ok("topics", "describe", "--all"), "PARTITION "))
	assert.Len(t, names, strings.Count(sh.ok(append([]string{"topics", "describe", "--partition", "0"}, names...)...), "PARTITION "))
}

func TestADryRunStaysReadable(t *testing.T) {
	var out strings.Builder
	a := &app{out: newPrinter(&out)}
	require.NoError(t, errors.Join(a.showPreview(make([]cluster.TopicPartition, 100_000), "Would move"), a.out.flush()))
	assert.Equal(t, maxRows+2, strings.Count(out.String(), "\n"))
	assert.Contains(t, out.String(), "and 99000 more")
}

// unversioned is a wrong backend: it ignores the version that a delete expects.
type unversioned struct{ coord.Driver }

func (d unversioned) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return unversionedConn{conn}, err
}

type unversionedConn struct{ coord.Conn }

func (c unversionedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	ops = slices.Clone(ops)
	for i, op := range ops {
		if op.Kind == coord.OpDelete {
			ops[i].Version = coord.AnyVersion
		}
	}
	return c.Conn.Commit(ctx, ops)
}

func TestConform(t *testing.T) {
	sh := newShell(t)
	assert.Regexp(t, `(?s)^RULE .*passed.*not run.*incomplete .*quick suite`, sh.ok("conform", "--quick"))
	assert.Empty(t, sh.ok("store", "ls", "--store", "mem://local"))

	sound := sh.config.Stores["mem"]
	sh.config.Stores["mem"] = func(c StoreConfig) (*coord.Store, error) {
		store, err := sound(c)
		require.NoError(t, err)
		return store.Wrap(func(d coord.Driver) coord.Driver { return unversioned{d} }), nil
	}
	stdout, _ := sh.exits(exitFailure, "conform", "--quick", "--json")
	assert.Contains(t, stdout, `"verdict":"does not conform"`)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestUnwrittenResultIsAFailure(t *testing.T) {
	var stderr strings.Builder
	assert.Equal(t, exitFailure, Run(context.Background(), Config{}, []string{"version"}, nil, fullDisk{}, &stderr))
	assert.Contains(t, stderr.String(), "no space left")
}

// withTopic stores a cluster whose topic t has partitions on broker 1.
func (sh *shell) withTopic(partitions int) {
	sh.ok("store", "set", "/cluster/id", `{"version":"1","id":"ZmVkY2JhOTg3NjU0MzIxMA"}`)
	var lists []string
	for p := range partitions {
		lists = append(lists, fmt.Sprintf(`"%d":[1]`, p))
		sh.ok("store", "set", fmt.Sprintf("/brokers/topics/t/partitions/%d/state", p), `{"version":1,"leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[1]}`)
	}
	sh.ok("store", "set", "/brokers/topics/t", `{"version":3,"topic_id":"ZmVkY2JhOTg3NjU0MzIxMA","partitions":{`+strings.Join(lists, ",")+`}}`)
}

func TestNumbersWithLeadingZerosAreDecimal(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(11)
	assert.Equal(t, sh.ok("topics", "describe", "t", "--partition", "0,9,10"), sh.ok("topics", "describe", "t", "--partition", "000,09,010"))
	assert.NotContains(t, sh.ok("topics", "describe", "--help"), "(default [])")

	_, stderr := sh.exits(exitFailure, "recover", "run", "--backup-only", "--margin", "02000000000")
	assert.Contains(t, stderr, "a margin of 2000000000")
}

func TestARecoveryTakesWhatDescribePrints(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(2)
	sh.stdin = sh.ok("topics", "describe", "--json")
	assert.Contains(t, sh.ok("recover", "run", "-", "--dry-run"), "the leader epoch of 2 partitions")

	sh.stdin = sh.ok("topics", "describe", "--json", "t", "--partition", "1")
	_, stderr := sh.exits(exitFailure, "recover", "run", "-")
	assert.Contains(t, stderr, `lacks "cluster_id"`, "a part of a topic must not pass for the whole")
}
