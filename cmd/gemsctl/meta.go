package main

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) metaCommands() []*cobra.Command {
	meta := &cobra.Command{
		Use:     "meta",
		Short:   "Set, read or import the metadata of files and folders",
		Example: "  gemsctl meta set raw/run42 protein=1ubq temperature=300",
	}
	return []*cobra.Command{a.matchCommand(),
		parent(meta, a.metaSetCommand(), a.metaUnsetCommand(), a.metaGetCommand(), a.metaKeysCommand(), a.metaImportCommand())}
}

func (a *app) metaSetCommand() *cobra.Command {
	return a.metaChangeCommand(&cobra.Command{
		Use:   "set PATH KEY=VALUE...",
		Short: "Set keys on a file or folder",
		Long: `Set keys on a file, or on a folder and on everything below it that has no value
of its own. A value is a number, true or false, a date such as 2027-01-03, or text.
To keep one as text, put it in double quotes that reach gemsctl: 'lot="12"'.`,
		Example: "  gemsctl meta set raw/run42 protein=1ubq temperature=300",
	}, func(c *client.MetaChange, pairs []string) (err error) {
		c.Set, err = client.ParseMeta(pairs)
		return err
	})
}

func (a *app) metaUnsetCommand() *cobra.Command {
	return a.metaChangeCommand(&cobra.Command{
		Use:     "unset PATH KEY...",
		Short:   "Remove keys from a file or folder",
		Long:    "Remove keys from a file, or from a folder and everything below it that has the\nfolder's value.",
		Example: "  gemsctl meta unset raw/run42 temperature",
	}, func(c *client.MetaChange, keys []string) error {
		c.Unset = keys
		return nil
	})
}

// metaChangeCommand completes a command that makes one change, which read fills in from the words after PATH.
func (a *app) metaChangeCommand(cmd *cobra.Command, read func(*client.MetaChange, []string) error) *cobra.Command {
	var req client.SetMetaRequest
	cmd.Args = takes(2, client.MaxBatch)
	cmd.RunE = a.action(func(ctx context.Context, args []string) (err error) {
		var change client.MetaChange
		if change.Path, err = client.CleanPath(args[0]); err != nil {
			return err
		}
		if err := read(&change, args[1:]); err != nil {
			return err
		}
		req.Changes = []client.MetaChange{change}
		report, err := call(ctx, a, accessFor(req), client.Service.SetMeta, req)
		if err != nil {
			return err
		}
		a.warnFiles("refused", report.Refused, 0)
		a.showMetaChange(report, req.DryRun)
		return nil
	})
	metaChangeFlags(cmd, &req)
	return cmd
}

func metaChangeFlags(cmd *cobra.Command, req *client.SetMetaRequest) {
	cmd.Flags().BoolVar(&req.Override, "override", false, "below a folder, also change the files that have values of their own")
	dryRunFlag(cmd, &req.DryRun)
}

func accessFor(req client.SetMetaRequest) access {
	if req.DryRun {
		return reading
	}
	return writing
}

func (a *app) showMetaChange(report client.SetMetaReport, dryRun bool) {
	a.outcome.failed = len(report.Refused) > 0
	a.show(report, func(p *printer) {
		if a.outcome.failed {
			p.line("Nothing was changed.")
			return
		}
		p.line("%s the metadata of %s and %s.", tense(dryRun, "Changed", "Would change"), count(report.Files, "file"), count(report.Folders, "folder"))
		if report.KeptFiles > 0 {
			p.line("Left the own values of %s; --override changes those too.", count(report.KeptFiles, "file"))
		}
	})
}

func (a *app) metaGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get PATH [KEY]",
		Short:   "Print the metadata of a file or folder",
		Long:    "Print every KEY=VALUE of a file or folder, or the value of one key. It exits 1 if\nthat key is not set.",
		Example: "  gemsctl meta get raw/run42\n  gemsctl meta get raw/run42/frames.h5 temperature",
		Args:    takes(1, 2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[0])
			if err != nil {
				return err
			}
			meta, err := call(ctx, a, reading, client.Service.GetMeta, client.GetMetaRequest{Path: path})
			if err != nil {
				return err
			}
			if len(args) == 1 {
				a.show(meta, func(p *printer) {
					for key, value := range meta.All() {
						p.line("%s=%s", key, typed(value))
					}
				})
				return nil
			}
			value, ok := meta.Get(args[1])
			if !ok {
				return client.Errorf(client.CodeNotFound, "%q has no key %q; leave out the key to see those that it has", path, args[1])
			}
			a.show(jsontext.Value(value.AppendJSON(nil)), func(p *printer) { p.line("%s", value.Text) })
			return nil
		}),
	}
}

// typed writes a value so that `meta set` reads the same one.
func typed(v client.Value) string {
	if client.ParseValue(v.Text) == v && isPlain(v.Text) {
		return v.Text
	}
	return string(v.AppendJSON(nil))
}

func (a *app) metaKeysCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "keys",
		Short:   "List the keys in use",
		Example: "  gemsctl meta keys",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			keys, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) ([]string, error) {
				return svc.MetaKeys(ctx)
			})
			if err != nil {
				return err
			}
			a.show(keys, func(p *printer) {
				for _, key := range keys {
					p.line("%s", key)
				}
			})
			return nil
		}),
	}
}
