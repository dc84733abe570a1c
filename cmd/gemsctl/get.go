package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) getCommand() *cobra.Command {
	var opts client.DownloadOptions
	cmd := &cobra.Command{
		Use:   "get PATH DEST",
		Short: "Restore a file or folder",
		Long: `Restore PATH as DEST; a folder's contents go under DEST. Every byte is checked,
and a bad copy gives way to another. Run again, get continues where it stopped.
It exits 1 if a file could not be written, and 4 if one has no readable copy.`,
		Example: `  gemsctl get raw/run42 ./run42
  gemsctl get notes.txt old-notes.txt --at 3d`,
		Args: takes(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[0])
			if err != nil {
				return err
			}
			report, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.DownloadReport, error) {
				opts.Progress = progress
				return client.Download(ctx, svc, path, args[1], opts)
			})
			a.warnFiles("not restored", report.Failed, report.MoreFailed)
			a.warnFiles("unavailable", report.Lost, report.MoreLost)
			if err != nil {
				return err
			}
			a.outcome = getOutcome(report)
			a.show(report, func(p *printer) {
				p.line("Restored %s: %d written, %d already there.", amount(report.Files, report.Bytes),
					report.Files-report.UnchangedFiles, report.UnchangedFiles)
			})
			return nil
		}),
	}
	cmd.Flags().BoolVar(&opts.Replace, "replace", false, "overwrite files at DEST that hold something else")
	a.timeFlag(cmd, &opts.At, "at", "restore PATH as it was at `TIME`", ago)
	return cmd
}

func getOutcome(report client.DownloadReport) outcome {
	return outcome{failed: len(report.Failed) > 0, unavailable: len(report.Lost) > 0}
}
