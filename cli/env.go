package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// envName returns the variable that stands in for a flag.
func envName(flag string) string {
	return "REGENT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// hasVariable reports whether a variable can stand in for a flag of cmd. Every global flag has one,
// and so has every flag of "broker", which is what containers and service managers run. The
// credentials for a next store have theirs in "migrate" too.
func hasVariable(cmd *cobra.Command, flag *pflag.Flag) bool {
	switch {
	case flag.Hidden || flag.Name == "help":
		return false
	case cmd.CommandPath() == "regent broker" || strings.HasPrefix(flag.Name, "next-store"):
		return true
	case flag.Name == "json": // It would change what every script in that environment reads.
		return false
	case flag.Name == "store" && cmd.Name() == "demo": // The demo stays off the user's store unless the flag sends it there.
		return false
	}
	return cmd.Root().PersistentFlags().Lookup(flag.Name) == flag
}

// readVariables sets each flag that was not given from its variable, after which the flag counts
// as given. An empty variable counts as unset, and that of a repeatable flag is a list with commas.
func readVariables(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		text := os.Getenv(envName(flag.Name))
		if text == "" || flag.Changed || !hasVariable(cmd, flag) {
			return
		}
		values := []string{text}
		if _, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			values = strings.Split(text, ",")
			for i := range values {
				values[i] = strings.TrimSpace(values[i])
			}
		}
		for _, value := range values {
			// The flag's own error would repeat the value, which may be a secret.
			if value == "" || flags.Set(flag.Name, value) != nil {
				err = fmt.Errorf("%s is not a valid %s", envName(flag.Name), strings.Replace(flag.Value.Type(), "stringArray", "list", 1))
			}
		}
	})
	return err
}
