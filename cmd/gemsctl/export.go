package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) exportCommand() *cobra.Command {
	var opts client.ExportOptions
	var bag, socket string
	cmd := &cobra.Command{
		Use:   "export PATH",
		Short: "Print a sha256sum manifest, or write a BagIt bag",
		Long: `Print the checksums of the files at PATH as sha256sum would, from the catalog alone.
With --bag, restore the files into a BagIt bag (RFC 8493) instead. Run again, it
continues a bag that is unfinished. It then exits as get does, and 1 if the bag
had to leave something out.`,
		Example: `  gemsctl export raw/run42 > run42.sha256
  gemsctl export raw/run42 --bag ./run42-bag`,
		Args: takes(1, 1),
	}
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		path, err := client.CleanPath(args[0])
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("bag") {
			return a.exportBag(ctx, path, bag, socket, opts)
		}
		return a.exportSums(ctx, path, opts)
	})
	cmd.Flags().StringVar(&bag, "bag", "", "write a bag, with the files, into the new `FOLDER`")
	a.timeFlag(cmd, &opts.At, "at", "export PATH as it was at `TIME`", ago)
	nodeSocketFlag(cmd, &socket)
	return cmd
}

// sumsDocument has the manifest as a Path, whose escapes keep bytes that are not UTF-8.
type sumsDocument struct {
	client.SumsReport
	Manifest client.Path `json:"manifest"`
}

// shownLines is a terminal, which must not obey what is in a file's name.
type shownLines struct{ *printer }

func (s shownLines) Write(line []byte) (int, error) {
	s.block(string(line))
	return len(line), nil
}

func (a *app) exportSums(ctx context.Context, path client.Path, opts client.ExportOptions) error {
	var text strings.Builder
	var out io.Writer = a.out.w
	if a.json {
		out = &text
	} else if a.toTerminal {
		out = shownLines{a.out}
	}
	return a.withService(ctx, reading, func(ctx context.Context, svc client.Service) error {
		report, err := client.ExportSums(ctx, svc, path, out, opts)
		if err != nil {
			return err
		}
		a.show(sumsDocument{report, client.Path(text.String())}, func(*printer) {})
		if report.Links > 0 {
			a.note("left out " + count(report.Links, "link") + ", as only files have checksums")
		}
		return nil
	})
}

func (a *app) exportBag(ctx context.Context, path client.Path, folder, socket string, opts client.ExportOptions) error {
	opts.OnRebuild = a.announceRebuild
	report, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.BagReport, error) {
		opts.Progress = progress
		return client.ExportBag(ctx, a.byNode(svc, socket), path, folder, opts)
	})
	a.warnFiles("left out", report.LeftOut, report.MoreLeftOut)
	a.warnFiles("not restored", report.Failed, report.MoreFailed)
	a.warnFiles("unavailable", report.Lost, report.MoreLost)
	if err != nil {
		return err
	}
	a.outcome = getOutcome(report.DownloadReport)
	a.outcome.failed = a.outcome.failed || len(report.LeftOut) > 0
	a.show(report, func(p *printer) {
		if report.Finished {
			p.line("%s is a bag of %s.", name(folder), amount(report.Files, report.Bytes))
		}
	})
	if !report.Finished {
		a.warn("The bag is unfinished, and has no manifest; run the command again once those files can be restored.")
	}
	return nil
}
