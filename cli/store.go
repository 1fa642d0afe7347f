package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/metastore"
)

func (a *app) storeCommand() *cobra.Command {
	return group("store", "Read and edit the store's tree, or run an embedded store",
		a.lsCommand(), a.getCommand(), a.setCommand(), a.rmCommand(), a.serveCommand())
}

// onNode is onTree for work that takes one step, which --timeout bounds.
func (a *app) onNode(ctx context.Context, node string, work func(context.Context, *coord.Session, string) error) error {
	return a.onTree(ctx, node, func(s *coord.Session, node string) error {
		return a.inStep(ctx, func(ctx context.Context) error { return work(ctx, s, node) })
	})
}

// onTree checks a path and calls work with a session.
func (a *app) onTree(ctx context.Context, node string, work func(*coord.Session, string) error) error {
	if len(node) > 2 {
		node = strings.TrimSuffix(node, "/")
	}
	if err := coord.ValidatePath(node); err != nil {
		return asUsage(err)
	}
	u, err := a.storeURL()
	if err != nil {
		return err
	}
	return a.withSession(ctx, u, func(store *coord.Store, s *coord.Session) error {
		err := work(s, node)
		if errors.Is(err, coord.ErrNoNode) {
			return fmt.Errorf("there is no node %s in %v", node, store)
		}
		return err
	})
}

func (a *app) lsCommand() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use:   "ls [PATH]",
		Short: "List the children of a store node",
		Example: `  regent store ls /brokers/ids
  regent store ls / --recursive`,
		Args: takes(0, 1),
		RunE: action(func(ctx context.Context, args []string) error {
			return a.onTree(ctx, append(args, "/")[0], func(s *coord.Session, node string) error {
				list := a.children
				if recursive {
					list = a.descendants
				}
				names, err := list(ctx, s, node)
				if err != nil {
					return err
				}
				return a.result(append([]string{}, names...), func() {
					for _, name := range names {
						a.out.linef("%s", name)
					}
				})
			})
		}),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "list the paths of all nodes below")
	return cmd
}

// nodeResult has Data if the bytes are UTF-8, and Base64 otherwise.
type nodeResult struct {
	Path      string        `json:"path"`
	Data      *string       `json:"data,omitempty"`
	Base64    []byte        `json:"data_base64,omitempty"`
	Version   coord.Version `json:"version"`
	Created   coord.Stamp   `json:"created"`
	Ephemeral bool          `json:"ephemeral"`
	// Packed is the content of a node of the compact layout, and Damage why that cannot be read.
	Packed json.RawMessage `json:"packed,omitempty"`
	Damage string          `json:"damage,omitempty"`
}

func (a *app) getCommand() *cobra.Command {
	var raw bool
	cmd := &cobra.Command{
		Use:   "get PATH",
		Short: "Print a store node's data, with control characters escaped and a packed node as JSON; --json adds its version",
		Example: `  regent store get /controller
  regent store get /brokers/topics/orders --raw > orders.json`,
		Args: takes(1, 1),
		RunE: action(func(ctx context.Context, args []string) error {
			if raw && a.json {
				return usagef("give either --raw or --json")
			}
			return a.onNode(ctx, args[0], func(ctx context.Context, s *coord.Session, node string) error {
				n, err := s.Get(ctx, node)
				if err != nil {
					return err
				}
				text := string(n.Data)
				result := nodeResult{Path: node, Data: &text, Version: n.Version, Created: n.Created, Ephemeral: n.Owner != 0}
				if !utf8.Valid(n.Data) {
					result.Data, result.Base64 = nil, n.Data
				}
				var damage error
				if result.Packed, damage = metastore.ShowPacked(n.Data); damage != nil && !raw && !a.json {
					return fmt.Errorf("the packed node %s is damaged: %w; --raw prints its bytes", node, damage)
				} else if damage != nil {
					result.Damage = damage.Error()
				}
				return a.result(result, func() {
					if raw {
						a.out.raw(text)
					} else if result.Packed != nil {
						a.out.raw(escape(string(result.Packed), "") + "\n")
					} else if text != "" {
						a.out.raw(escape(strings.TrimSuffix(text, "\n"), "\n\t") + "\n")
					}
				})
			})
		}),
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "print exactly the stored bytes")
	return cmd
}

func (a *app) setCommand() *cobra.Command {
	var ifVersion int32
	cmd := &cobra.Command{
		Use:   "set PATH VALUE",
		Short: "Write a store node, creating it and its parents if needed; a VALUE of - reads standard input",
		Example: `  regent store set /admin/delete_topics/orders ''
  regent store set /brokers/topics/orders - --if-version 3 < orders.json`,
		Args: takes(2, 2),
	}
	cmd.RunE = action(func(ctx context.Context, args []string) (err error) {
		if cmd.Flags().Changed("if-version") && ifVersion < 0 {
			return usagef("--if-version cannot be negative")
		}
		data := []byte(args[1])
		if args[1] == "-" {
			if data, err = a.readInput(ctx, "-"); err != nil {
				return err
			}
		}
		return a.onNode(ctx, args[0], func(ctx context.Context, s *coord.Session, node string) error {
			verb := "Overwrote"
			results, err := s.Commit(ctx, coord.Set(node, data, coord.Version(ifVersion)))
			if errors.Is(err, coord.ErrNoNode) && ifVersion < 0 {
				verb = "Created"
				// With its data from the start: a watcher must not see the node empty.
				if err = s.EnsurePath(ctx, path.Dir(node)); err == nil {
					results, err = s.Commit(ctx, coord.Create(node, data))
				}
			}
			if err != nil {
				return err
			}
			return a.result(struct {
				Path    string        `json:"path"`
				Version coord.Version `json:"version"`
			}{node, results[0].Version}, func() {
				a.out.linef("%s %s: %s, version %d.", verb, node, count(len(data), "byte"), results[0].Version)
			})
		})
	})
	cmd.Flags().Int32Var(&ifVersion, "if-version", int32(coord.AnyVersion), "write only if the node is at this `VERSION`")
	return cmd
}

func (a *app) rmCommand() *cobra.Command {
	var recursive, dryRun bool
	cmd := &cobra.Command{
		Use:   "rm PATH",
		Short: "Delete a store node",
		Example: `  regent store rm /admin/reassign_partitions
  regent store rm /scratch --recursive --dry-run`,
		Args: takes(1, 1),
		RunE: action(func(ctx context.Context, args []string) error {
			return a.onTree(ctx, args[0], func(s *coord.Session, node string) error {
				return a.removeNode(ctx, s, node, recursive, dryRun)
			})
		}),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "delete all nodes below it too")
	dryRunFlag(cmd, &dryRun)
	return cmd
}

func (a *app) removeNode(ctx context.Context, s *coord.Session, node string, recursive, dryRun bool) error {
	children, err := a.children(ctx, s, node)
	if err != nil {
		return err
	}
	if len(children) > 0 && !recursive {
		return fmt.Errorf("%s has nodes below it (%s): --recursive deletes them too", node, some(children))
	}
	below, err := a.descendants(ctx, s, node)
	if err != nil {
		return err
	}
	touches := node
	if len(below) > 0 {
		touches = fmt.Sprintf("%s and %s below it: %s", node, count(len(below), "node"), some(below))
	}
	result := struct {
		Path    string   `json:"path"`
		Below   []string `json:"below"`
		Deleted bool     `json:"deleted"`
	}{node, below, !dryRun}
	if dryRun {
		return a.result(result, func() { a.out.linef("Would delete %s", touches) })
	}
	if err := a.intend("Deleting %s", touches); err != nil {
		return err
	}
	if recursive {
		err = a.deleteTree(ctx, s, node, below)
	} else {
		err = a.commitInSteps(ctx, s, "deleting nodes", []coord.Op{coord.Delete(node, coord.AnyVersion)})
	}
	if err != nil {
		return err
	}
	return a.result(result, func() {})
}
