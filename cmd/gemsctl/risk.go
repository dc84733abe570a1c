package main

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) riskCommand() *cobra.Command {
	var req client.RiskRequest
	cmd := &cobra.Command{
		Use:   "risk",
		Short: "Estimate the loss per year, or say what losing a store would take",
		Long: `Show the expected loss per year under each rule, what gems has learnt about each
store, and the assumptions behind the figures. --without lists instead every file
that would be lost with a store or a site. It changes nothing.`,
		Example: `  gemsctl risk
  gemsctl risk --without nas`,
		Args: takes(0, 0),
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if cmd.Flags().Changed("without") && req.Without == "" {
			return usagef("--without needs the name of a store or a site; `gemsctl risk` lists them")
		}
		report, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.RiskReport, error) {
			return wholeRisk(ctx, svc, req)
		})
		if err != nil {
			return err
		}
		a.show(report, func(p *printer) {
			if report.Without != nil {
				printLoss(p, report.Without)
			} else {
				printRisk(p, report)
			}
		})
		return nil
	})
	cmd.Flags().StringVar(&req.Without, "without", "", "list what losing `STORE_OR_SITE` for good would take")
	return cmd
}

// wholeRisk joins the pages of lost paths.
func wholeRisk(ctx context.Context, svc client.Service, req client.RiskRequest) (client.RiskReport, error) {
	report, err := svc.Risk(ctx, req)
	for loss := report.Without; err == nil && loss != nil && loss.Next != ""; {
		var page client.RiskReport
		req.Cursor = loss.Next
		if page, err = svc.Risk(ctx, req); err == nil {
			loss.Paths, loss.Next = append(loss.Paths, page.Without.Paths...), page.Without.Next
		}
	}
	return report, err
}

func printRisk(p *printer, report client.RiskReport) {
	rules := [][]string{{"RULE", "FILES", "SIZE", "FILES LOST/YEAR", "BYTES LOST/YEAR", "COST/YEAR"}}
	for _, r := range report.Rules {
		rules = append(rules, []string{r.Rule, humanize.Comma(r.Files), size(r.Bytes), figure(r.FilesPerYear), expectedSize(r.BytesPerYear), figure(r.CostPerYear)})
	}
	if len(report.Rules) == 0 {
		p.line("The archive holds no files, so none can be lost.")
	} else {
		p.table(rules)
	}
	p.blank()
	stores := [][]string{{"STORE", "SITE", "LOSSES/YEAR", "OUTAGES", "DAMAGED", "GRACE"}}
	for _, s := range report.Stores {
		stores = append(stores, []string{s.Name, s.Site, figure(s.LossesPerYear), fmt.Sprint(s.Outages), size(s.DamagedBytes), span(s.GraceSeconds)})
	}
	p.table(stores)
	p.list("Assumptions", report.Assumptions)
}

func printLoss(p *printer, loss *client.Loss) {
	stores := strings.Join(loss.Stores, ", ")
	if loss.Files == 0 {
		p.line("Losing %s would lose no file.", stores)
	} else {
		p.line("Losing %s would lose %s:", stores, amount(loss.Files, loss.Bytes))
	}
	for _, path := range loss.Paths {
		p.line("  %s", name(path))
	}
	if loss.DegradedFiles > 0 {
		p.line("%s would survive, but below the rule.", count(loss.DegradedFiles, "file"))
	}
}

// figure writes an estimate to three digits, or as a whole number if it has more.
func figure(x float64) string {
	if x >= 100 {
		return humanize.Commaf(math.Round(x))
	}
	return fmt.Sprintf("%.3g", x)
}

func expectedSize(bytes float64) string {
	if bytes > 0 && bytes < 1 {
		return "<1 B"
	}
	return size(int64(bytes))
}
