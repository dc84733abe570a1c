package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) problemsCommand() *cobra.Command {
	var req client.ProblemsRequest
	cmd := &cobra.Command{
		Use:   "problems",
		Short: "List what is wrong, worst first, and why each thing waits",
		Example: `  gemsctl problems --all
  gemsctl problems --explain
  gemsctl problems boost raw/run42`,
		Args: knownSubcommand,
		RunE: a.action(func(ctx context.Context, _ []string) error {
			problems, err := call(ctx, a, reading, client.Service.Problems, req)
			if err != nil {
				return err
			}
			a.show(problems, func(p *printer) {
				if len(problems) == 0 {
					p.line("No problems.")
				}
				printProblems(p, problems, a.now())
			})
			return nil
		}),
	}
	cmd.Flags().BoolVar(&req.All, "all", false, "list each problem's paths and failed repairs, and unknown objects on the stores")
	cmd.Flags().BoolVar(&req.Explain, "explain", false, "show each term of each problem's priority")
	cmd.AddCommand(
		a.steerCommand(client.RetryRepairs, &cobra.Command{
			Use:   "retry [PATH]",
			Short: "Make failed and parked repairs due again",
			Long: `End the wait of the repairs that have failed, or of those under PATH, once you have
mended the cause. gemsd tries them at once; without it, run "repair".`,
			Example: "  gemsctl problems retry raw/run42",
			Args:    takes(0, 1),
		}),
		a.steerCommand(client.BoostRepairs, &cobra.Command{
			Use:   "boost PATH",
			Short: "Repair a file or folder before everything else",
			Long: `Put what needs repair under PATH first in the queue, with no grace period. gemsd, or
a repair that is running, follows at once; otherwise run "repair".`,
			Example: "  gemsctl problems boost raw/run42",
			Args:    takes(1, 1),
		}))
	return cmd
}

// steerCommand gives cmd its body. It takes no lock, so it works beside a running repair.
func (a *app) steerCommand(action client.SteerAction, cmd *cobra.Command) *cobra.Command {
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		path, err := optionalPath(args)
		if err != nil {
			return err
		}
		report, err := call(ctx, a, reading, client.Service.Steer, client.SteerRequest{Action: action, Path: path})
		if err != nil {
			return err
		}
		a.show(report, func(p *printer) { p.line("%s", report.Message) })
		return nil
	})
	return cmd
}

func problemHeadline(problem client.Problem, now time.Time) string {
	parts := []string{string(problem.Kind)}
	if problem.Files > 0 {
		parts = append(parts, amount(problem.Files, problem.Bytes))
	}
	if !problem.Since.IsZero() {
		parts = append(parts, "found "+relative(problem.Since, now))
	}
	return strings.Join(parts, ", ")
}

func printProblems(p *printer, problems []client.Problem, now time.Time) {
	for i, problem := range problems {
		if i > 0 {
			p.blank()
		}
		p.line("%s", problemHeadline(problem, now))
		p.line("  %s", problem.Reason)
		printTerms(p, problem)
		for _, path := range problem.Paths {
			p.line("    %s", name(path))
		}
		if more := problem.Files - int64(len(problem.Paths)); more > 0 && len(problem.Paths) > 0 {
			p.line("    and %s more", number(more))
		}
		for _, attempt := range problem.History {
			p.line("  repair failed %s: %s", stamp(attempt.Time), attempt.Error)
		}
	}
}

func printTerms(p *printer, problem client.Problem) {
	if len(problem.Terms) == 0 {
		return
	}
	rows := [][]string{{"  priority", fmt.Sprintf("%10.2f", problem.Priority)}}
	for _, term := range problem.Terms {
		rows = append(rows, []string{"    " + term.Name, fmt.Sprintf("%+10.2f", term.Points), term.Detail})
	}
	p.table(rows)
}
