//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

var demoBrokerRow = regexp.MustCompile(`(?m)^[123] +(\d+) +127\.0\.0\.1:\d+$`)

func demoBrokers(t *testing.T, demo *process) (pids []int) {
	for _, row := range demoBrokerRow.FindAllStringSubmatch(demo.stdout.String(), -1) {
		pid, err := strconv.Atoi(row[1])
		require.NoError(t, err)
		pids = append(pids, pid)
	}
	require.Len(t, pids, 3)
	return pids
}

func TestDemoLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"embedded", "zk", "etcd", "postgres"} {
		for _, interrupt := range []bool{false, true} {
			if store == "etcd" && !interrupt || store == "postgres" && interrupt {
				continue // the embedded store is etcd, and two stores show that an interrupt cleans up
			}
			t.Run(fmt.Sprint(store, "/interrupt=", interrupt), func(t *testing.T) {
				t.Parallel()
				args, tmp := []string{"demo"}, t.TempDir()
				if interrupt {
					args = append(args, "--detect-failures=false") // Otherwise it may finish first.
				}
				var s *site
				if store != "embedded" {
					s = newSite(t, testserver.Shared(t, testserver.Kind(store)))
					s.ok(t, "store", "set", "/kept", "")
					args = append(args, "--store", s.url+"/not/there")
				}
				demo := spawn(t, []string{"TMPDIR=" + tmp, "REGENT_STORE=not a URL"}, args...)
				if interrupt {
					demo.awaitText("2. Topic")
					demo.signalGroup(syscall.SIGINT)
					assert.Equal(t, 1, demo.wait())
					assert.Equal(t, "regent: interrupted\n", demo.stderr.String())
				} else {
					require.Zero(t, demo.wait())
					assert.Empty(t, demo.stderr.String())
					assert.Regexp(t, `(?s)with epoch 1\..*kill -9 \d+.*with epoch 2\..*has a new leader.*All checks passed`, demo.stdout.String())
				}

				pids := demoBrokers(t, demo)
				for _, pid := range pids {
					assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH, "process %d", pid)
				}
				files, err := os.ReadDir(tmp)
				require.NoError(t, err)
				assert.Empty(t, files)
				if s != nil {
					assert.Equal(t, "/kept\n", s.ok(t, "store", "ls", "--recursive"))
				}
			})
		}
	}
}

func TestDemoBrokersDieWithIt(t *testing.T) {
	t.Parallel()
	demo := spawn(t, nil, "demo", "--store", testserver.Shared(t, testserver.Etcd).URL(), "--detect-failures=false")
	demo.awaitText("2. Topic")
	demo.signal(syscall.SIGKILL)
	demo.wait()
	pids := demoBrokers(t, demo)
	for _, pid := range pids {
		assert.Eventually(t, func() bool {
			// An orphan stays a zombie where nothing reaps it.
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		}, patience, 10*time.Millisecond, "process %d", pid)
	}
}
