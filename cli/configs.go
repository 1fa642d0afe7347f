package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (a *app) configsCommand() *cobra.Command {
	cmd := group("configs", "Read and change the settings of topics, brokers, clients and users",
		a.configsGetCommand(),
		a.configsEditCommand(cluster.EditSet, &cobra.Command{
			Use:   "set TYPE NAME KEY=VALUE...",
			Short: "Set one or more settings; if one is refused, none is changed",
			Example: `  regent configs set topics orders min.insync.replicas=2 retention.ms=86400000
  regent configs set brokers '<default>' unclean.leader.election.enable=false`,
		}),
		a.configsEditCommand(cluster.EditUnset, &cobra.Command{
			Use:     "unset TYPE NAME KEY...",
			Short:   "Remove settings",
			Example: "  regent configs unset topics orders retention.ms",
		}))
	for _, sub := range cmd.Commands() {
		sub.Long = sub.Short + ".\n\nTYPE is topics, brokers, clients or users. Except for topics, the NAME\n'<default>' holds the type's defaults."
		sub.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return []string{"topics", "brokers", "clients", "users"}, cobra.ShellCompDirectiveNoFileComp
		}
	}
	return cmd
}

// parseEntity takes the type in the singular too.
func parseEntity(kind, name string) (cluster.Entity, error) {
	if slices.Contains([]string{"topic", "broker", "client", "user"}, kind) {
		kind += "s"
	}
	e := cluster.Entity{Type: cluster.EntityType(kind), Name: name}
	return e, asUsage(e.Validate())
}

type entitySettings struct {
	cluster.Entity
	Settings cluster.Settings `json:"settings"`
	Withheld []string         `json:"withheld,omitempty"`
}

// withheldText follows a sensitive key. With no "=" before it, a script cannot take it for the value.
const withheldText = "(sensitive, withheld)"

func (p *printer) printSettings(prefix string, s cluster.Settings, withheld []string) {
	for _, key := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(withheld), maps.Keys(s)))) {
		if value, shown := s[key]; shown {
			p.linef("%s%s=%s", prefix, key, value)
		} else {
			p.linef("%s%s %s", prefix, key, withheldText)
		}
	}
}

func (a *app) showSettings(ctx context.Context, c *client.Client, e cluster.Entity) error {
	read, err := c.AllSettings(ctx, e.Type, e.Name)
	if err != nil {
		return err
	}
	found := read[0]
	if found.Err != nil {
		return found.Err
	}
	return a.result(entitySettings{e, found.Settings, found.Withheld}, func() {
		if a.out.printSettings("", found.Settings, found.Withheld); len(found.Settings)+len(found.Withheld) == 0 {
			a.progressf("%v has no settings of its own.", e)
		}
	})
}

func (a *app) showAllSettings(ctx context.Context, c *client.Client, kind cluster.EntityType) error {
	read, err := c.AllSettings(ctx, kind)
	if err != nil {
		return err
	}
	all, unreadable := []entitySettings{}, listError{summary: "some settings cannot be read:"}
	for _, found := range read {
		if found.Err != nil {
			unreadable.items = append(unreadable.items, found.Entity.String()+": "+found.Err.Error())
		} else if len(found.Settings)+len(found.Withheld) > 0 {
			all = append(all, entitySettings{found.Entity, found.Settings, found.Withheld})
		}
	}
	err = a.result(all, func() {
		for _, found := range all {
			a.out.printSettings(found.Name+"  ", found.Settings, found.Withheld)
		}
	})
	if err == nil && len(unreadable.items) > 0 {
		return unreadable
	}
	return err
}

func (a *app) configsGetCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "get TYPE [NAME]",
		Short: "Show the stored settings of one entity, or of all of a type",
		Example: `  regent configs get topics orders
  regent configs get topics orders --all
  regent configs get users`,
		Args: takes(1, 2),
		RunE: action(func(ctx context.Context, args []string) error {
			// Without a name, one that suits every type stands in while the type is checked.
			e, err := parseEntity(args[0], append(args[1:], "0")[0])
			if err != nil {
				return err
			}
			if all && len(args) == 1 {
				return usagef("--all needs the NAME of one entity")
			}
			return a.withClient(ctx, func(c *client.Client) error {
				if all {
					return showSettingsInForce(ctx, a, c, e)
				}
				if len(args) == 1 {
					return a.showAllSettings(ctx, c, e.Type)
				}
				return a.showSettings(ctx, c, e)
			})
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "ask a running node for the defaults too, with each declared key's type and meaning")
	return cmd
}

func (a *app) configsEditCommand(op cluster.EditOp, cmd *cobra.Command) *cobra.Command {
	cmd.Args = takes(3, -1)
	var parser settingsParser
	parser.addFlag(cmd.Flags())
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		e, err := parseEntity(args[0], args[1])
		if err != nil {
			return err
		}
		var keys []string
		var values cluster.Settings
		if parser.entity = e.Type; op == cluster.EditSet {
			values, err = parser.parse(args[2:])
			keys = slices.Sorted(maps.Keys(values))
		} else {
			keys, err = parser.keys(args[2:])
		}
		if err != nil {
			return err
		}
		change := cluster.SettingsChange{Entity: e}
		for _, key := range keys {
			change.Edits = append(change.Edits, cluster.Edit{Op: op, Key: key, Value: values[key]})
		}
		return a.withClient(ctx, func(c *client.Client) error {
			if err := c.ChangeSettings(ctx, change); err != nil {
				return err
			}
			return a.showSettings(ctx, c, e)
		})
	})
	return cmd
}
