package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

// runReport is what run prints under --json. Reused says that nothing had to run.
type runReport struct {
	Reused bool               `json:"reused"`
	Files  int64              `json:"files"`
	Bytes  int64              `json:"bytes"`
	Runs   []client.RunResult `json:"runs"`
}

func (a *app) runCommand() *cobra.Command {
	var flags stepFlags
	var swept []string
	var req client.RunRequest
	cmd := &cobra.Command{
		Use:   "run --in PATH... --out PATH... [flags] -- CMD...",
		Short: "Reuse a result, or make it and keep its recipe",
		Long: `Return the outputs if the same command, parameters and input contents were run
before. Otherwise run CMD, confined to a scratch folder where the inputs and tools have
their archive paths, and store the outputs with their recipe, run time and log.

--sweep runs once for each value. {K} stands for the value in paths and in CMD, and
CMD also has it as $K. An output that an earlier run made becomes a version.`,
		Example: `  gemsctl run --in raw/a.txt --out out/a.sorted -- sort -o out/a.sorted raw/a.txt
  gemsctl run --tools tools/sim --in raw/cell --sweep T=280,300,320 \
      --out 'out/T{T}' -- sim --temperature '{T}' raw/cell 'out/T{T}'`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			sweeps, err := parseSweeps(swept)
			if err = cmp.Or(flags.take(args), err); err != nil {
				return err
			}
			if req.Steps, err = flags.steps(sweeps); err != nil {
				return err
			}
			runs, err := callLong(ctx, a, client.Service.Make, req)
			if err == nil {
				a.showRuns(runs)
			}
			return err
		}),
	}
	flags.define(cmd)
	cmd.Flags().StringArrayVar(&swept, "sweep", nil, "run once for each value of `K=A,B,C`; several sweeps multiply")
	cmd.Flags().BoolVar(&req.Replace, "replace", false, "let an output displace a file that no recipe made, which becomes a version")
	return cmd
}

func (a *app) showRuns(runs []client.RunResult) {
	report, warned := runReport{Reused: true, Runs: runs}, map[string]bool{}
	for _, run := range runs {
		report.Reused, report.Files, report.Bytes = report.Reused && run.Reused && run.Error == "", report.Files+run.Files, report.Bytes+run.Bytes
		if run.Error != "" {
			a.warn("not made: %s: %s", names(run.Outputs), run.Error)
			for line := range strings.Lines(run.LogTail) {
				a.warn("  | %s", strings.TrimRight(line, "\r\n"))
			}
		}
		for _, reason := range run.Reasons {
			if !warned[reason] {
				warned[reason] = true
				a.warn("stored, but below the rule: %s", reason)
			}
		}
		a.outcome.failed = a.outcome.failed || run.Error != "" && !run.Unavailable
		a.outcome.unavailable, a.outcome.degraded = a.outcome.unavailable || run.Unavailable, a.outcome.degraded || run.DegradedFiles > 0
	}
	a.show(report, func(p *printer) {
		for _, run := range runs {
			switch {
			case run.Error != "":
			case run.Reused:
				p.line("Reused %s: %s, which saves %s.", names(run.Outputs), amount(run.Files, run.Bytes), runTime(run.Seconds))
			default:
				p.line("Made %s: %s in %s.", names(run.Outputs), amount(run.Files, run.Bytes), runTime(run.Seconds))
			}
		}
	})
}

// names lists the first few of some paths.
func names(paths []client.Path) string {
	const few = 4
	var shown []string
	for _, path := range paths[:min(len(paths), few)] {
		shown = append(shown, name(path))
	}
	if len(paths) > few {
		shown = append(shown, number(len(paths)-few)+" more")
	}
	return strings.Join(shown, ", ")
}
