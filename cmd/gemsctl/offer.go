package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) recipeOfferCommand() *cobra.Command {
	var flags stepFlags
	var offering client.Offering
	var varied []string
	cmd := &cobra.Command{
		Use:   "offer --name NAME --in PATH... --out PATH... [flags] -- CMD...",
		Short: "Approve a recipe whose results others may request",
		Long: `Let those who may write the outputs request them, in the dashboard or with "recipe
request", without the right to run commands. They choose only the values that --vary
allows. The inputs and tools are approved as they are now: once they change, requests
are refused until you offer the recipe again. Nothing runs now.`,
		Example: `  gemsctl recipe offer --name sim --tools tools/sim --in raw/cell --vary T=250..350 \
      --out 'out/T{T}' -- sim --temperature '{T}' raw/cell 'out/T{T}'`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			if err := flags.take(args); err != nil {
				return err
			}
			steps, err := flags.steps(nil)
			if err != nil {
				return err
			}
			offering.Step = steps[0]
			for _, text := range varied {
				offering.Parameters = append(offering.Parameters, parseParameter(text))
			}
			added, err := call(ctx, a, writing, client.Service.AddOffering, offering)
			if err == nil {
				a.show(added, func(p *printer) { printOffering(p, added) })
			}
			return err
		}),
	}
	flags.define(cmd)
	cmd.Flags().StringVar(&offering.Name, "name", "", "the `NAME` to request it by; it replaces an offer of that name")
	cmd.Flags().StringVar(&offering.About, "about", "", "`TEXT` that tells researchers what it makes")
	cmd.Flags().StringArrayVar(&varied, "vary", nil, "a parameter that a request sets: `K=A,B,C` or K=MIN..MAX")
	return cmd
}

func parseParameter(text string) (p client.Parameter) {
	p.Name, text, _ = strings.Cut(text, "=")
	if low, high, isRange := strings.Cut(text, ".."); isRange {
		p.Min, p.Max = low, high
		return p
	}
	for choice := range strings.SplitSeq(text, ",") {
		p.Choices = append(p.Choices, strings.TrimSpace(choice))
	}
	return p
}

func printOffering(p *printer, o client.Offering) {
	p.line("%s, offered by %s on %s", o.Name, o.AddedBy, stamp(o.Added))
	var rows [][]string
	if o.About != "" {
		rows = append(rows, []string{"  about", o.About})
	}
	for _, parameter := range o.Parameters {
		rows = append(rows, []string{"  " + parameter.Name, parameter.Range()})
	}
	p.table(append(rows, stepRows(o.Step, o.Pins)...))
}

func (a *app) recipeOffersCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "offers",
		Short:   "List the recipes whose results you may request",
		Example: "  gemsctl recipe offers",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			offerings, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) ([]client.Offering, error) {
				return svc.Offerings(ctx)
			})
			if err != nil {
				return err
			}
			a.show(offerings, func(p *printer) {
				for _, o := range offerings {
					printOffering(p, o)
				}
				if len(offerings) == 0 {
					p.line("No recipe is on offer to you; an admin offers one with `gemsctl recipe offer`.")
				}
			})
			return nil
		}),
	}
}

func (a *app) recipeWithdrawCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "withdraw NAME",
		Short:   "End the offer of a recipe",
		Example: "  gemsctl recipe withdraw sim",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			ended, err := call(ctx, a, writing, client.Service.Withdraw, client.WithdrawRequest{Name: args[0]})
			if err == nil {
				a.show(ended, func(p *printer) { p.line("Withdrew %s. Its results stay.", ended.Name) })
			}
			return err
		}),
	}
}

func (a *app) recipeRequestCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "request NAME [K=V...]",
		Short:   "Reuse or make the result of a recipe that is on offer",
		Example: "  gemsctl recipe request sim T=310",
		Args:    takes(1, client.MaxBatch),
		RunE: a.action(func(ctx context.Context, args []string) error {
			result, err := callLong(ctx, a, client.Service.RequestResult, client.ResultRequest{Name: args[0], Values: args[1:]})
			if err == nil {
				a.showRuns([]client.RunResult{result})
			}
			return err
		}),
	}
}
