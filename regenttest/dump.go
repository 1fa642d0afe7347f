package regenttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

const (
	keptLines        = 2000
	dumpedLines      = 150
	dumpedPartitions = 30
	dumpPatience     = 10 * time.Second
)

// logTail keeps the latest lines of a log. hclog writes one at a time.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (l *logTail) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) == 2*keptLines {
		l.lines = slices.Delete(l.lines, 0, keptLines)
	}
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logTail) last(n int) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines[max(0, len(l.lines)-n):])
}

// Dump describes the nodes, what the store holds and the end of the nodes'
// logs, for a person who is looking for the cause of a failure.
func (c *Cluster) Dump() string {
	var out strings.Builder
	out.WriteString("nodes:\n")
	for _, p := range c.processes() {
		fmt.Fprintf(&out, "  %d: %s\n", p.id, p.describe())
	}
	ctx, cancel := context.WithTimeout(context.Background(), dumpPatience)
	defer cancel()
	if d, err := c.client.Describe(ctx); err != nil {
		fmt.Fprintf(&out, "store: %v\n", err)
	} else {
		dumpStore(&out, d)
	}
	out.WriteString("log:\n")
	for _, line := range c.logs.last(dumpedLines) {
		out.WriteString("  " + line)
	}
	return out.String()
}

func (p *process) describe() string {
	node := p.node.Load()
	switch {
	case closed(p.Died()):
		return "stopped"
	case node == nil:
		return "starting"
	case closed(node.Done()):
		return fmt.Sprint("stopped by itself: ", node.Err())
	}
	return fmt.Sprintf("paused %t, active %t, health %+v", p.Paused(), node.ControllerStats().Active, node.Health())
}

func dumpStore(out *strings.Builder, d *client.Description) {
	var live []cluster.BrokerID
	for _, b := range d.Brokers {
		if b.Live {
			live = append(live, b.ID)
		}
	}
	fmt.Fprintf(out, "store: controller %d, epoch %d, registered %v\n", d.Controller, d.ControllerEpoch, live)
	partitions := 0
	for _, t := range d.Topics {
		for i := range t.Partitions {
			if partitions++; partitions <= dumpedPartitions {
				fmt.Fprintf(out, "  %q-%d: %s, deleting %t\n", t.Name, i, showPartition(&t.Partitions[i]), t.Deleting)
			}
		}
	}
	if partitions > dumpedPartitions {
		fmt.Fprintf(out, "  and %d more partitions\n", partitions-dumpedPartitions)
	}
	for _, list := range []struct {
		name  string
		notes []cluster.Note
	}{{"waiting", d.Report.Waiting}, {"unreadable", d.Report.Unreadable}, {"dropped", d.Report.Dropped}} {
		for _, note := range list.notes {
			fmt.Fprintf(out, "  %s: %q: %q\n", list.name, note.Subject, note.Text)
		}
	}
}

// showPartition lists a partition's facts, with the ISR sorted.
func showPartition(p *cluster.Partition) string {
	return fmt.Sprintf("leader %d, isr %v, epoch %d, replicas %v, adding %v, removing %v, queued %v, controller %d, recovering %t",
		p.Leader, slices.Sorted(slices.Values(p.ISR)), p.LeaderEpoch, p.Replicas, p.Adding, p.Removing, p.Queued, p.ControllerEpoch, p.Recovering)
}
