package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func (a *app) putCommand() *cobra.Command {
	var opts client.UploadOptions
	var pairs []string
	var socket string
	cmd := &cobra.Command{
		Use:   "put SRC PATH",
		Short: "Store a file or folder",
		Long: `Store SRC as PATH; a folder's contents go under PATH. put returns once every copy
that the rule asks for is durable. Run again, it reads only what has changed.
It exits 1 if a file was left out, and 3 if all are stored but some lack copies.

With --manifest, only files that have their listed checksums are stored. Those that
disagree, are missing or are in no list are named, and put exits 1.`,
		Example: `  gemsctl put ./run42 raw/run42 --meta protein=1ubq --meta temperature=300
  gemsctl put /data/scope raw/scope --exclude '*.tmp' --min-age 10m
  gemsctl put ./delivery raw/seq7 --manifest ./delivery/MD5SUMS`,
		Args: takes(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if opts.Root, err = client.CleanPath(args[1]); err != nil {
				return err
			}
			if opts.Meta, err = client.ParseMeta(pairs); err != nil {
				return err
			}
			if opts.StoreUnlisted && len(opts.Manifests) == 0 {
				return usagef("--store-unlisted goes with --manifest")
			}
			need := writing
			if opts.DryRun {
				need = reading
			}
			report, err := ask(ctx, a, need, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.UploadReport, error) {
				opts.Progress, opts.OwnFolders = progress, a.ownFolders
				return client.Upload(ctx, a.byNode(svc, socket), args[0], opts)
			})
			for _, own := range report.OwnFolders {
				a.warn("left out: %s: it is a store, a key, a token or the state folder of this archive", name(own))
			}
			a.warnFiles("grew", report.Grew, report.MoreGrew)
			if m := report.Manifest; m != nil {
				a.warnFiles("not checked", m.Unchecked, m.MoreUnchecked)
			}
			a.warnFiles("not stored", report.Failed, report.MoreFailed)
			if err != nil {
				return err
			}
			a.showPut(report, opts)
			if info, err := os.Stat(args[0]); err == nil && !info.IsDir() && strings.HasSuffix(args[1], "/") && report.Files > 0 {
				a.note(fmt.Sprintf("the file's path is %q, not a path inside it; for that, write the whole path, %q", opts.Root, opts.Root.Join(client.Path(info.Name()))))
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	parsedFlag(cmd, &opts.Copies, "copies", "keep `N` copies, in place of the rule's count", parsePositive)
	flags.BoolVar(&opts.FirstCopy, "first-copy", false, "write one copy, on this machine's node if it has one, queue the rest, and exit 0")
	flags.BoolVar(&opts.Replace, "replace", false, "let new content replace what a path holds, which is kept as a version")
	flags.BoolVar(&opts.Checksum, "checksum", false, "reread files even if their size and time are unchanged")
	flags.StringArrayVar(&pairs, "meta", nil, "give everything stored the metadata `KEY=VALUE`; may be repeated")
	flags.StringArrayVar(&opts.Manifests, "manifest", nil, "check the files against `LIST`, from md5sum, sha256sum or the like, or a BagIt bag; may be repeated")
	flags.BoolVar(&opts.StoreUnlisted, "store-unlisted", false, "with --manifest, also store the files that are in no list")
	excludeFlag(cmd, &opts.Exclude)
	parsedFlag(cmd, &opts.MinAge, "min-age", "skip files changed within the last `DURATION`, such as 10m", config.ParseDuration)
	nodeSocketFlag(cmd, &socket)
	dryRunFlag(cmd, &opts.DryRun)
	return cmd
}

func putOutcome(report client.UploadReport, firstCopy bool) outcome {
	return outcome{
		failed:      len(report.Failed) > 0 || report.Stopped != "" || report.Fit != nil && !report.Fit.Fits,
		unavailable: report.UnavailableFiles > 0,
		degraded:    report.DegradedFiles > 0 && !firstCopy,
	}
}

func (a *app) showPut(report client.UploadReport, opts client.UploadOptions) {
	a.outcome = putOutcome(report, opts.FirstCopy)
	a.show(report, func(p *printer) {
		p.line("%s %s: %s new, %s unchanged.", tense(opts.DryRun, "Stored", "Would store"),
			amount(report.Files, report.Bytes), humanize.Comma(report.NewFiles), humanize.Comma(report.UnchangedFiles))
		for _, rule := range slices.Sorted(maps.Keys(report.Rules)) {
			p.line("  %s under rule %s", count(report.Rules[rule], "file"), rule)
		}
		if report.Manifest != nil {
			printManifest(p, *report.Manifest, opts.StoreUnlisted)
		}
		if report.WrittenBytes > 0 {
			p.line("%s %s, counting every copy.", tense(opts.DryRun, "Wrote", "Would write"), size(report.WrittenBytes))
		}
		if report.SkippedFiles > 0 {
			p.line("Skipped %s younger than --min-age.", count(report.SkippedFiles, "file"))
		}
		if opts.FirstCopy && report.DegradedFiles > 0 {
			p.line("The other copies are queued for gemsd or `gemsctl repair`.")
		}
		if report.Fit != nil {
			printFit(p, *report.Fit)
		}
	})
	if a.outcome.unavailable {
		a.warn("No copy can be read now of %s; see `gemsctl problems`.", count(report.UnavailableFiles, "file"))
	}
	if a.outcome.degraded {
		a.warn("Stored, but below the rule: %s; see `gemsctl problems`.", count(report.DegradedFiles, "file"))
		for _, reason := range report.Reasons {
			a.warn("  %s", reason)
		}
	}
	if report.Stopped != "" {
		a.warn("The put stopped early: %s", report.Stopped)
		a.warn("What it stored is safe; run it again to continue.")
	}
}

func printManifest(p *printer, m client.ManifestReport, storeUnlisted bool) {
	unread, unlisted := "", "left out"
	if m.Unread > 0 {
		unread = ", " + humanize.Comma(m.Unread) + " not read"
	}
	if storeUnlisted {
		unlisted = "not checked"
	}
	p.line("Of %s: %s matched, %s mismatched, %s missing%s.", count(m.Listed, "listed file"),
		humanize.Comma(m.Matched), humanize.Comma(m.Mismatched), humanize.Comma(m.Missing), unread)
	if m.Unlisted > 0 {
		p.line("In no list, and %s: %s.", unlisted, count(m.Unlisted, "file"))
	}
	if m.Exempt > 0 {
		p.line("Needing no checksum (a list, a link or a bag's description): %s.", count(m.Exempt, "file"))
	}
	if m.Outside > 0 {
		p.line("Passed over %s for files outside the source.", count(m.Outside, "checksum"))
	}
}

func printFit(p *printer, fit client.FitReport) {
	rows := [][]string{{"STORE", "WOULD TAKE", "ROOM"}}
	for _, s := range fit.Stores {
		rows = append(rows, []string{s.Name, size(s.Bytes), room(s.RoomBytes)})
	}
	p.table(rows)
	if fit.Fits {
		p.line("It fits.")
	} else {
		p.line("It does not fit.")
	}
	for _, reason := range fit.Reasons {
		p.line("  %s", reason)
	}
}
