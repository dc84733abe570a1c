package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) storeCommand() *cobra.Command {
	adopt := a.changeStore(&client.StoreRequest{Action: client.AdoptStore}, &cobra.Command{
		Short: "Adopt a blank replacement disk or bucket",
		Long: `Mark a blank disk or bucket as the store called NAME. gems never does this by
itself, since an unmounted disk looks blank too. Repair then refills the store.
On purged scratch, the copies that survived are kept. NAME may also be
POOL/IP:PORT, to let a forgotten server join its pool again.`,
		Example: "  gemsctl store init nas && gemsctl repair",
	})

	pauseReq := client.StoreRequest{Action: client.PauseStore}
	pause := a.changeStore(&pauseReq, &cobra.Command{
		Short:   "Announce an outage, so that no repairs start for the store",
		Example: "  gemsctl store pause nas --until 2d",
	})
	a.timeFlag(pause, &pauseReq.Until, "until", "resume at `TIME`", fromNow)
	pause.PreRunE = func(*cobra.Command, []string) error { return stillToCome(pauseReq.Until, a.now()) }

	resume := a.changeStore(&client.StoreRequest{Action: client.ResumeStore}, &cobra.Command{
		Short:   "End a pause or a drain",
		Example: "  gemsctl store resume nas",
	})

	forgetReq := client.StoreRequest{Action: client.ForgetStore}
	forget := a.changeStore(&forgetReq, &cobra.Command{
		Short: "Give a store up as lost",
		Long: `Give up the copies on a store that will never come back, so that repair replaces
them. To retire a store that still works, drain it.`,
		Example: "  gemsctl store forget old-nas --dry-run",
	})
	forget.Flags().BoolVar(&forgetReq.Yes, "yes", false, "go ahead even if it holds the last copy of something")
	dryRunFlag(forget, &forgetReq.DryRun)

	return parent(&cobra.Command{
		Use:     "store",
		Short:   "Adopt, drain, pause, resume or forget a store",
		Example: "  gemsctl store drain old-nas",
	}, adopt, a.drainCommand(), pause, resume, forget)
}

// printPendingEntries lists the journal entries that wait for approval.
func printPendingEntries(p *printer, entries []client.PendingEntry) {
	var lines []string
	for _, e := range entries {
		line := fmt.Sprintf("%s of %s, on %s: %s, %s, replaces %s", e.Entry, stamp(e.Time), strings.Join(e.Stores, ", "),
			count(int64(e.Files), "record"), count(int64(e.Removals), "removal"), count(int64(e.Replaces), "journal entry"))
		for _, path := range e.Paths {
			line += "; " + name(path)
		}
		lines = append(lines, line)
	}
	p.list("Journal entries found only in a pool", lines)
}

func stillToCome(until, now time.Time) error {
	if !until.IsZero() && !until.After(now) {
		return errors.New("--until " + stamp(until) + " has passed already")
	}
	return nil
}

// changeStore makes cmd send req, which cmd's flags may fill in.
func (a *app) changeStore(req *client.StoreRequest, cmd *cobra.Command) *cobra.Command {
	cmd.Use = string(req.Action) + " NAME"
	cmd.Args = takes(1, 1)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		req.Name = args[0]
		report, err := call(ctx, a, writing, client.Service.ChangeStore, *req)
		if err != nil {
			return err
		}
		a.show(report, func(p *printer) { p.line("%s", report.Message) })
		return nil
	})
	return cmd
}

func (a *app) drainCommand() *cobra.Command {
	var req client.DrainRequest
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Empty a store, so that it can be unplugged",
		Long: `Copy what the store holds to the others, check those copies, and delete it there.
If something prevents that, name it and exit 1. "store resume" ends a drain.`,
		Example: "  gemsctl store drain old-nas",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			req.Name = args[0]
			report, err := callLong(ctx, a, client.Service.Drain, req)
			if err != nil {
				return err
			}
			a.outcome.failed = len(report.Blockers) > 0 || !report.Drained && !req.DryRun
			a.show(report, func(p *printer) {
				p.line("%s %s to other stores and %s %s on %s.", tense(req.DryRun, "Copied", "Would copy"), size(report.CopiedBytes),
					tense(req.DryRun, "freed", "free"), size(report.FreedBytes), req.Name)
				if !a.outcome.failed && !req.DryRun {
					p.line("%s is drained: its disk can be unplugged.", req.Name)
				}
			})
			if a.outcome.failed {
				a.warn("%s %s hold %s; keep it connected.", req.Name, tense(req.DryRun, "has to", "would have to"), size(report.LeftBytes))
			}
			for _, blocker := range report.Blockers {
				a.warn("  %s", blocker)
			}
			return nil
		}),
	}
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}

func (a *app) rebalanceCommand() *cobra.Command {
	var req client.RebalanceRequest
	cmd := &cobra.Command{
		Use:     "rebalance",
		Short:   "Even out how full the stores are",
		Example: "  gemsctl rebalance --dry-run",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			report, err := callLong(ctx, a, client.Service.Rebalance, req)
			if err != nil {
				return err
			}
			a.show(report, func(p *printer) {
				p.line("%s %s.", tense(req.DryRun, "Moved", "Would move"), size(report.MovedBytes))
				rows := [][]string{{"STORE", "BEFORE", "AFTER"}}
				for _, s := range report.Stores {
					rows = append(rows, []string{s.Name, size(s.Before), size(s.After)})
				}
				p.table(rows)
			})
			return nil
		}),
	}
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}
