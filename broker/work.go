package broker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

var errGoexit = errors.New("the handler ended the goroutine that calls it")

// Go does the change's work on a goroutine of its own, in place of [Change.Later].
// Other partitions do not wait for it. It begins once the work of the partition's
// earlier changes has returned, and is skipped if the role has ended by then.
// Call it in the handler, at most once.
//
// ctx is [Change.Context]. The change is done when work returns nil, or calls
// ready and goes on, to lead or follow until ctx ends. An error or a panic is
// passed to [Change.Fail]. The node's Close waits for work as for the handler,
// and a shard's handover waits for it too.
func (c *Change) Go(work func(ctx context.Context, ready func()) error) {
	d, finish, ctx := c.dispatcher, c.Later(), c.Context()
	returned := make(chan struct{})
	d.mu.Lock()
	earlier := d.working[c.TopicPartition]
	d.working[c.TopicPartition] = returned
	d.mu.Unlock()

	d.work.Go(func() {
		err := errGoexit
		defer func() {
			if cause := recover(); cause != nil {
				d.replicas.log.Error("a change's work panicked", "partition", c.TopicPartition, "panic", cause, "stack", string(debug.Stack()))
				err = fmt.Errorf("the handler panicked: %v", cause)
			}
			finish(err)
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.working[c.TopicPartition] == returned {
				delete(d.working, c.TopicPartition)
			}
			if close(returned); c.tenure != nil {
				d.replicas.shards.finished.send()
			}
		}()
		if earlier != nil {
			<-earlier
		}
		if ctx.Err() != nil {
			err = nil // nobody awaits this change any more
			return
		}
		err = work(ctx, func() { finish(nil) })
	})
}
