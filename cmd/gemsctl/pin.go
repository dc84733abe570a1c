package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) pinCommand() *cobra.Command {
	return a.pinning(false, &cobra.Command{
		Use:   "pin PATH",
		Short: "Keep files from being evicted",
		Long: `Exempt a file, or a folder with all that it holds or will hold, from eviction.
Files there that are evicted are rebuilt and stored again now.`,
		Example: "  gemsctl pin out/paper",
	})
}

func (a *app) unpinCommand() *cobra.Command {
	return a.pinning(true, &cobra.Command{Use: "unpin PATH", Short: "End the pins at and below a path", Example: "  gemsctl unpin out/paper"})
}

func (a *app) pinning(unpin bool, cmd *cobra.Command) *cobra.Command {
	cmd.Args = takes(1, 1)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		path, err := client.CleanPath(args[0])
		if err != nil {
			return err
		}
		report, err := callLong(ctx, a, client.Service.Pin, client.PinRequest{Path: path, Unpin: unpin})
		if err != nil {
			return err
		}
		a.warnFiles("still evicted", report.Failed, 0)
		a.outcome.failed = len(report.Failed) > 0
		a.show(report, func(p *printer) {
			p.line("%s %s (%s with a recipe).", tense(unpin, "Pinned", "Unpinned"), name(cmp.Or(path, "everything")), count(report.Files, "file"))
			if report.RestoredFiles > 0 {
				p.line("Rebuilt and stored %s.", count(report.RestoredFiles, "evicted file"))
			}
		})
		return nil
	})
	return cmd
}
