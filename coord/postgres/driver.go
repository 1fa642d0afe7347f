package postgres

import (
	"cmp"
	"context"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/regent/regent/coord"
)

// driver holds connections only while it has sessions.
type driver struct {
	dialer   *dialer
	borrowed *pgxpool.Pool
	log      hclog.Logger

	mu     sync.Mutex
	client *client // nil without sessions
	users  int
}

// client is what a driver's sessions share.
type client struct {
	pool     *pool
	listener *listener
	reaper   *reaper
	borrowed *pgxpool.Pool
	stop     context.CancelFunc

	starting chan struct{} // a lock that can be given up, which guards started
	started  bool
}

func (d *driver) String() string { return d.dialer.name }

func (*driver) Close() error { return nil }

func (d *driver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	c := newConn(d.join(cmp.Or(d.log, cfg.Logger)), cfg.Timeout, d.leave)
	if err := c.open(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (d *driver) join(log hclog.Logger) *client {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users++; d.client == nil {
		life, stop := context.WithCancel(context.Background())
		p := newPool(life, d.dialer, log)
		r := newReaper(p)
		d.client = &client{
			pool: p, reaper: r, listener: &listener{pool: p, reaper: r},
			borrowed: d.borrowed, stop: stop, starting: make(chan struct{}, 1),
		}
	}
	return d.client
}

func (d *driver) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users--; d.users == 0 {
		d.client.stop()
		d.client.pool.dropIdle()
		d.client = nil
	}
}

// start makes the client listen and reap, unless it does already.
func (c *client) start(ctx context.Context) error {
	select {
	case c.starting <- struct{}{}:
		defer func() { <-c.starting }()
	case <-ctx.Done():
		return classify(ctx.Err())
	}
	if c.started {
		return nil
	}
	l, err := c.listener.connect(ctx)
	if err != nil {
		return err
	}
	c.started = true
	go c.listener.run(c.pool.life, l)
	go c.reaper.run(c.pool.life)
	return nil
}
