package cli

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
)

func parsed(t *testing.T, command string, args ...string) *cobra.Command {
	cmd, _, err := new(app).rootCommand().Find([]string{command})
	require.NoError(t, err)
	require.NoError(t, cmd.ParseFlags(args))
	return cmd
}

func TestEveryFlagOfBrokerHasAVariable(t *testing.T) {
	samples := map[string]string{"bool": "true", "duration": "7s"}
	cmd, want := parsed(t, "broker"), map[string]string{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		value, special := samples[f.Value.Type()]
		if !special {
			value = "7"
		}
		if t.Setenv(envName(f.Name), value); !f.Hidden {
			want[f.Name] = value
		}
	})
	require.NoError(t, readVariables(cmd))
	require.Contains(t, want, "session-timeout")
	for name, value := range want {
		assert.True(t, cmd.Flags().Changed(name), name)
		assert.Contains(t, cmd.Flag(name).Value.String(), value, name)
	}
	assert.False(t, cmd.Flags().Changed("demo-child"))
}

func TestAFlagWinsOverItsVariableAndListsHaveCommas(t *testing.T) {
	t.Setenv("REGENT_RACK", "east")
	t.Setenv("REGENT_NODE_IDENTITY", "a, b")
	t.Setenv("REGENT_ADMIN_IDENTITY", "c")
	cmd := parsed(t, "broker", "--rack", "west", "--admin-identity", "d")
	require.NoError(t, readVariables(cmd))
	for name, want := range map[string]string{"rack": "west", "node-identity": "[a,b]", "admin-identity": "[d]"} {
		assert.Equal(t, want, cmd.Flag(name).Value.String())
	}
}

func TestOtherCommandsIgnoreABrokersVariables(t *testing.T) {
	t.Setenv("REGENT_JSON", "true")
	t.Setenv("REGENT_FAIL_AFTER", "soon")
	cmd := parsed(t, "demo")
	require.NoError(t, readVariables(cmd))
	assert.Zero(t, cmd.Flags().NFlag())
}

func TestABadVariableIsNamedAndItsValueIsNot(t *testing.T) {
	for name, value := range map[string]string{"REGENT_FAIL_AFTER": "secret", "REGENT_NODE_IDENTITY": "secret,,b"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			_, stderr := newShell(t).exits(exitUsage, "broker")
			assert.Contains(t, stderr, name+" is not a valid")
			assert.NotContains(t, stderr, "secret")
		})
	}
}

func TestStatusCheckFailsUntilTheClusterIsHealthy(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(2)
	stdout, stderr := sh.exits(exitFailure, "status", "--check", "--json")
	assert.Equal(t, sh.ok("status", "--json"), stdout)
	assert.Contains(t, stderr, "the cluster is failing\n  There is no controller.\n  2 partitions have no leader.\n")

	sh.start(regent.Config{ID: 1})
	sh.await(`Offline +0\nUnder-replicated +0`, "status")
	sh.await(`"controller":1,`, "status", "--json")
	sh.ok("status", "--check")
	sh.exits(exitUsage, "status", "--check", "--watch")
}
