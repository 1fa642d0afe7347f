package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/regent/regent/client"
)

// app is one run of the command line.
type app struct {
	config Config
	stdin  io.Reader
	out    *printer
	stderr io.Writer

	flags    *pflag.FlagSet
	json     bool
	timeout  time.Duration
	logLevel string
	nodeTLS  tlsFlags
	store    storeFlags
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	a.flags = f
	f.BoolVar(&a.json, "json", false, "print the result as JSON")
	f.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long one change, or one step of a long job, may take, failovers included")
	f.StringVar(&a.logLevel, "log-level", "", "debug, info, warn, error or off (default: info for a broker, else off)")
	a.nodeTLS.addFlags(f, "tls", "nodes")
	a.store.addFlags(f)
	root.Long = root.Short + ".\n\nEach global flag but --json has a variable too, such as REGENT_STORE for --store.\nExit codes: 0 success, 1 failure, 2 wrong usage."
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		switch err := readVariables(cmd); {
		case err != nil:
			return err
		case a.timeout <= 0:
			return errors.New("--timeout must be above 0")
		case a.logLevel != "" && hclog.LevelFromString(a.logLevel) == hclog.NoLevel:
			return fmt.Errorf("--log-level is debug, info, warn, error or off, not %.40q", a.logLevel)
		}
		return nil
	}
}

func (a *app) logger() hclog.Logger {
	level := hclog.Off
	if a.logLevel != "" {
		level = hclog.LevelFromString(a.logLevel)
	}
	return hclog.New(&hclog.LoggerOptions{Level: level, Output: escaper{a.stderr}, JSONFormat: a.json})
}

// progressf writes a line to standard error.
func (a *app) progressf(format string, args ...any) {
	fmt.Fprintln(a.stderr, escape(fmt.Sprintf(format, args...), ""))
}

// result prints v under --json, and calls text otherwise.
func (a *app) result(v any, text func()) error {
	if a.json {
		return a.out.json(v)
	}
	text()
	return nil
}

// announce is result for a command that goes on running.
func (a *app) announce(v any, text func()) error {
	if err := a.result(v, text); err != nil {
		return err
	}
	return a.out.flush()
}

// intend says what comes next, before it happens. Under --json that is progress.
func (a *app) intend(format string, args ...any) error {
	if a.json {
		a.progressf(format, args...)
		return nil
	}
	a.out.linef(format, args...)
	return a.out.flush()
}

// connectTimeout is short, as a store that is down should be reported within seconds.
func (a *app) connectTimeout() time.Duration { return min(a.timeout, 6*time.Second) }

func (a *app) withClient(ctx context.Context, work func(*client.Client) error) error {
	security, err := a.nodeTLS.load(a.logger())
	if err != nil {
		return err
	}
	store, err := a.openStore()
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }() // which closes the client's session too
	connecting, cancel := context.WithTimeout(ctx, a.connectTimeout())
	defer cancel()
	c, err := client.Connect(connecting, store, client.Config{TLS: security, Timeout: a.timeout, Logger: a.logger()})
	if err != nil {
		return err
	}
	return work(c.WithProgress((&stepPrinter{app: a}).report))
}

// clientAction is the body of a command that has nothing to check before it connects.
func (a *app) clientAction(work func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		return a.withClient(ctx, func(c *client.Client) error { return work(ctx, c, args) })
	})
}
