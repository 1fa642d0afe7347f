package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/amount"
	"github.com/regent/regent/internal/schema"
	"github.com/regent/regent/observe"
)

// brokerFlags is what does not go into the node's config as it is.
type brokerFlags struct {
	id, role                   string
	autoRebalance, deleteTopic bool
	next                       storeFlags
	child                      bool
	http                       httpFlags
	detect, sessionGiven       bool
}

func (a *app) brokerCommand() *cobra.Command {
	var (
		cfg   regent.Config
		flags brokerFlags
	)
	cmd := &cobra.Command{
		Use:   "broker --id N --listen HOST:PORT",
		Short: "Run a node that holds no data",
		Long: `Run a node that holds no data.

SIGTERM or Ctrl-C hands its partitions over, for at most --timeout, and exits.
A second signal exits at once.

Every flag has a variable too, such as REGENT_ID for --id and REGENT_FAIL_AFTER for
--fail-after. The variable of a flag that can be repeated is a list with commas.`,
		Example: `  regent broker --store zk://127.0.0.1:2181/orders --id 1 --listen 127.0.0.1:9092 --http 127.0.0.1:9192
  regent broker --id 2 --listen :9092 --advertise b2.example.com:9092 --rack east \
    --tls-cert node.pem --tls-key node.key --tls-ca ca.pem --node-identity node --admin-identity ops`,
		Args: takes(0, 0),
	}
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		if cmd.Flags().Changed("id") && flags.id == "" {
			return usagef("--id is empty; leave it out to have the store generate an id")
		}
		if flags.sessionGiven = cmd.Flags().Changed("session-timeout"); cmd.Flags().Changed("fail-after") && (cfg.FailAfter < 100*time.Millisecond || !flags.detect) {
			return usagef("--fail-after must be at least 100ms, and cannot go with --detect-failures=false")
		}
		if cfg.Capacity == 0 || amount.ValidateCapacity(cfg.Capacity) != nil {
			return usagef("--capacity must be a number above 0, such as 2 for a broker of twice the size")
		}
		if err := a.completeConfig(&cfg, flags); err != nil {
			return err
		}
		return a.runBroker(ctx, cfg, flags)
	})
	f := cmd.Flags()
	f.StringVar(&flags.id, "id", "", "the broker's id, a `NUMBER` (default: a new one from the store, from 1001)")
	f.StringVar(&cfg.Listen, "listen", "", "`HOST:PORT` to serve on")
	f.StringVar(&cfg.Advertise, "advertise", "", "`HOST:PORT` at which other nodes and clients reach this node (default: --listen)")
	f.StringVar(&cfg.ListenerName, "listener-name", "", "the listener's `NAME`, to match that of Kafka brokers")
	f.StringVar(&cfg.Rack, "rack", "", "the `NAME` of this broker's rack; give one to all brokers or to none")
	f.Float64Var(&cfg.Capacity, "capacity", 1, "this broker's size relative to the others, for the balancer")
	f.StringArrayVar(&cfg.Serves, "serves", nil, "a single-owner `TOPIC` whose shards this node takes; repeat for more (default: all)")
	f.StringVar(&flags.role, "role", "both", "both, broker (never controller) or controller (never given replicas)")
	f.StringVar((*string)(&cfg.Layout), "layout", "", "the layout of a new cluster: kafka or compact (default: the store's, or kafka)")
	f.DurationVar(&cfg.SessionTimeout, "session-timeout", 18*time.Second, "how long the store keeps this node's session while the node is silent")
	f.DurationVar(&cfg.FailAfter, "fail-after", 0, "how long this node may leave heartbeats unanswered before it counts as failed (default: --session-timeout if given, else 3s)")
	f.BoolVar(&flags.detect, "detect-failures", true, "take part in heartbeats; if false, this node fails only when its session ends, and watches no other")
	f.DurationVar(&cfg.CatchUp, "catch-up", 0, "as leader, how long to keep a live follower out of the ISR, as if it were copying data")
	f.BoolVar(&flags.autoRebalance, "auto-rebalance", true, "as controller, give partitions back to their preferred leaders")
	f.DurationVar(&cfg.Controller.RebalanceInterval, "rebalance-interval", 300*time.Second, "as controller, how often to check for partitions that their preferred replica does not lead")
	f.BoolVar(&flags.deleteTopic, "topic-deletion", true, "as controller, allow topics to be deleted")
	f.StringArrayVar(&cfg.NodeIdentities, "node-identity", nil, "a certificate `NAME` that may act as a node; repeat for more")
	f.StringArrayVar(&cfg.AdminIdentities, "admin-identity", nil, "a certificate `NAME` that may ask for changes; repeat for more")
	f.StringVar(&flags.next.url, "next-store", "", "the `URL` of the store that the cluster may migrate to")
	flags.next.addCredentials(f, "next-store", "the next store")
	plaintextFlag(cmd, &cfg.AllowPlaintext)
	flags.http.addFlags(f)
	f.BoolVar(&flags.child, "demo-child", false, "ignore Ctrl-C, and exit when standard input closes")
	f.Lookup("demo-child").Hidden = true
	return cmd
}

func plaintextFlag(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-plaintext", false, "listen beyond loopback without TLS, open to anyone who can connect")
}

func (a *app) completeConfig(cfg *regent.Config, flags brokerFlags) (err error) {
	cfg.ID = regent.AutoID
	if flags.id != "" {
		if cfg.ID, err = parseBrokerID(flags.id); err != nil {
			return err
		}
	}
	if cfg.Role, err = regent.ParseRole(flags.role); err != nil {
		return asUsage(err)
	}
	if err := cfg.Layout.Validate(); err != nil {
		return asUsage(err)
	}
	switch _, _, badAdvertise := net.SplitHostPort(cfg.Advertise); {
	case cfg.Advertise != "" && badAdvertise != nil:
		return usagef("--advertise must be HOST:PORT, not %.80q", cfg.Advertise)
	case cfg.SessionTimeout <= 0 || cfg.Controller.RebalanceInterval <= 0:
		return usagef("--session-timeout and --rebalance-interval must be above 0")
	case cfg.CatchUp < 0:
		return usagef("--catch-up cannot be negative")
	case len(cfg.NodeIdentities)+len(cfg.AdminIdentities) > 0 && a.nodeTLS.ca == "":
		return usagef("--node-identity and --admin-identity name certificates, so they need --tls-cert, --tls-key and --tls-ca")
	}
	if err := cmp.Or(a.checkListen(cfg.Listen, cfg.AllowPlaintext), flags.http.check()); err != nil {
		return err
	}
	cfg.Controller.DisableAutoRebalance, cfg.Controller.DisableTopicDeletion = !flags.autoRebalance, !flags.deleteTopic
	if cfg.DisableFailureDetection = !flags.detect; !flags.sessionGiven {
		cfg.SessionTimeout = 0 // The default is the same, but only a given one is also the limit for silence.
	}
	cfg.Schema = schema.Kafka()
	a.logLevel = cmp.Or(a.logLevel, "info")
	cfg.Logger = a.logger()
	cfg.TLS, err = a.nodeTLS.load(cfg.Logger)
	return err
}

func (a *app) runBroker(ctx context.Context, cfg regent.Config, flags brokerFlags) error {
	if flags.child {
		signal.Ignore(os.Interrupt)
		go func() {
			_, _ = io.Copy(io.Discard, a.stdin) // it ends when the demo does, however that ends
			os.Exit(exitFailure)
		}()
	}
	store, err := a.openStore()
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	monitor, httpAddress := observe.New(), ""
	if flags.http.address != "" {
		// First, so that a taken port writes nothing and a slow start answers probes.
		var stop func()
		if httpAddress, stop, err = flags.http.serve(monitor, cfg.Logger); err != nil {
			return err
		}
		defer stop()
	}
	if flags.next.url != "" {
		next, err := flags.next.open(a.config, cfg.Logger)
		if err != nil {
			return fmt.Errorf("--next-store: %w", err)
		}
		defer func() { _ = next.Close() }()
		cfg.NextStore = monitor.Measure(next)
	}
	node, err := regent.Start(ctx, monitor.Measure(store), cfg)
	if err != nil {
		return err
	}
	monitor.Watch(node)
	err = a.announce(struct {
		ID        cluster.BrokerID `json:"id"`
		Address   string           `json:"address"`
		ClusterID string           `json:"cluster_id"`
		HTTP      string           `json:"http,omitempty"`
	}{node.ID(), node.Address(), node.ClusterID(), httpAddress}, func() {
		a.out.linef("Broker %d is serving at %s, on %v.", node.ID(), node.Address(), store)
		if httpAddress != "" {
			a.out.linef("Its metrics are at http://%s/metrics.", httpAddress)
		}
	})
	if err != nil {
		cfg.Logger.Warn("cannot write to standard output", "error", err)
	}
	select {
	case <-node.Done():
		return fmt.Errorf("broker %d stopped: %w", node.ID(), node.Err())
	case <-ctx.Done():
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.timeout)
	defer cancel()
	stranded, err := node.Shutdown(leaving)
	if len(stranded) > 0 {
		cfg.Logger.Warn("no other replica could take over these partitions", "count", len(stranded), "partitions", some(stranded))
	}
	if err != nil {
		return fmt.Errorf("broker %d stopped without a full handover: %w", node.ID(), err)
	}
	return nil
}
