package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) gcCommand() *cobra.Command {
	var req client.GCRequest
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Free the space of expired trash and surplus copies",
		Long: `Expire old trash and versions, trim surplus copies, rewrite packs that hold removed
files and compact the journal. A pass that would trim more than gc.max_trim of the
live copies trims none and asks first; without a terminal it exits 1.`,
		Example: `  gemsctl gc --dry-run
  gemsctl gc`,
		Args: takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error { return a.collect(ctx, req) }),
	}
	cmd.Flags().BoolVar(&req.Yes, "yes", false, "lift the cap on trimming, and no other guard")
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}

// collect asks between two connections, so that nobody waits for the state lock
// while the question is open.
func (a *app) collect(ctx context.Context, req client.GCRequest) error {
	report, err := callLong(ctx, a, client.Service.GC, req)
	if err != nil {
		return err
	}
	if report.Capped != "" && !req.DryRun && a.canAsk && a.approveTrim(ctx, report) {
		lifted, err := callLong(ctx, a, client.Service.GC, client.GCRequest{Yes: true})
		if err != nil {
			return err
		}
		report = bothPasses(report, lifted)
	}
	a.show(report, func(p *printer) { printGC(p, report, req.DryRun) })
	if report.Capped != "" {
		a.warn("%s", report.Capped)
		which := "No copy"
		if report.TrimmedCopies > 0 {
			which = "No finished copy"
		}
		a.warn("%s %s trimmed. If the plan is what you want, run `gemsctl gc --yes`.", which, tense(req.DryRun, "was", "would be"))
		a.outcome.failed = !req.DryRun
	}
	return nil
}

func (a *app) approveTrim(ctx context.Context, report client.GCReport) bool {
	a.warn("%s", report.Capped)
	for _, step := range report.Plan {
		a.warn("  %s", step)
	}
	return a.confirm(ctx, "Delete these copies?")
}

// bothPasses adds what a capped pass did to the report of the one that followed it.
func bothPasses(capped, lifted client.GCReport) client.GCReport {
	lifted.FreedBytes += capped.FreedBytes
	lifted.ExpiredFiles += capped.ExpiredFiles
	lifted.DeletedCopies += capped.DeletedCopies
	lifted.TrimmedCopies += capped.TrimmedCopies
	lifted.RewrittenPacks += capped.RewrittenPacks
	lifted.CompactedEntries += capped.CompactedEntries
	lifted.AbandonedUploads += capped.AbandonedUploads
	return lifted
}

func printGC(p *printer, report client.GCReport, dryRun bool) {
	p.line("%s %s.", tense(dryRun, "Freed", "Would free"), size(report.FreedBytes))
	for _, work := range []struct {
		n          int64
		noun, what string
	}{
		{report.ExpiredFiles, "file", "expired from the trash and earlier versions"},
		{report.DeletedCopies, "copy", "deleted"},
		{report.TrimmedCopies, "surplus copy", "trimmed"},
		{report.RewrittenPacks, "pack", "rewritten"},
		{report.CompactedEntries, "journal entry", "compacted"},
		{report.AbandonedUploads, "abandoned upload", "cleared"},
	} {
		if work.n > 0 {
			p.line("  %s %s%s", count(work.n, work.noun), tense(dryRun, "", "would be "), work.what)
		}
	}
	p.list(tense(dryRun || report.Capped != "", "Done", "Plan"), report.Plan)
	p.list("Left for a later pass", report.Waiting)
}
