package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func (a *app) replicateCommand() *cobra.Command {
	var req client.ReplicateRequest
	cmd := &cobra.Command{
		Use:   "replicate PATH --to SITE...",
		Short: "Copy files to other sites, and keep them there",
		Long: `Give each site a copy of the files at PATH, and report the estimate beside the
outcome. The copies are kept and repaired until "release".

Without --tradeoff the plan is the cheapest that meets the deadline, or else the
fastest within the budget, or else that of repair.tradeoff. A budget or deadline
that no plan meets is refused, with the nearest that one does.`,
		Example: `  gemsctl replicate raw/run42 --to paris oslo
  gemsctl replicate raw --to cloud --budget 40 --deadline 6h`,
	}
	target := sitesFlag(cmd, "to", "the `SITE` that should have a copy", true)
	parsedFlag(cmd, &req.Tradeoff, "tradeoff", "a `NUMBER` from 0, the cheapest plan, to 1, the fastest", given(config.ParseTradeoff))
	parsedFlag(cmd, &req.Budget, "budget", "spend no more than this `MONEY`, in the unit of the configured prices", given(parseBudget))
	parsedFlag(cmd, &req.DeadlineSeconds, "deadline", "finish by this `TIME`: "+timeForms, func(text string) (float64, error) {
		now := a.now()
		deadline, err := parseTime(text, now, fromNow)
		if err == nil && !deadline.After(now) {
			err = errors.New("the deadline must lie ahead")
		}
		return deadline.Sub(now).Seconds(), err
	})
	cmd.RunE = a.action(func(ctx context.Context, args []string) (err error) {
		if req.EstimateRequest, err = target(args); err != nil {
			return err
		}
		report, err := callLong(ctx, a, client.Service.Replicate, req)
		if err != nil {
			return err
		}
		a.show(report, func(p *printer) { printReplicated(p, report) })
		for _, reason := range report.Left {
			a.warn("%s", reason)
		}
		if report.EvictedFiles > 0 {
			a.warn("%s", evictedNote(report.EvictedFiles))
		}
		a.outcome.failed = report.LeftBytes+report.EvictedFiles > 0
		return nil
	})
	return cmd
}

func parseBudget(text string) (float64, error) {
	money, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(money >= 0) || math.IsInf(money, 0) {
		return 0, errors.New("write a plain number such as 12.50, with a point and no currency")
	}
	return money, nil
}

// given tells a flag that was set to zero from one that was left out.
func given[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

func printReplicated(p *printer, r client.ReplicateReport) {
	if r.CopiedBytes+r.LeftBytes == 0 {
		p.line("Nothing had to be sent for %s. The copies are kept until `gemsctl release`.", amount(r.Files, r.Bytes))
		return
	}
	p.line("Sent %s for %s, as %s on the wire.", size(r.CopiedBytes), amount(r.Files, r.Bytes), size(r.WireBytes))
	p.blank()
	p.table([][]string{
		{"", "ESTIMATE", "OUTCOME"},
		{"Time", expected(r.Estimate), duration(r.Seconds)},
		{"Money", price(r.Estimate.Money), price(r.Money)},
	})
	p.blank()
	rows, planned := [][]string{{"ROUTE", "ESTIMATE", "OUTCOME", "MONEY"}}, map[string]int64{}
	for _, route := range r.Estimate.Routes {
		planned[route.Route] = route.Bytes
	}
	for _, route := range r.Routes {
		rows = append(rows, []string{route.Route, size(planned[route.Route]), size(route.Bytes), price(route.Money)})
		delete(planned, route.Route)
	}
	for _, route := range r.Estimate.Routes {
		if _, unused := planned[route.Route]; unused {
			rows = append(rows, []string{route.Route, size(route.Bytes), size(0), price(0)})
		}
	}
	p.table(rows)
	p.blank()
	if r.Estimate.Guessed {
		p.line(guessNote)
	}
	if r.Late {
		p.line("The deadline was missed.")
	}
	if r.AtMost {
		p.line("A node was lost before it could report, so the money and the bytes on the wire are upper bounds.")
	}
	if r.CopiedBytes > 0 {
		p.line("The copies are kept until `gemsctl release`.")
	}
}

func (a *app) releaseCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "release PATH [--from SITE...]",
		Short: "Stop keeping the copies that replicate made",
		Long: `End what "replicate" asked for, at the named sites or at all. Nothing is deleted
now: gc then trims the copies that no rule needs.`,
		Example: "  gemsctl release raw/run42 --from oslo",
	}
	target := sitesFlag(cmd, "from", "release only the copies at `SITE`", false)
	dryRunFlag(cmd, &dryRun)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		req, err := target(args)
		if err != nil {
			return err
		}
		report, err := call(ctx, a, writing, client.Service.Release, client.ReleaseRequest{Path: req.Path, Sites: req.Sites, DryRun: dryRun})
		if err != nil {
			return err
		}
		a.show(report, func(p *printer) {
			p.line("%s %s at %s.", tense(dryRun, "Released", "Would release"), amount(report.Files, report.Bytes), cmp.Or(strings.Join(req.Sites, ", "), "every site"))
			if report.Files > 0 && !dryRun {
				p.line("`gemsctl gc` trims the copies that no rule needs, as gemsd does by itself.")
			}
		})
		return nil
	})
	return cmd
}
