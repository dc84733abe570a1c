//go:build linux && cgo

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/sim"
)

func (a *app) simulateCommand() *cobra.Command {
	var (
		opts        = sim.Options{Seed: 1}
		plot        string
		fromCatalog bool
	)
	cmd := &cobra.Command{
		Use:   "simulate [SCENARIO]",
		Short: "Play failures against the real repair policies",
		Long: `Play failures against the real auditor, queue, replicator and gc, on a virtual
clock and with stores that hold only sizes. It changes nothing, and needs no
configuration. SCENARIO is a YAML file, or one of these:

  two-waves  6 of 20 stores die, and 4 more when repair has barely begun (the default)
  half-lost  half the stores die, and the rest are short of room
  flaky      workstations are switched off every day
  backlog    3 GB have one copy, and the replicator is switched on late`,
		Example: `  gemsctl simulate two-waves --priority fifo --seed 3
  gemsctl simulate backlog --plot backlog.svg
  gemsctl simulate half-lost --from-catalog`,
		Args: takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			scenario, err := sim.Load(append(args, sim.BuiltIn[0])[0], fromCatalog)
			if err == nil && fromCatalog {
				scenario, err = a.adoptArchive(ctx, scenario)
			}
			if err != nil {
				return err
			}
			if plot != "" {
				return a.plotOrders(ctx, scenario, opts, plot)
			}
			result, err := sim.Run(ctx, scenario, opts)
			if err == nil {
				a.show(result, func(p *printer) { printSimulation(p, result) })
			}
			return err
		}),
	}
	parsedFlag(cmd, &opts.Order, "priority", "repair in this `ORDER`: risk, gems, last-copy-first or fifo (default the scenario's, or risk)", config.ParseOrder)
	parsedFlag(cmd, &opts.Seed, "seed", "draw the files and failures from `N` (default 1)", parseSeed)
	parsedFlag(cmd, &plot, "plot", "play all four orders to the end, and draw them in `FILE.svg`", parsePlotName)
	cmd.Flags().BoolVar(&fromCatalog, "from-catalog", false, "apply the scenario's failures to your own stores, rules and files")
	return cmd
}

func (a *app) adoptArchive(ctx context.Context, scenario config.Scenario) (config.Scenario, error) {
	snapshot, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.Snapshot, error) {
		return svc.Snapshot(ctx)
	})
	if err != nil {
		return scenario, err
	}
	return sim.Adopt(scenario, snapshot)
}

// comparison is the result of the chosen order, and those of all four.
type comparison struct {
	sim.Result
	Orders []sim.Result `json:"orders"`
}

func (a *app) plotOrders(ctx context.Context, scenario config.Scenario, opts sim.Options, path string) error {
	// Playing takes a while, so a folder that is not there is reported first.
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return usagef("cannot write the plot: %v; make the folder, or name another", err)
	}
	results, err := sim.Compare(ctx, scenario, opts.Seed)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, sim.Plot(results), 0o666); err != nil {
		return fmt.Errorf("write the plot: %w", err)
	}
	chosen := slices.IndexFunc(results, func(r sim.Result) bool { return r.Priority == cmp.Or(opts.Order, scenario.Repair.Ranking.Order) })
	a.show(comparison{results[chosen], results}, func(p *printer) {
		printSimulation(p, results...)
		p.blank()
		p.line("Wrote %s.", name(path))
	})
	return nil
}

// printSimulation prints runs of one scenario and seed, each in a column.
func printSimulation(p *printer, results ...sim.Result) {
	first := results[0]
	p.line("%s, seed %d: %s, of which %s are irreplaceable.", name(first.Scenario), first.Seed, amount(first.Files, first.Bytes), humanize.Comma(first.IrreplaceableFiles))
	p.blank()
	var rows [][]string
	row := func(label string, cell func(sim.Result) string) {
		cells := []string{label}
		for _, r := range results {
			cells = append(cells, cell(r))
		}
		rows = append(rows, cells)
	}
	copies := func(n, bytes int64) string { return fmt.Sprintf("%s (%s)", humanize.Comma(n), size(bytes)) }
	row("Repair order", func(r sim.Result) string { return string(r.Priority) })
	for i, w := range first.Waves {
		row(fmt.Sprintf("Irreplaceable lost in wave %d (%s, %s)", i+1, w.Kind, count(len(w.Stores), "store")), func(r sim.Result) string {
			if r.Waves[i].AtSeconds == nil {
				return "never struck"
			}
			return humanize.Comma(r.LostByWave[i])
		})
	}
	row("Derivable lost", func(r sim.Result) string { return humanize.Comma(r.End.DerivableLost) })
	row("Copies made", func(r sim.Result) string { return copies(r.Copies, r.CopiedBytes) })
	row("Copies wasted", func(r sim.Result) string { return copies(r.WastedCopies, r.WastedBytes) })
	row("Copies trimmed or shed", func(r sim.Result) string { return humanize.Comma(r.TrimmedCopies) })
	row("Irreplaceable survivors safe after", func(r sim.Result) string { return timeToSafety(r, r.IrreplaceableSecondsToSafety) })
	row("All survivors safe after", func(r sim.Result) string { return timeToSafety(r, r.SecondsToSafety) })
	row("Below their rule at the end", func(r sim.Result) string { return count(r.End.AtRisk, "file") })
	row("Ended after", func(r sim.Result) string { return sim.Span(r.End.Seconds) })
	p.table(rows)
	if first.Stopped {
		p.line("The scenario stops at its last failure; --plot follows the repairs to the end.")
	}
}

func timeToSafety(r sim.Result, seconds *float64) string {
	switch {
	case r.End.IrreplaceableLost+r.End.DerivableLost == r.Files:
		return "nothing survives"
	case seconds != nil:
		return sim.Span(*seconds)
	case r.Stopped:
		return "not yet"
	}
	return "never"
}
