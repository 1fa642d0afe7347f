package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) serveCommand() *cobra.Command {
	var (
		cfg            EmbeddedConfig
		allowPlaintext bool
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run an embedded store on a folder, until interrupted",
		Long: `Run an embedded store on a folder, until interrupted.

It is one server with durable data. With --tls-cert, --tls-key and --tls-ca it
speaks TLS, and admits only clients with a certificate from that authority.`,
		Example: `  regent store serve
  regent store serve --dir /var/lib/regent --listen 127.0.0.1:23790`,
		Args: takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error {
			if a.config.Embed == nil {
				return errors.New("this program has no embedded store")
			}
			if cfg.Dir == "" {
				return usagef("--dir is empty")
			}
			if err := a.checkListen(cfg.Listen, allowPlaintext); err != nil {
				return err
			}
			cfg.CertFile, cfg.KeyFile, cfg.CAFile = a.nodeTLS.cert, a.nodeTLS.key, a.nodeTLS.ca
			server, err := a.config.Embed(ctx, cfg)
			if err != nil {
				return err
			}
			defer server.Stop()
			err = a.announce(map[string]string{"url": server.URL, "dir": cfg.Dir}, func() {
				a.out.linef("Serving %s, with its data in %s.", server.URL, cfg.Dir)
			})
			if err != nil {
				return err
			}
			select {
			case <-server.Done:
				return errors.New("the store stopped by itself")
			case <-ctx.Done():
				return nil
			}
		}),
	}
	cmd.Flags().StringVar(&cfg.Dir, "dir", "regent-store", "the `FOLDER` for its data")
	cmd.Flags().StringVar(&cfg.Listen, "listen", "127.0.0.1:2379", "`HOST:PORT` to serve on")
	plaintextFlag(cmd, &allowPlaintext)
	return cmd
}
