package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/planner"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

// Plan implements client.Service.
func (e *Engine) Plan(ctx context.Context, req client.PlanRequest, progress client.ProgressFunc) (client.PlanReport, error) {
	var err error
	if req.Free < 0 {
		err = client.Errorf(client.CodeUsage, "a negative size cannot be freed")
	} else if req.Apply {
		_, err = e.beginAfresh(ctx)
	} else {
		_, err = e.inspect(ctx)
	}
	if err != nil {
		return client.PlanReport{}, err
	}
	return e.plan(ctx, planner.Options{PlanRequest: req, Progress: progress})
}

// plan runs the planner, and then frees what it has evicted.
func (e *Engine) plan(ctx context.Context, opts planner.Options) (report client.PlanReport, err error) {
	if !opts.Apply {
		return e.planner.Run(ctx, opts)
	}
	// An eviction is a deletion, and waits for whatever gc waits for.
	if err := e.collector.MayDelete(ctx); err != nil {
		return report, err
	}
	defer e.wake()
	if report, err = e.planner.Run(ctx, opts); err != nil || len(report.Evict) == 0 {
		return report, err
	}
	freed, err := e.collector.Run(ctx, gc.Options{UnusedOnly: true, Scheduled: true, Progress: opts.Progress})
	report.FreedBytes, report.Waiting = freed.FreedBytes, freed.Waiting
	return report, err
}

func (e *Engine) planOnSchedule(ctx context.Context, _ time.Time) error {
	if err := e.begin(ctx, fleet.Brisk); err != nil {
		return err
	}
	report, err := e.plan(ctx, planner.Options{PlanRequest: client.PlanRequest{Apply: true}, Progress: client.NoProgress})
	if err == nil {
		e.archive.Log.Info().Int("evicted", len(report.Evict)).Int("restored", len(report.Restore)).Int("failed", len(report.Failed)).
			Int64("freed_bytes", report.FreedBytes).Msg("planned")
	}
	return err
}

// squeezed is the stores that would shed copies of irreplaceable data, and by how
// much, if there is a recipe that the planner could use instead.
func (e *Engine) squeezed(ctx context.Context) (stores policies.Set, excess int64, err error) {
	if !slices.ContainsFunc(e.archive.Fleet.Config().Rules, func(r policies.Rule) bool { return r.Evict }) {
		return policies.Set{}, 0, nil
	}
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		if r.HasRecipes() {
			stores, excess = gc.Squeezed(e.archive.SurveyIn(r))
		}
	})
	return stores, excess, err
}

// makeRoom makes room on the stores that are too full. Where nothing can move, the
// planner is asked before any copy is given up.
func (e *Engine) makeRoom(ctx context.Context, progress client.ProgressFunc) error {
	stores, excess, err := e.squeezed(ctx)
	if err == nil && !stores.Empty() {
		if err = e.begin(ctx, fleet.Brisk); err == nil {
			_, err = e.plan(ctx, planner.Options{PlanRequest: client.PlanRequest{Apply: true, Free: excess}, Pressed: stores, Progress: progress})
		}
		if err != nil && !archive.Fatal(ctx, err) {
			e.archive.Log.Warn().Err(err).Msg("the planner could not make room")
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return e.relieve(ctx)
}

// keepRoom relieves the stores in the daemon. Trials take long, so repairs do not wait for it.
func (e *Engine) keepRoom(ctx context.Context) {
	// A store that stays too full is put to the planner only now and then.
	const askEvery = 10 * time.Minute
	var asked time.Time
	e.repeat(ctx, "making room", probeEvery, nil, func() error {
		stores, _, err := e.squeezed(ctx)
		if stores.Empty() {
			asked = time.Time{}
		}
		if err != nil || stores.Empty() || time.Since(asked) < askEvery {
			return cmp.Or(err, e.relieve(ctx))
		}
		defer func() { asked = time.Now() }()
		return e.makeRoom(ctx, client.NoProgress)
	})
}

// keepRebuilding makes lost files again in the daemon, and tidies up after recipes.
func (e *Engine) keepRebuilding(ctx context.Context) {
	opts := replicator.Options{Background: true, Progress: client.NoProgress}
	e.repeat(ctx, "rebuilding", probeEvery, nil, func() error {
		work, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) bool {
			return r.HasRecipes() && len(replicator.Rebuildable(r, e.archive.SurveyIn(r), opts)) > 0
		})
		if err != nil || !work {
			return cmp.Or(err, e.workshop.Tidy(ctx))
		}
		if err := e.begin(ctx, fleet.Brisk); err != nil {
			return err
		}
		defer e.wake()
		done, err := e.replicator.Rebuild(ctx, e.workshop, opts)
		if len(done.Files) > 0 {
			e.archive.Log.Info().Int("files", len(done.Files)).Msg("rebuilt")
		}
		if err == nil && len(done.Failed) > 0 {
			err = fmt.Errorf("%q: %s", done.Failed[0].Path, done.Failed[0].Reason)
		}
		return err
	})
}
