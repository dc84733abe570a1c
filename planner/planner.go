// Package planner decides which files are cheaper to make again than to keep. It
// evicts them once a trial has proved their recipes, and brings back those that
// are in demand. It only records intent: gc frees the space.
package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/recipe"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// maxRounds bounds how often a plan is made again after some trials have failed.
const maxRounds = 4

// Options say what one pass does.
type Options struct {
	client.PlanRequest
	// Pressed, if not empty, counts towards Free only the copies on these stores,
	// and brings nothing back that may stay evicted.
	Pressed  policies.Set
	Progress client.ProgressFunc
}

// Planner runs passes. Those that act take turns.
type Planner struct {
	archive  *archive.Archive
	workshop *recipe.Workshop
	turn     *semaphore.Weighted
}

// New returns a Planner.
func New(a *archive.Archive, workshop *recipe.Workshop) *Planner {
	return &Planner{archive: a, workshop: workshop, turn: semaphore.NewWeighted(1)}
}

type pass struct {
	*Planner
	Options
	// proven has the files that passed a trial in this pass, and barred why others may not go.
	proven map[client.FileID]bool
	barred map[client.FileID]string
}

// Run plans and, if asked, acts.
func (pl *Planner) Run(ctx context.Context, opts Options) (client.PlanReport, error) {
	p := &pass{Planner: pl, Options: opts, proven: map[client.FileID]bool{}, barred: map[client.FileID]string{}}
	if opts.Apply {
		if err := pl.turn.Acquire(ctx, 1); err != nil {
			return client.PlanReport{}, err
		}
		defer pl.turn.Release(1)
	}
	for round := 1; ; round++ {
		plan, err := p.plan(ctx, round > maxRounds)
		if err != nil {
			return client.PlanReport{}, err
		}
		if !opts.Apply {
			return plan.report(), nil
		}
		untried := slices.DeleteFunc(plan.toEvict(), func(f metadb.Record) bool { return p.proven[f.ID] })
		if len(untried) == 0 {
			return p.apply(ctx, plan)
		}
		if err := p.try(ctx, plan, untried); err != nil {
			return client.PlanReport{}, err
		}
	}
}

// try gives files a fresh trial, whatever an earlier one showed.
func (p *pass) try(ctx context.Context, plan *plan, files []metadb.Record) error {
	results, err := p.workshop.Try(ctx, files, p.Progress)
	for _, r := range results {
		if p.proven[r.ID] = accepts(plan.byID[r.ID].rule, r.Proof); !p.proven[r.ID] {
			p.barred[r.ID] = r.Reason
			if r.Proof == client.OnHost {
				p.barred[r.ID] = needsHost(plan.byID[r.ID].rule)
			}
		}
	}
	return err
}

func accepts(rule policies.Rule, proof client.Proof) bool {
	return proof == client.Sealed || proof == client.OnHost && rule.HostPrograms
}

// apply brings files back first, as the evictions may count on them.
func (p *pass) apply(ctx context.Context, plan *plan) (client.PlanReport, error) {
	restored, err := p.workshop.Restore(ctx, plan.toRestore(), "the planner found it worth keeping", p.Progress)
	if err != nil {
		return client.PlanReport{}, err
	}
	back := map[client.FileID]bool{}
	for _, id := range restored.Files {
		back[id] = true
	}
	refused, err := p.evict(ctx, plan)
	if err != nil {
		return client.PlanReport{}, fmt.Errorf("evicting: %w", err)
	}
	for i, n := range plan.nodes {
		if n.Evicted {
			plan.evicted[i] = !back[n.ID]
		} else if reason := refused[n.ID]; reason != "" {
			plan.evicted[i], n.bar = false, cmp.Or(n.bar, reason)
		}
	}
	report := plan.report()
	report.Applied, report.Failed = true, restored.Failed
	return report, nil
}
