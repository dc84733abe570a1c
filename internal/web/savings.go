package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
)

const (
	planQuestion = "plan"
	// keepPlan is long, because a plan weighs every file that has a recipe.
	keepPlan = 10 * time.Minute
)

// plan is a PlanReport with only its largest changes.
type plan struct {
	client.PlanReport
	Evictions, Restorations int
}

func (p plan) SavedNow() float64 { return p.StoreAllCost - p.CurrentCost }

func (p plan) SavedMore() float64 { return p.CurrentCost - p.Cost }

// Share words a saving as a part of what storing everything costs, since costs have no unit.
func (p plan) Share(saving float64) string {
	if saving < p.StoreAllCost/100 || p.StoreAllCost == 0 {
		return ""
	}
	return fmt.Sprintf(" (%.0f%%)", 100*saving/p.StoreAllCost)
}

func (d *dashboard) savings(v *visit) (page, error) {
	found, err := recall(d, v, question[plan]{name: planQuestion, keep: keepPlan, ask: func(ctx context.Context) (plan, error) {
		report, err := d.svc.Plan(ctx, client.PlanRequest{}, client.NoProgress)
		p := plan{report, len(report.Evict), len(report.Restore)}
		slices.SortStableFunc(p.Changes, func(a, b client.PlanChange) int { return cmp.Compare(b.Bytes, a.Bytes) })
		p.Evict, p.Restore, p.Changes = nil, nil, slices.Clone(firstRows(p.Changes))
		return p, err
	}})
	p := page{Name: "savings", Section: "savings", Title: "Savings", Data: found}
	if found.Stale {
		p.Refresh = soon
	}
	return p, err
}

func (d *dashboard) replan(v *visit) (page, error) {
	d.memos.expire(memoKey{v.token.ID, planQuestion})
	return page{redirect: "/savings"}, nil
}
