package cli

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const releasedCommands = "../api/commands.txt"

var writeCommands = flag.Bool("write-commands", false, "rewrite "+releasedCommands)

// commandLines has a line for each command, and for each spelling of a flag.
func commandLines(cmd *cobra.Command, inherited bool) []string {
	lines := []string{cmd.CommandPath()}
	add := func(f *pflag.Flag) {
		if f.Hidden && f.Deprecated == "" {
			return
		}
		lines = append(lines, cmd.CommandPath()+" --"+f.Name+" "+f.Value.Type())
		if f.Shorthand != "" {
			lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand+" --"+f.Name)
		}
	}
	cmd.LocalFlags().VisitAll(add)
	if inherited {
		cmd.InheritedFlags().VisitAll(add)
	}
	for _, sub := range cmd.Commands() {
		lines = append(lines, commandLines(sub, inherited)...)
	}
	return lines
}

func TestReleasedCommandsAreKept(t *testing.T) {
	root := (&app{}).rootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	if *writeCommands {
		require.NoError(t, os.WriteFile(releasedCommands, []byte(strings.Join(commandLines(root, false), "\n")+"\n"), 0o644))
	}
	released, err := os.ReadFile(releasedCommands)
	require.NoError(t, err)
	require.NotEmpty(t, released)
	now := commandLines(root, true)
	for line := range strings.Lines(string(released)) {
		line = strings.TrimSpace(line)
		assert.True(t, slices.Contains(now, line), "%q was released, and is gone", line)
	}
}
