package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gems-archive/gems/auditor"
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

// flight is a job whose bytes are on their way.
type flight struct {
	replicator.Job
	object          *object
	sent            float64
	held, cancelled bool
}

// mend is the daemon's loop: it relieves full stores, repairs until nothing more
// can be done, finishes moves, and begins again if that has changed anything.
func (r *run) mend(ctx context.Context) error {
	if !r.due(r.epoch.Add(r.RepairFrom)) {
		return nil
	}
	for {
		fresh := r.scheduler == nil
		if fresh {
			if err := r.underPressure(ctx, func(ctx context.Context) error { return gc.Relieve(ctx, r.archive) }); err != nil {
				return err
			}
			r.scheduler = replicator.NewScheduler(client.RepairRequest{}, true)
		}
		if err := r.decide(ctx); err != nil || len(r.flights) > 0 {
			return err
		}
		if !fresh {
			if _, err := r.scheduler.Finish(ctx, r.archive); err != nil {
				return err
			}
		}
		used := r.tally.UsedBytes
		r.scheduler = nil
		if err := r.underPressure(ctx, r.finishMoves); err != nil {
			return err
		}
		if fresh && r.tally.UsedBytes == used {
			return r.archive.DB.View(ctx, r.notePatience)
		}
	}
}

// underPressure spares a step that has nothing to do unless a store can fill up.
func (r *run) underPressure(ctx context.Context, step func(context.Context) error) error {
	for id := range r.layout.Known.All() {
		if r.layout.Stores[id].Limit != policies.Unlimited {
			return step(ctx)
		}
	}
	return nil
}

func (r *run) finishMoves(ctx context.Context) error {
	s, err := metadb.Get(ctx, r.archive.DB, r.archive.SurveyIn)
	if err != nil || !gc.HasMoves(s) {
		return err
	}
	return r.collect(ctx, true)
}

func (r *run) collect(ctx context.Context, movesOnly bool) error {
	if r.down == r.layout.Known {
		return nil
	}
	report, err := r.collector.Run(ctx, gc.Options{MovesOnly: movesOnly, Scheduled: true, Progress: client.NoProgress})
	r.result.TrimmedCopies, r.news = r.result.TrimmedCopies+report.TrimmedCopies, true
	return err
}

// notePatience finds out whether `repair --now` would start what the daemon does not.
func (r *run) notePatience(catalog *metadb.Reader) {
	impatient := replicator.NewScheduler(client.RepairRequest{Now: true}, true)
	r.patient = r.tally.AtRisk > 0 && len(impatient.Next(catalog, r.archive.Fleet.ViewIn(catalog), replicator.Situation{Sent: r.sentOf}).Start) > 0
}

func (r *run) sentOf(id metadb.BlobID) int64 {
	if i := slices.IndexFunc(r.flights, func(f flight) bool { return f.Blob.ID == id }); i >= 0 {
		return int64(r.flights[i].sent)
	}
	return 0
}

// decide carries out the scheduler's decisions, until one ends no job.
func (r *run) decide(ctx context.Context) error {
	for {
		var d replicator.Decision
		if err := r.archive.DB.View(ctx, func(catalog *metadb.Reader) {
			v := r.archive.Fleet.ViewIn(catalog)
			d, r.news = r.scheduler.Next(catalog, v, replicator.Situation{Rerank: r.news, Sent: r.sentOf}), false
			r.lookAhead(v)
		}); err != nil {
			return err
		}
		r.speed = float64(min(cmp.Or(d.Bandwidth, r.Bandwidth), r.Bandwidth))
		for _, j := range d.Start {
			r.flights = append(r.flights, flight{Job: j, object: r.byName[j.Blob.Object()]})
			r.noteStart(j)
		}
		for i, f := range r.flights {
			r.flights[i].held, r.flights[i].cancelled = slices.Contains(d.Hold, f.Blob.ID), slices.Contains(d.Cancel, f.Blob.ID)
		}
		running := len(r.flights)
		err := r.land(ctx, func(f flight) bool {
			return f.cancelled || r.down.Has(f.Target) || r.intact(f.object).Without(r.down).Empty()
		})
		if err != nil || len(r.flights) == running {
			return err
		}
	}
}

// lookAhead notes when the passing of time alone next changes what the scheduler sees.
func (r *run) lookAhead(v *fleet.View) {
	r.graceEnds = time.Time{}
	for _, m := range v.Members {
		if v.InGrace.Has(m.ID) {
			r.graceEnds = r.soonest(r.graceEnds, v.GraceEnds(m), m.DownSince.Add(m.History.Habit()))
		}
	}
	if r.windowEnds.After(r.now) {
		return
	}
	limit, open := r.Repair.BandwidthAt(r.now)
	for r.windowEnds = r.now.Truncate(time.Minute); r.windowEnds.Sub(r.now) < 7*24*time.Hour; r.windowEnds = r.windowEnds.Add(time.Minute) {
		if then, stillOpen := r.Repair.BandwidthAt(r.windowEnds); then != limit || stillOpen != open {
			return
		}
	}
}

// land ends some of the jobs. One that was not cancelled is handed to the real
// replicator only now, which makes the copy unless it finds that it cannot or need not.
func (r *run) land(ctx context.Context, over func(flight) bool) error {
	for i := slices.IndexFunc(r.flights, over); i >= 0; i = slices.IndexFunc(r.flights, over) {
		f := r.flights[i]
		r.flights = slices.Delete(r.flights, i, i+1)
		done := replicator.Result{Job: f.Job, Err: replicator.ErrCancelled}
		spare := f.Blob.Leaving.Empty() && r.layout.Meets(f.object.need, r.intact(f.object))
		if !f.cancelled {
			done = replicator.Do(ctx, r.archive, f.Job)
		}
		r.result.count(done, int64(f.sent), spare)
		r.news = r.news || errors.Is(done.Err, transfer.ErrNoSource)
		if err := r.scheduler.Conclude(ctx, r.archive, done, &client.RepairReport{}); err != nil {
			return err
		}
	}
	return nil
}

// keepSchedules runs the audits and collections that are due and could find something.
func (r *run) keepSchedules(ctx context.Context) error {
	if r.due(r.verifyAt) {
		r.verifyAt = r.Audit.Verify.Next(r.now)
		if err := r.audit(ctx, r.rotting.Without(r.down), r.verifyAt); err != nil {
			return err
		}
	}
	if !r.due(r.gcAt) {
		return nil
	}
	r.gcAt = r.GC.Schedule.Next(r.now)
	if !slices.ContainsFunc(r.objects, func(o *object) bool { return o.files > 0 && o.present.Without(r.down).Len() > o.need.Copies }) {
		return nil
	}
	return r.collect(ctx, false)
}

// audit lists some stores and, given the time of the next such audit, rereads
// their share. They take turns, so that findings always come in one order.
func (r *run) audit(ctx context.Context, stores policies.Set, next time.Time) error {
	for id := range stores.All() {
		opts := auditor.Options{Stores: policies.Only(id), Verify: !next.IsZero(), Next: next, Progress: client.NoProgress}
		report, err := auditor.Run(ctx, r.archive, opts)
		if err != nil {
			return err
		}
		hidden := -report.Corrupt
		for _, o := range r.objects {
			hidden += int64(o.rotten.Intersect(opts.Stores).Len())
		}
		if r.news = true; hidden <= 0 {
			r.rotting = r.rotting.Without(opts.Stores)
		}
	}
	return nil
}
