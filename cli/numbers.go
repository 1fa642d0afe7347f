package cli

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var leadingZeros = regexp.MustCompile(`\b0+(\d)`)

// decimal is a flag of integers that takes 010 for ten, where pflag reads octal.
type decimal struct{ pflag.Value }

func (d decimal) Set(text string) error {
	return d.Value.Set(leadingZeros.ReplaceAllString(text, "$1"))
}

// readNumbersAsDecimal covers cmd and the commands below it.
func readNumbersAsDecimal(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !strings.HasPrefix(strings.TrimPrefix(f.Value.Type(), "u"), "int") {
			return
		}
		if f.Value = (decimal{f.Value}); f.DefValue == "[]" {
			f.DefValue = "" // or the help would show it
		}
	})
	for _, sub := range cmd.Commands() {
		readNumbersAsDecimal(sub)
	}
}
