package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/lazy"
)

var entryNumber = lazy.Regexp(`^[0-9]+-[0-9]+$`)

// approval is what approve prints under --json.
type approval struct {
	client.ApproveReport
	PendingRecipes []client.Recipe `json:"pending_recipes"`
}

func (a *app) approveCommand() *cobra.Command {
	var req client.ApproveRequest
	cmd := &cobra.Command{
		Use:   "approve [PATH|ID|ENTRY...]",
		Short: "Review and approve the recipes and pool entries that recover found",
		Long: `Stores are not trusted, so a recipe that recover found does not run, and a journal
entry that only a pool has is not applied, until an operator has reviewed it. With no
arguments, show what waits. Name recipes by id or by the files that need them, and
entries by their number.`,
		Example: `  gemsctl approve
  gemsctl approve --all`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			need := writing
			if len(args) == 0 && !req.All {
				need = reading
			} else if len(args) > 0 && req.All {
				return usagef("--all approves everything that waits; give either it or names")
			}
			report, err := ask(ctx, a, need, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (approval, error) {
				return approve(ctx, svc, req, args)
			})
			if err == nil {
				a.show(report, func(p *printer) { printApproval(p, report, need == reading) })
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&req.All, "all", false, "approve everything that waits")
	return cmd
}

func approve(ctx context.Context, svc client.Service, req client.ApproveRequest, args []string) (report approval, err error) {
	for i, arg := range args {
		id, path, err := recipeOrPath(args[i:])
		if entryNumber().MatchString(arg) {
			req.Entries = append(req.Entries, arg)
			continue
		} else if err != nil {
			return report, err
		}
		named, err := svc.Recipes(ctx, client.RecipesRequest{ID: id, Path: path, Pending: id == 0})
		if err != nil {
			return report, err
		}
		for _, r := range named {
			req.Recipes = append(req.Recipes, r.ID)
		}
	}
	if report.ApproveReport, err = svc.Approve(ctx, req); err == nil {
		report.PendingRecipes, err = svc.Recipes(ctx, client.RecipesRequest{Pending: true})
	}
	return report, err
}

func printApproval(p *printer, report approval, reviewing bool) {
	waiting := report.Pending + int64(len(report.PendingEntries))
	switch {
	case !reviewing && report.ApprovedEntries > 0:
		p.line("Approved %s and %s.", count(report.Approved, "recipe"), count(report.ApprovedEntries, "journal entry"))
	case !reviewing:
		p.line("Approved %s.", count(report.Approved, "recipe"))
	case waiting > 0:
		printRecipes(p, report.PendingRecipes)
		printPendingEntries(p, report.PendingEntries)
		p.blank()
		p.line("If these are yours, `gemsctl approve --all` approves them; or name single ones.")
		return
	}
	if waiting == 0 {
		p.line("Nothing waits for approval.")
	} else {
		p.line("%s still wait; `gemsctl approve` shows them.", number(waiting))
	}
}
