package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/kafkawire"
)

const (
	demoTopic      = "orders"
	demoBrokers    = 3
	demoPartitions = 6
)

func (a *app) demoCommand() *cobra.Command {
	d := &demo{app: a}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start three brokers, kill the controller, and check the repair",
		Long: `Start three brokers, kill the controller, and check the repair.

It runs on an embedded store or, with --store, in a scratch root of yours. It
ignores REGENT_STORE, and leaves no process, file or node behind.`,
		Example: `  regent demo
  regent demo --store zk://127.0.0.1:2181`,
		Args: takes(0, 0),
	}
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		if d.sessionTimeout <= 0 {
			return usagef("--session-timeout must be above 0")
		}
		for _, name := range []string{"session-timeout", "detect-failures"} {
			if f := cmd.Flags().Lookup(name); f.Changed {
				d.brokerFlags = append(d.brokerFlags, "--"+name+"="+f.Value.String())
			}
		}
		ctx, release := holdSignals(ctx)
		defer release()
		if err := d.onStore(ctx); ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		return a.result(d.outcome, func() { a.out.tonef(good, "All checks passed, and everything is cleaned up.") })
	})
	cmd.Flags().DurationVar(&d.sessionTimeout, "session-timeout", regent.DefaultSessionTimeout, "the brokers' session timeout")
	cmd.Flags().BoolVar(&d.detect, "detect-failures", true, "if false, wait for the session to time out, as Kafka does")
	return cmd
}

type demo struct {
	*app
	sessionTimeout time.Duration
	detect         bool
	// brokerFlags are those that were given for the brokers.
	brokerFlags []string
	url         storeURL
	client      *client.Client
	children    []*child
	outcome     struct {
		Store  string              `json:"store"`
		Killed cluster.BrokerID    `json:"killed"`
		Before *client.Description `json:"before"`
		After  *client.Description `json:"after"`
		// Seconds is the time from the kill until every live broker served the new leaders.
		Seconds float64 `json:"seconds"`
	}
}

// onStore runs the demo on the user's store, or else on one of its own.
func (d *demo) onStore(ctx context.Context) error {
	if d.store.url != "" || d.config.Embed == nil {
		u, err := d.storeURL()
		if err != nil {
			return err
		}
		return d.inScratchRoot(ctx, u, "demo", func(scratch storeURL) error { return d.run(ctx, scratch) })
	}
	return d.onEmbedded(ctx, "demo", func(u storeURL) error { return d.run(ctx, u) })
}

func (d *demo) run(ctx context.Context, u storeURL) error {
	d.url, d.outcome.Store = u, u.String()
	store, err := d.open(u)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	if d.client, err = client.Connect(ctx, store, client.Config{Timeout: d.timeout, Logger: d.logger()}); err != nil {
		return err
	}
	defer func() {
		for _, c := range d.children {
			c.kill()
		}
	}()
	for _, step := range []func(context.Context) error{d.startBrokers, d.createTopic, d.killController} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// show prints a step of the story, which under --json is only progress.
func (d *demo) show(title string, body func(*printer)) error {
	p := d.out
	if d.json {
		p = newPrinter(d.stderr)
	}
	p.tonef(heading, "%s", title)
	body(p)
	p.linef("")
	return p.flush()
}

func (d *demo) startBrokers(ctx context.Context) error {
	for id := range cluster.BrokerID(demoBrokers) {
		c, err := d.startChild(id + 1)
		if err != nil {
			return err
		}
		d.children = append(d.children, c)
	}
	up, err := d.await(ctx, func(now *client.Description) error {
		live := slices.DeleteFunc(slices.Clone(now.Brokers), func(b client.Broker) bool { return !b.Live })
		if len(live) != demoBrokers || now.Controller == cluster.NoBroker {
			return fmt.Errorf("%d of %d brokers are registered, and the controller is %s", len(live), demoBrokers, orNone(now.Controller))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if up.ControllerEpoch != 1 {
		return fmt.Errorf("the first controller has epoch %d, not 1", up.ControllerEpoch)
	}
	return d.show(fmt.Sprintf("1. Three broker processes on %s", d.outcome.Store), func(p *printer) {
		var rows []row
		for i, b := range up.Brokers {
			rows = append(rows, cells(plain, b.ID, d.children[i].pid(), b.Endpoints[0].Address()))
		}
		p.table("BROKER PID ADDRESS", rows)
		p.linef("They elected broker %d as controller, with epoch %d.", up.Controller, up.ControllerEpoch)
	})
}

func (d *demo) createTopic(ctx context.Context) error {
	_, err := d.client.CreateTopic(ctx, cluster.NewTopic{Name: demoTopic, Partitions: demoPartitions, ReplicationFactor: demoBrokers})
	if err != nil {
		return err
	}
	if d.outcome.Before, err = d.await(ctx, func(now *client.Description) error { return checkLeaders(now, cluster.NoBroker) }); err != nil {
		return err
	}
	return d.show(fmt.Sprintf("2. Topic %s, with a leader for each partition", demoTopic), func(p *printer) {
		p.printPartitions(d.outcome.Before.Topics[0])
	})
}

func (d *demo) killController(ctx context.Context) error {
	before := d.outcome.Before
	victim := d.children[before.Controller-1]
	d.outcome.Killed = victim.id
	killed := time.Now()
	victim.kill()
	err := d.show(fmt.Sprintf("3. kill -9 %d (broker %d, the controller)", victim.pid(), victim.id), func(p *printer) {
		if d.detect {
			p.linef("Its connections break, and the others find its port closed. Its session would last for %v.", d.sessionTimeout)
		} else {
			p.linef("The store notices when its session times out, after about %v.", d.sessionTimeout)
		}
	})
	if err != nil {
		return err
	}
	after, err := d.await(ctx, func(now *client.Description) error { return checkRepair(before, now) })
	if err != nil {
		return err
	}
	d.outcome.After, d.outcome.Seconds = after, time.Since(killed).Seconds()
	return d.show(fmt.Sprintf("4. Repaired %.2f s after the kill", d.outcome.Seconds), func(p *printer) {
		p.linef("Broker %d is the controller, with epoch %d.", after.Controller, after.ControllerEpoch)
		p.printPartitions(after.Topics[0])
		for i, was := range before.Topics[0].Partitions {
			if now := after.Topics[0].Partitions[i]; now.Leader != was.Leader {
				p.linef("%s-%d has a new leader: %d, the first live member of its ISR.", demoTopic, now.ID, now.Leader)
			}
		}
		p.linef("Both remaining brokers serve this same metadata.")
	})
}

// checkLeaders wants each partition led by its first replica, with all in sync,
// as if the dead broker were not listed.
func checkLeaders(now *client.Description, dead cluster.BrokerID) error {
	if len(now.Topics) != 1 || len(now.Topics[0].Partitions) != demoPartitions {
		return fmt.Errorf("topic %s does not have its %d partitions", demoTopic, demoPartitions)
	}
	for _, p := range now.Topics[0].Partitions {
		live := slices.DeleteFunc(slices.Clone(p.Replicas), func(id cluster.BrokerID) bool { return id == dead })
		if len(p.Replicas) != demoBrokers || p.Leader != live[0] || !slices.Equal(slices.Sorted(slices.Values(p.ISR)), slices.Sorted(slices.Values(live))) {
			return fmt.Errorf("partition %d on %v has leader %d and ISR %v; expected %d and %v", p.ID, p.Replicas, p.Leader, p.ISR, live[0], live)
		}
	}
	return nil
}

func checkRepair(before, now *client.Description) error {
	dead := before.Controller
	if now.Controller == cluster.NoBroker || now.Controller == dead || now.ControllerEpoch != before.ControllerEpoch+1 {
		return fmt.Errorf("the controller is %s with epoch %d; expected a survivor with epoch %d", orNone(now.Controller), now.ControllerEpoch, before.ControllerEpoch+1)
	}
	if err := checkLeaders(now, dead); err != nil {
		return err
	}
	for i, was := range before.Topics[0].Partitions {
		if p := now.Topics[0].Partitions[i]; p.LeaderEpoch <= was.LeaderEpoch {
			return fmt.Errorf("the leader epoch of partition %d did not rise from %d", p.ID, was.LeaderEpoch)
		}
	}
	return nil
}

// checkServed wants every live broker to serve what the store holds.
func checkServed(ctx context.Context, stored *client.Description) error {
	for _, b := range stored.Brokers {
		if !b.Live || b.Failure != nil {
			continue
		}
		served, err := metadataAt(ctx, b.Endpoints[0].Address())
		if err != nil {
			return fmt.Errorf("ask broker %d: %w", b.ID, err)
		}
		same := slices.EqualFunc(served.Topics, stored.Topics, func(a cluster.Topic, b client.Topic) bool {
			return slices.EqualFunc(a.Partitions, b.Partitions, func(a, b cluster.Partition) bool {
				return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && slices.Equal(a.ISR, b.ISR)
			})
		})
		unknown := slices.ContainsFunc(stored.Brokers, func(b client.Broker) bool {
			return b.Live && !slices.ContainsFunc(served.Brokers, func(known cluster.Broker) bool { return known.ID == b.ID })
		})
		if !same || unknown || served.Controller != stored.Controller {
			return fmt.Errorf("the metadata of broker %d differs from the store's", b.ID)
		}
	}
	return nil
}

func metadataAt(ctx context.Context, address string) (*cluster.MetadataResponse, error) {
	conn, err := kafkawire.New(kafkawire.Config{}).Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, &cluster.MetadataRequest{})
}

// await returns the cluster once it passes check, in the store and on every broker.
func (d *demo) await(ctx context.Context, check func(*client.Description) error) (*client.Description, error) {
	limit := d.timeout + d.sessionTimeout
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for {
		now, err := d.client.Describe(ctx)
		if err == nil {
			err = check(now)
		}
		if err == nil {
			err = checkServed(ctx, now)
		}
		if err == nil {
			return now, nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		for _, c := range d.children {
			if err := c.failure(); err != nil {
				return nil, err
			}
		}
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return nil, fmt.Errorf("a check still fails after %v: %w", limit, last)
		}
	}
}
