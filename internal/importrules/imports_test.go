// Package importrules tests which of the module's packages may import which,
// and what a program that uses them links.
package importrules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/regent/regent"

var node = []string{".", "cluster", "coord", "fsm", "controller", "broker", "internal/meta", "internal/metastore", "internal/kafkawire"}

// allowed lists what each package may import, besides the helpers under
// internal/ that are not listed here themselves.
var allowed = map[string][]string{
	"coord":                  {},
	"coord/zookeeper":        {"coord", "coord/driverkit"},
	"coord/driverkit":        {"coord"},
	"coord/etcd":             {"coord", "coord/driverkit"},
	"coord/postgres":         {"coord", "coord/driverkit"},
	"coord/memory":           {"coord", "coord/driverkit"},
	"conformance":            {"coord", "coord/memory"},
	"cluster":                {},
	"fsm":                    {"cluster"},
	"balance":                {"cluster"},
	"balance/balancetest":    {"cluster", "fsm", "balance"},
	"internal/health":        {"cluster"},
	"internal/planning":      {"cluster", "fsm", "balance", "internal/meta", "internal/core", "internal/ownership"},
	"internal/ownership":     {"cluster", "fsm"},
	"internal/schema":        {"cluster"},
	"internal/meta":          {"cluster"},
	"internal/jsondoc":       {},
	"internal/planfile":      {"cluster", "internal/jsondoc"},
	"internal/layout":        {"cluster", "coord", "internal/meta", "internal/jsondoc", "internal/planfile"},
	"internal/layout/packed": {"cluster", "coord", "internal/meta", "internal/layout"},
	"internal/verdict":       {"cluster"},
	"internal/detect":        {"cluster", "internal/verdict"},
	"internal/metastore":     {"cluster", "coord", "internal/meta", "internal/layout", "internal/layout/packed", "internal/verdict", "internal/schema"},
	"internal/kafkawire":     {"cluster", "internal/schema"},
	"internal/core":          {"cluster", "fsm", "balance", "internal/meta", "internal/verdict", "internal/health", "internal/ownership"},
	"internal/delta":         {"cluster"},
	"internal/publish":       {"cluster", "internal/delta", "internal/meta", "internal/core"},
	"controller":             {"cluster", "coord", "fsm", "internal/meta", "internal/metastore", "internal/core", "internal/publish", "internal/detect", "internal/verdict", "balance", "internal/planning"},
	"broker":                 {"cluster", "internal/delta", "coord", "internal/meta", "internal/metastore", "internal/detect", "internal/health", "internal/schema"},
	".":                      {"cluster", "coord", "fsm", "controller", "broker", "client", "internal/metastore", "internal/kafkawire", "internal/detect", "internal/schema"},
	"shard":                  {".", "cluster", "coord", "broker"},
	"client":                 {"cluster", "coord", "fsm", "internal/meta", "internal/metastore", "internal/kafkawire", "internal/health", "internal/schema"},
	"internal/diagnosis":     {"cluster", "client", "internal/health", "internal/metastore"},
	"statuspage":             {"cluster", "client", "internal/diagnosis"},
	"observe":                node,
	"regenttest":             slices.Concat(node, []string{"client", "coord/memory", "internal/delta", "internal/layout", "internal/layout/packed"}),
	"compare":                slices.Concat(node, []string{"client", "coord/memory", "regenttest"}),
}

// list runs go list in the module's root, and returns its lines with the
// module's own packages named by their folders.
func list(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = "../.."
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return strings.Split(strings.NewReplacer(module+"/", "./", module, "./.").Replace(strings.TrimSpace(string(out))), "\n")
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		fields := strings.Fields(line)
		// A package's own internal packages count as part of it.
		pkg, _, _ := strings.Cut(strings.TrimPrefix(fields[0], "./"), "/internal/")
		may, ruled := allowed[pkg]
		top, _, _ := strings.Cut(pkg, "/")
		if !ruled {
			require.Contains(t, []string{"internal", "cli", "cmd", "examples", "interop"}, top, "%s has no rule", pkg)
		}
		for _, imported := range fields[1:] {
			if strings.HasPrefix(imported, "github.com/prometheus/") {
				require.Equal(t, "observe", pkg, "only observe imports Prometheus")
			}
			own, ok := strings.CutPrefix(imported, "./")
			own, _, _ = strings.Cut(own, "/internal/")
			if _, listed := allowed[own]; !ok || !ruled || own == pkg || strings.HasPrefix(own, "internal/") && !listed {
				continue
			}
			require.Contains(t, may, own, "%s may not import %s", pkg, own)
		}
	}
}

func TestCommandsKnowNoLayout(t *testing.T) {
	imports := list(t, "-f", `{{join .Imports "\n"}}`, "./cli", "./cmd/...")
	require.NotContains(t, imports, "./internal/layout")
	require.NotContains(t, imports, "./internal/layout/packed")
}

func TestProgramsLinkOnlyTheirOwnStore(t *testing.T) {
	const etcd, etcdServer, grpc, zookeeper = "go.etcd.io/etcd", "go.etcd.io/etcd/server", "google.golang.org/grpc", "github.com/go-zookeeper"
	const pgx = "github.com/jackc"
	testLibraries := []string{"testing", "github.com/stretchr", "pgregory.net/rapid", "github.com/anishathalye", "go.uber.org/goleak"}
	for _, tc := range []struct{ packages, banned []string }{
		{[]string{".", "./client", "./coord/zookeeper"}, append([]string{etcd, grpc, pgx}, testLibraries...)},
		{[]string{".", "./client", "./coord/etcd"}, append([]string{zookeeper, etcdServer, pgx}, testLibraries...)},
		{[]string{".", "./client", "./coord/postgres"}, append([]string{zookeeper, etcd, grpc}, testLibraries...)},
		{[]string{"./conformance", "./regenttest", "./cli"}, []string{etcd, grpc, zookeeper, pgx}},
	} {
		for _, linked := range list(t, append([]string{"-deps"}, tc.packages...)...) {
			for _, banned := range tc.banned {
				require.False(t, linked == banned || strings.HasPrefix(linked, banned+"/"), "%v link %s", tc.packages, linked)
			}
		}
	}
}

func TestDecisionsArePure(t *testing.T) {
	impure := regexp.MustCompile(`^(context|crypto|net|os|sync|math/rand)(/|$)`)
	for _, pkg := range []string{"fsm", "internal/core", "internal/verdict", "balance", "internal/health", "internal/ownership"} {
		for _, imported := range strings.Fields(list(t, "-f", `{{join .Imports " "}}`, "./"+pkg)[0]) {
			require.NotRegexp(t, impure, imported, pkg)
		}
		for _, path := range list(t, "-f", `{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}`, "./"+pkg) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			require.NoError(t, err)
			for node := range ast.Preorder(file) {
				require.False(t, startsWorkOrReadsTheClock(node), "%s has a goroutine, a channel or a clock", path)
			}
		}
	}
}

func startsWorkOrReadsTheClock(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.GoStmt, *ast.ChanType:
		return true
	case *ast.SelectorExpr:
		pkg, _ := node.X.(*ast.Ident)
		return pkg != nil && pkg.Name == "time" && slices.Contains([]string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "NewTimer", "Tick"}, node.Sel.Name)
	}
	return false
}
