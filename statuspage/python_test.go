package statuspage_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/realcluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

func TestTheManualsPythonFollowsALeader(t *testing.T) {
	manual, err := os.ReadFile("../docs/status-page.md")
	require.NoError(t, err)
	program := regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, program)
	for _, kind := range testserver.Kinds() {
		t.Run(fmt.Sprint(kind), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, regenttest.Config{Store: realcluster.Backend(kind).Open(t), Brokers: 3, TCP: true})
			s.create(assigned("orders", ids{1, 2, 3}))

			ctx, stop := context.WithTimeout(t.Context(), patience)
			// The two options leave Python nothing but its standard library.
			python := exec.CommandContext(ctx, "python3", "-I", "-S", "-c", string(program[1]), strings.TrimSuffix(s.url, "/"), "orders", "0")
			python.Env, python.Stderr = append(os.Environ(), "no_proxy=127.0.0.1"), t.Output()
			stdout, err := python.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, python.Start())
			defer func() { stop(); _ = python.Wait() }()

			lines := bufio.NewScanner(stdout)
			for epoch, leader := range (ids{1, 2, 3}) {
				require.True(t, lines.Scan(), "the program ended before it named broker %d", leader)
				require.Equal(t, fmt.Sprintf("broker %d at %s, epoch %d", leader, serviceAddress(leader), epoch), lines.Text())
				require.NoError(t, s.Kill(t.Context(), leader))
			}
		})
	}
}
