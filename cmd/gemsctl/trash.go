package main

import (
	"context"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) rmCommand() *cobra.Command {
	var req client.RemoveRequest
	cmd := &cobra.Command{
		Use:   "rm PATH",
		Short: "Move files to the trash",
		Long: `Move a file, or with -r a folder, to the trash. "ls --trash" shows it there and
"undelete" brings it back until gc.trash has passed; then gc frees its space.`,
		Example: "  gemsctl rm -r scratch/run41",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Path, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			report, err := call(ctx, a, writing, client.Service.Remove, req)
			if err != nil {
				return err
			}
			a.showChange(report, func(p *printer) {
				p.line("%s %s to the trash.", tense(req.DryRun, "Moved", "Would move"), amount(report.Files, report.Bytes))
				if !req.DryRun && !report.Expires.IsZero() {
					p.line("`gemsctl undelete` can undo this until %s.", stamp(report.Expires))
				}
				if report.HeldFiles > 0 {
					p.line("Evicted files are rebuilt from %s of these, so that content is kept for as long as they need it.", humanize.Comma(report.HeldFiles))
				}
			})
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&req.Recursive, "recursive", "r", false, "remove a folder and all that it holds")
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}

func (a *app) undeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "undelete PATH",
		Short:   "Bring files back from the trash",
		Example: "  gemsctl undelete scratch/run41",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[0])
			if err != nil {
				return err
			}
			report, err := call(ctx, a, writing, client.Service.Undelete, client.UndeleteRequest{Path: path})
			if err != nil {
				return err
			}
			a.showChange(report, func(p *printer) { p.line("Restored %s.", amount(report.Files, report.Bytes)) })
			return nil
		}),
	}
}

func (a *app) mvCommand() *cobra.Command {
	var req client.MoveRequest
	cmd := &cobra.Command{
		Use:   "mv OLD NEW",
		Short: "Rename a file or folder",
		Long: `Rename a file or folder without moving its bytes. NEW must not exist. Files that
come under another rule are brought into line by the next repair and gc.`,
		Example: "  gemsctl mv incoming/run42 raw/run42",
		Args:    takes(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.From, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			if req.To, err = client.CleanPath(args[1]); err != nil {
				return err
			}
			report, err := call(ctx, a, writing, client.Service.Move, req)
			if err != nil {
				return err
			}
			a.showChange(report, func(p *printer) {
				p.line("%s %s to %s.", tense(req.DryRun, "Moved", "Would move"), amount(report.Files, report.Bytes), name(req.To))
				if report.ChangedRule > 0 {
					p.line("%s %s under another rule, which repair and gc then apply.",
						count(report.ChangedRule, "file"), tense(req.DryRun, "came", "would come"))
				}
			})
			return nil
		}),
	}
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}

func (a *app) showChange(report client.ChangeReport, text func(*printer)) {
	a.warnFiles("left as it was", report.Failed, 0)
	a.outcome.failed = len(report.Failed) > 0
	a.show(report, text)
}
