package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) checkCommand() *cobra.Command {
	var opts client.CheckOptions
	cmd := &cobra.Command{
		Use:   "check FOLDER PATH",
		Short: "Prove that a local folder is archived, so that it can be deleted",
		Long: `Compare every byte of FOLDER with what the archive holds at PATH, and check the
copies. It exits 0 only if all of it is there and meets its rule; otherwise 1 for
files that are not archived or not readable here, 4 for files with no readable
copy, and 3 for files below their rule.`,
		Example: "  gemsctl check ./run42 raw/run42 && rm -r ./run42",
		Args:    takes(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[1])
			if err != nil {
				return err
			}
			report, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.CheckReport, error) {
				opts.Progress, opts.OwnFolders = progress, a.ownFolders
				return client.Check(ctx, svc, args[0], path, opts)
			})
			if err != nil {
				return err
			}
			a.warnFiles("not archived", report.NotArchived, report.MoreNotArchived)
			a.warnFiles("not checked", report.Failed, report.MoreFailed)
			a.warnFiles("unavailable", report.Unavailable, report.MoreUnavailable)
			a.warnFiles("below its rule", report.BelowRule, report.MoreBelowRule)
			a.outcome = checkOutcome(report)
			a.show(report, func(p *printer) {
				held := amount(report.Files, report.Bytes)
				switch {
				case !report.Safe:
					p.line("Do NOT delete %s: not all of it is safely archived.", name(args[0]))
				case len(opts.Exclude) > 0:
					p.line("Apart from what --exclude left out, %s is safely archived: %s.", name(args[0]), held)
				default:
					p.line("%s is safely archived and can be deleted: %s.", name(args[0]), held)
				}
			})
			return nil
		}),
	}
	excludeFlag(cmd, &opts.Exclude)
	return cmd
}

// checkOutcome is never success without Safe, since people delete on its word.
func checkOutcome(report client.CheckReport) outcome {
	o := outcome{
		failed:      len(report.NotArchived)+len(report.Failed) > 0,
		unavailable: len(report.Unavailable) > 0,
		degraded:    len(report.BelowRule) > 0,
	}
	if !report.Safe && o == (outcome{}) {
		o.failed = true
	}
	return o
}
