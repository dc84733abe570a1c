package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) getCommand() *cobra.Command {
	var opts client.DownloadOptions
	var matching bool
	var socket string
	cmd := &cobra.Command{
		Use:   "get PATH DEST",
		Short: "Restore a file or folder",
		Long: `Restore PATH as DEST; a folder's contents go under DEST. Every byte is checked,
and a bad copy gives way to another. Run again, get continues where it stopped.
Evicted files are rebuilt. With --match, only the files that match are restored,
and if PATH is left out they go under DEST at their full paths.
It exits 1 if a file could not be written, and 4 if one cannot be read or rebuilt.`,
		Example: `  gemsctl get raw/run42 ./run42
  gemsctl get notes.txt old-notes.txt --at 3d
  gemsctl get --match 'protein == "1ubq" && temperature >= 300' ./hot`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("match") {
				return takes(1, 2)(cmd, args)
			}
			return takes(2, 2)(cmd, args)
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := optionalPath(args[:len(args)-1])
			if err == nil && matching {
				err = checkExpression(opts.Match)
			}
			if err != nil {
				return err
			}
			opts.Zone, opts.OnNote = zoneName(), a.note
			opts.OnRebuild = a.announceRebuild
			report, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.DownloadReport, error) {
				opts.Progress = progress
				return client.Download(ctx, a.byNode(svc, socket), path, args[len(args)-1], opts)
			})
			a.warnFiles("not restored", report.Failed, report.MoreFailed)
			a.warnFiles("unavailable", report.Lost, report.MoreLost)
			if err != nil {
				return err
			}
			a.outcome = getOutcome(report)
			a.show(report, func(p *printer) {
				p.line("Restored %s: %s written, %s already there.", amount(report.Files, report.Bytes),
					number(report.Files-report.UnchangedFiles), number(report.UnchangedFiles))
			})
			return nil
		}),
	}
	cmd.Flags().BoolVar(&opts.Replace, "replace", false, "overwrite files at DEST that hold something else")
	a.timeFlag(cmd, &opts.At, "at", "restore PATH as it was at `TIME`", ago)
	cmd.Flags().Func("match", "restore only the files for which `EXPR` holds, as in the match command", func(text string) error {
		if matching {
			return errors.New("give it once, and join the tests with && or ||")
		}
		opts.Match, matching = text, true
		return nil
	})
	nodeSocketFlag(cmd, &socket)
	cmd.MarkFlagsMutuallyExclusive("at", "match")
	return cmd
}

func wait(seconds float64) string {
	if seconds < 1 {
		return "under a second"
	}
	return "about " + span(seconds)
}

func (a *app) announceRebuild(f client.Forecast) {
	if f.Steps > 0 {
		a.warn("Rebuilding %s in %s; the expected wait is %s.", count(f.Files, "evicted file"), count(f.Steps, "step"), wait(f.WaitSeconds))
	}
}

func getOutcome(report client.DownloadReport) outcome {
	return outcome{failed: len(report.Failed) > 0, unavailable: len(report.Lost) > 0}
}
