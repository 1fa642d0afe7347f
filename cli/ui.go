package cli

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/statuspage"
)

// pageServer leaves room for the requests that wait for a change, which take up to a minute.
var pageServer = httpServer{flag: "--listen", maxConnections: 1024, writeTimeout: 2 * time.Minute}

// uiCommand is "regent ui".
type uiCommand struct {
	app      *app
	listen   string
	public   bool
	interval time.Duration
}

func (u *uiCommand) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the status page, and the same facts as JSON",
		Long: `Serve the status page at /, and the same facts as JSON under /v1/, until interrupted.

It changes nothing, and has no login. However many people look, it reads the store
as often as it would for one, and it reads nothing while nobody looks.`,
		Example: `  regent ui
  regent ui --listen :8080 --allow-public-http`,
		Args: takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error {
			if u.interval <= 0 {
				return usagef("--interval must be above 0")
			}
			if err := pageServer.checkAddress(u.listen, u.public); err != nil {
				return err
			}
			return u.app.withClient(ctx, func(c *client.Client) error { return u.serve(ctx, c) })
		}),
	}
	cmd.Flags().StringVar(&u.listen, "listen", "127.0.0.1:8080", "`HOST:PORT` to serve on")
	cmd.Flags().BoolVar(&u.public, "allow-public-http", false, "serve beyond loopback and under any host name, where anyone who can connect can read it")
	cmd.Flags().DurationVar(&u.interval, "interval", time.Second, "the least time between two reads of the cluster")
	return cmd
}

func (u *uiCommand) serve(ctx context.Context, c *client.Client) error {
	log := u.app.logger()
	page, err := statuspage.New(c.WithProgress(func(client.Stage) {}), statuspage.Config{Interval: u.interval, Logger: log})
	if err != nil {
		return err
	}
	defer func() { _ = page.Close() }()
	var handler http.Handler = page
	if !u.public {
		handler = loopbackNamesOnly(page)
	}
	address, stop, err := pageServer.serve(u.listen, handler, log)
	if err != nil {
		return err
	}
	defer stop()
	link := "http://" + address + "/"
	err = u.app.announce(map[string]string{"url": link}, func() { u.app.out.linef("The status page is at %s", link) })
	if err == nil {
		<-ctx.Done()
	}
	return err
}

// loopbackNamesOnly keeps out a web site that points its own name at loopback, which would let
// its scripts read the cluster through the operator's browser.
func loopbackNamesOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "This page answers only under a loopback address, unless it is started with --allow-public-http.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
