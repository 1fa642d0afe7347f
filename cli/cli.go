// Package cli is the regent command line, for any set of backends. It links no
// store's client itself: a main function names the URL schemes, and gets every
// command for them. See [Main].
package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/regent/regent/coord"
)

// StoreConfig is what the command line knows about a store.
type StoreConfig struct {
	// Servers holds the URL's HOST or HOST:PORT entries. Only the URL of one of
	// [Config.Databases] may have none.
	Servers []string
	// URL is set only for one of [Config.Databases]. It is the URL as it was given,
	// without the root, and may hold a password.
	URL string
	// Root is a valid path, and "/" if the URL has none.
	Root string
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Username and Password are both set or both empty, except that a database may
	// get one of them here and the other in its URL.
	Username, Password string
	// Logger follows --log-level, and is never nil.
	Logger hclog.Logger
}

// String gives the servers and the root, and no credentials.
func (c StoreConfig) String() string {
	return strings.Join(c.Servers, ",") + strings.TrimSuffix(c.Root, "/")
}

// GoString keeps the password out of %#v.
func (c StoreConfig) GoString() string { return fmt.Sprintf("cli.StoreConfig(%q)", c.String()) }

// Opener opens one kind of store, which the command closes. It should not wait for
// the servers, and one command may call it several times.
type Opener func(StoreConfig) (*coord.Store, error)

// EmbeddedConfig describes a store to run inside this process.
type EmbeddedConfig struct {
	// Dir holds the data, and is made if it is missing.
	Dir string
	// Listen is a HOST:PORT; port 0 picks a free one.
	Listen string
	// CertFile, KeyFile and CAFile are all set or all empty. They turn on TLS, with
	// client certificates.
	CertFile, KeyFile, CAFile string
}

// Embedded is a store that runs inside this process.
type Embedded struct {
	// URL reaches it, with one of the schemes in [Config].
	URL string
	// Done is closed if it stops by itself.
	Done <-chan struct{}
	// Stop returns once the port and the folder are free.
	Stop func()
}

// Config is what a main function supplies.
type Config struct {
	// Stores maps each URL scheme to its backend. A URL without a scheme means "zk".
	Stores map[string]Opener
	// Databases is Stores for backends whose URLs have the form of PostgreSQL's,
	// SCHEME://[USER[:PASSWORD]@][HOSTS][/DATABASE][?NAME=VALUE&...]. The root is the
	// parameter "root". The user, the password and other parameters are never shown.
	Databases map[string]Opener
	// Embed, if set, starts the store of "store serve", of "demo" without --store and
	// of "compare --store embedded". Its context bounds only the starting.
	Embed func(context.Context, EmbeddedConfig) (Embedded, error)
}

// Exit codes.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the command in os.Args and exits. The first SIGINT or SIGTERM asks
// the command to stop, and a second ends the process. The demo starts its brokers
// by running this same program.
func Main(cfg Config) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, cfg, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Run runs one command until it is done or ctx ends. It returns the exit code:
// 0 for success, 1 for failure and 2 for wrong usage. args leaves out the program's
// name. As with [Main], the REGENT_ variables of the environment stand in for flags.
func Run(ctx context.Context, cfg Config, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{config: cfg, stdin: stdin, out: newPrinter(stdout), stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd()
	demandSubcommands(root)

	cmd, err := root.ExecuteContextC(ctx)
	if flushErr := a.out.flush(); err == nil && flushErr != nil {
		err = failure{flushErr}
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errHelpShown):
		return exitUsage
	case errors.As(err, new(failure)):
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		a.printError(err, "")
		return exitFailure
	}
	a.printError(err, fmt.Sprintf(" (see '%s --help')", cmd.CommandPath()))
	return exitUsage
}

func (a *app) rootCommand() *cobra.Command {
	root := group("regent", "Run and operate a cluster with Kafka's controller, on a store of your choice",
		a.demoCommand(), a.brokerCommand(), a.statusCommand(), (&uiCommand{app: a}).command(), a.topicsCommand(), a.configsCommand(),
		a.reassignCommand(), a.brokersCommand(), balancerCommands{a}.group(), a.electCommand(), backupCommands{a}.group(), newMigrateCommand(a), a.recoverCommand(), a.storeCommand(), a.conformCommand(), a.compareCommand(), a.versionCommand())
	root.Example = `  regent demo
  export REGENT_STORE=zk://127.0.0.1:2181/orders
  regent broker --id 1 --listen 127.0.0.1:9092
  regent topics create orders --partitions 6 --replication-factor 1
  regent status`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = buildVersion().Version
	a.addGlobalFlags(root)
	readNumbersAsDecimal(root)
	return root
}
