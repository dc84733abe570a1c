package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

var (
	archivePlanFlags  = []string{"apply", "dry-run", "free"}
	workflowPlanFlags = []string{"reuse", "reuse-per", "storage-price", "compute-price", "transfer-price", "strategy", "seed", "compare", "plot"}
)

func (a *app) planCommand() *cobra.Command {
	var (
		req    client.PlanRequest
		dryRun bool
		study  workflowPlan
	)
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Weigh storing files against making them again",
		Long: `Show which files are cheaper to rebuild than to store, and which evicted files are
read often enough to bring back. Nothing changes without --apply, which evicts only
files that a trial has rebuilt to the same bytes.

With --workflow, plan a WfFormat JSON or DAG XML file instead. That needs no
configuration. Costs are for a month, and a GB is 10^9 bytes.`,
		Example: `  gemsctl plan
  gemsctl plan --free 2TB --apply
  gemsctl plan --workflow montage.json --reuse 0.1 --compare --plot montage.svg`,
		Args: takes(0, 0),
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		given := cmd.Flags().Changed
		if given("workflow") {
			if i := slices.IndexFunc(archivePlanFlags, given); i >= 0 {
				return usagef("--%s is for the archive, not for a workflow file; leave it out, or leave out --workflow", archivePlanFlags[i])
			}
			return a.planWorkflow(ctx, study)
		}
		if i := slices.IndexFunc(workflowPlanFlags, given); i >= 0 {
			return usagef("--%s needs --workflow FILE; the archive is planned from its own reads, and the prices in the configuration", workflowPlanFlags[i])
		}
		req.Apply = req.Apply && !dryRun
		return a.planArchive(ctx, req)
	})
	cmd.Flags().BoolVar(&req.Apply, "apply", false, "evict and bring back the files of the plan")
	dryRunFlag(cmd, &dryRun)
	parsedFlag(cmd, &req.Free, "free", "find the cheapest plan that frees `SIZE`, over all copies", parseFree)
	study.defineFlags(cmd)
	return cmd
}

func parseFree(text string) (int64, error) {
	bytes, err := config.ParseSize(text)
	if err == nil && bytes <= 0 {
		err = errors.New("it must be more than zero; leave it out for the cheapest plan")
	}
	return bytes, err
}

func (a *app) planArchive(ctx context.Context, req client.PlanRequest) error {
	need := reading
	if req.Apply {
		need = writing
	}
	report, err := ask(ctx, a, need, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.PlanReport, error) {
		return svc.Plan(ctx, req, progress)
	})
	if err != nil {
		return err
	}
	a.show(report, func(p *printer) { printPlan(p, report, req) })
	a.warnFiles("failed", report.Failed, 0)
	if report.ShortBytes > 0 {
		a.warn("Evicting cannot free %s: it falls %s short. Unpin files, raise max_rebuild, give more rules `evict: true`, or add space.", size(req.Free), size(report.ShortBytes))
	}
	a.outcome.failed = len(report.Failed) > 0 || report.ShortBytes > 0
	return nil
}

func printPlan(p *printer, report client.PlanReport, req client.PlanRequest) {
	var evict, restore []client.PlanChange
	for _, c := range report.Changes {
		if c.Restore {
			restore = append(restore, c)
		} else {
			evict = append(evict, c)
		}
	}
	if len(report.Changes) == 0 {
		p.line("Nothing to evict or bring back.")
	}
	printChanges(p, tense(!report.Applied, "Evicted", "Would evict"), "ADDED WAIT", evict)
	printChanges(p, tense(!report.Applied, "Brought back", "Would bring back"), "WAIT IF EVICTED", restore)
	if report.StoreAllCost == 0 && len(report.Changes)+len(report.Kept) == 0 {
		p.line("Only files with a recipe are weighed; `gemsctl run` and `gemsctl recipe add` record one.")
		return
	}
	p.line("A month of the files with a recipe costs %s with this plan, %s %s, and %s with all of them stored.",
		monthly(report.Cost), monthly(report.CurrentCost), tense(!report.Applied, "before it", "now"), monthly(report.StoreAllCost))
	if len(report.Changes) > 0 {
		p.line("It %s.", savings(report.CurrentCost-report.Cost, report.SavedBytes))
	}
	if report.Applied {
		p.line("Freed %s.", size(report.FreedBytes))
	}
	var kept []string
	for _, k := range report.Kept {
		var paths []string
		for _, path := range k.Paths {
			paths = append(paths, name(path))
		}
		if k.Files > int64(len(paths)) {
			paths = append(paths, "...")
		}
		kept = append(kept, amount(k.Files, k.Bytes)+": "+k.Reason, "  "+strings.Join(paths, ", "))
	}
	p.list("Kept", kept)
	p.list("Not freed yet", report.Waiting)
	if len(report.Changes) > 0 && !report.Applied {
		free := ""
		if req.Free > 0 {
			free = fmt.Sprintf(" --free %dB", req.Free)
		}
		p.blank()
		p.line("Nothing was changed. To do this, run `gemsctl plan%s --apply`.", free)
	}
}

// shownChanges is how many of a plan's files the text lists.
const shownChanges = 40

// printChanges lists the largest first.
func printChanges(p *printer, verb, waitHeading string, changes []client.PlanChange) {
	if len(changes) == 0 {
		return
	}
	var bytes int64
	for _, c := range changes {
		bytes += c.Bytes
	}
	p.line("%s %s:", verb, amount(int64(len(changes)), bytes))
	slices.SortStableFunc(changes, func(a, b client.PlanChange) int { return cmp.Compare(b.Bytes, a.Bytes) })
	rows := [][]string{{"  SIZE", "READS A MONTH", "KEEP", "REBUILD", waitHeading, "FILE"}}
	for _, c := range changes[:min(len(changes), shownChanges)] {
		rows = append(rows, []string{
			"  " + size(c.Bytes), digits(c.ReadsPerMonth, 3), monthly(c.KeepCost), monthly(c.RebuildCost), span(c.WaitSeconds), name(c.Path), c.Reason,
		})
	}
	p.table(rows)
	if rest := changes[min(len(changes), shownChanges):]; len(rest) > 0 {
		longest := slices.MaxFunc(rest, func(a, b client.PlanChange) int { return cmp.Compare(a.WaitSeconds, b.WaitSeconds) })
		p.line("  and %s, with waits of up to %s; --json lists all.", count(len(rest), "more file"), span(longest.WaitSeconds))
	}
	p.blank()
}

// savings says in words which way money and bytes go.
func savings(cost float64, bytes int64) string {
	spending, space := "saves "+monthly(cost), "takes "+size(bytes)+" off the stores"
	if cost < 0 {
		spending = "costs an extra " + monthly(-cost)
	}
	if bytes < 0 {
		space = "puts " + size(-bytes) + " back on the stores"
	}
	return spending + " a month and " + space
}

// monthly writes a cost. It has no currency, since prices have none.
func monthly(cost float64) string {
	if cost >= 10 {
		return strconv.FormatFloat(cost, 'f', 2, 64)
	}
	return digits(cost, 4)
}
