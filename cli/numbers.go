package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// splitList returns the items between commas, without the spaces around them.
func splitList(text string) []string {
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// groupedDigits matches a number such as 1,000, which nobody means as the list of 1 and 0.
var groupedDigits = regexp.MustCompile(`^\s*[1-9]\d{0,2}(,\d{3})*,0\d\d(,\d{3})*\s*$`)

var errGroupedDigits = errors.New("write a number without commas, and a list without leading zeros")

// typedFlag reads a flag of integers, or a list, as people type it. pflag by itself reads
// 010 as octal, keeps the spaces in a list, and explains a mistake in the terms of Go.
type typedFlag struct {
	pflag.Value
	list, integers bool
}

func (f typedFlag) Set(text string) (err error) {
	items := []string{strings.TrimSpace(text)}
	switch {
	case f.list && text == "" && !f.integers:
		return f.Value.Set(text) // The command says what an empty list means.
	case f.list && groupedDigits.MatchString(text):
		return errGroupedDigits
	case f.list:
		items = splitList(text)
	}
	if slices.Contains(items, "") {
		return errors.New("it is empty, or has an empty item")
	}
	for i := 0; f.integers && i < len(items); i++ {
		if items[i], err = inDecimal(items[i]); err != nil {
			return err
		}
	}
	if err = f.Value.Set(strings.Join(items, ",")); err != nil && f.integers {
		return errors.New("the number is out of range")
	}
	return err
}

var wholeNumber = regexp.MustCompile(`^\+?(-?)0*(\d+)$`)

// inDecimal returns a whole number without leading zeros. Forms such as 0x10 and 1_000 are Go's.
func inDecimal(text string) (string, error) {
	if parts := wholeNumber.FindStringSubmatch(text); parts != nil {
		return parts[1] + parts[2], nil
	}
	if n, err := strconv.ParseInt(text, 0, 64); err == nil && !strings.HasPrefix(text, "0_") {
		return strconv.FormatInt(n, 10), nil
	}
	return "", fmt.Errorf("%.40q is not a whole number: write digits only", text)
}

// readNumbersAsDecimal makes a [typedFlag] of each flag of integers and each list, on cmd
// and the commands below it.
func readNumbersAsDecimal(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		kind := f.Value.Type()
		typed := typedFlag{f.Value, strings.HasSuffix(kind, "Slice"), strings.HasPrefix(strings.TrimPrefix(kind, "u"), "int")}
		if !typed.list && !typed.integers {
			return
		}
		if f.Value = typed; f.DefValue == "[]" {
			f.DefValue = "" // or the help would show it
		}
	})
	for _, sub := range cmd.Commands() {
		readNumbersAsDecimal(sub)
	}
}
