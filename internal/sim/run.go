// Package sim plays failures against the real auditor, queue, replicator, gc and
// policies, on a virtual clock, with a catalog in memory and stores that hold
// only sizes. It stands in for the daemon's timers and the network, and decides nothing.
package sim

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

// beginning is the first moment of a Monday: on the local clock if repair windows
// follow that, and otherwise the same everywhere.
func beginning(repair config.Repair) time.Time {
	zone := time.UTC
	if len(repair.Windows) > 0 {
		zone = time.Local
	}
	return time.Date(2024, time.January, 1, 0, 0, 0, 0, zone)
}

// Options say how a scenario is played.
type Options struct {
	Seed uint64
	// Order, if set, replaces the scenario's.
	Order policies.Order
	// ToTheEnd goes on after the last failure, even if the scenario stops there.
	ToTheEnd bool
}

// run is one play of a scenario.
type run struct {
	config.Scenario
	world
	opts       Options
	random     *rand.Rand
	epoch, now time.Time
	archive    *archive.Archive
	collector  *gc.Collector
	result     Result

	waves      []wave
	lastStrike time.Time
	// probed is the stores that were down at the last probe, and rotting those
	// that may have rot which no audit has found.
	probed, rotting policies.Set

	// scheduler is nil between passes.
	scheduler *replicator.Scheduler
	flights   []flight
	// speed is in bytes a second, and sent counts all that have moved.
	speed, sent float64
	// news says that the queue has to be ranked again.
	news bool
	// patient says that there are repairs which only wait for their time.
	patient bool
	// graceEnds is when the next store stops being waited for, and windowEnds when the cap next changes.
	graceEnds, windowEnds    time.Time
	verifyAt, gcAt, sampleAt time.Time
	// busyAt is when a byte last moved.
	busyAt time.Time
}

// Run plays a scenario. The same seed gives the same result.
func Run(ctx context.Context, s config.Scenario, opts Options) (result Result, err error) {
	s.Repair.Ranking.Order = cmp.Or(opts.Order, s.Repair.Ranking.Order)
	epoch := beginning(s.Repair)
	r := &run{Scenario: s, opts: opts, random: rand.New(rand.NewPCG(opts.Seed, 0)), epoch: epoch, now: epoch, busyAt: epoch, lastStrike: epoch, sampleAt: epoch, news: true}
	r.result = Result{Scenario: s.Name, Priority: s.Repair.Ranking.Order, Seed: opts.Seed}
	r.verifyAt, r.gcAt = s.Audit.Verify.Next(epoch), s.GC.Schedule.Next(epoch)
	db, err := metadb.OpenInMemory(ctx, r.clock)
	if err != nil {
		return result, err
	}
	defer func() {
		r.archive.Fleet.Close()
		err = errors.Join(err, db.Close())
	}()
	if err := r.open(ctx, db); err != nil {
		return result, err
	}
	r.collector = gc.New(r.archive)
	if err := r.stock(ctx); err != nil {
		return result, err
	}
	if err := r.plan(); err != nil {
		return result, err
	}
	if err := r.play(ctx); err != nil {
		return result, err
	}
	return r.conclude(ctx)
}

func (r *run) clock() time.Time { return r.now }

func (r *run) elapsed() float64 { return r.now.Sub(r.epoch).Seconds() }

func (r *run) due(at time.Time) bool { return !at.IsZero() && !at.After(r.now) }

// soonest is the first of the times that lie ahead, or zero.
func (r *run) soonest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if t.After(r.now) && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// play goes from each moment at which something happens to the next.
func (r *run) play(ctx context.Context) error {
	for end := r.epoch.Add(r.Duration); ; {
		if err := cmp.Or(ctx.Err(), r.strike(ctx)); err != nil {
			return err
		}
		if r.watchSafety(); r.due(end) || r.StopAfterFailures && !r.opts.ToTheEnd && r.allStruck() {
			r.result.Stopped = true
			return nil
		}
		for _, step := range []func(context.Context) error{r.keepSchedules, r.mend, r.sampleIfDue} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		if r.settled() {
			if !r.hurry() {
				return nil
			}
		} else if err := r.advance(ctx, r.soonest(end, r.nextEvent())); err != nil {
			return err
		}
	}
}

// settled reports whether nothing more would happen, however long the run went on.
func (r *run) settled() bool {
	return len(r.flights) == 0 && !r.patient && r.rotting.Without(r.dead).Empty() && r.nextFailure().IsZero() && r.due(r.epoch.Add(r.RepairFrom))
}

// nextEvent is the next time at which something happens that is not the end of a copy.
func (r *run) nextEvent() time.Time {
	next := r.soonest(r.nextFailure(), r.epoch.Add(r.RepairFrom), r.graceEnds, r.windowEnds, r.verifyAt, r.gcAt, r.sampleAt)
	if r.patient && r.Repair.Ranking.Threshold != nil {
		// Nothing announces that a Problem has aged past the threshold.
		next = r.soonest(next, r.now.Add(max(time.Minute, r.now.Sub(r.busyAt)/20)))
	}
	return next
}

// advance moves the clock to a time, or to the end of a copy or the byte that
// sets off a failure, if that comes first. The copies that are not held share the link.
func (r *run) advance(ctx context.Context, until time.Time) error {
	moving, least := 0.0, math.Inf(1)
	for _, f := range r.flights {
		if !f.held {
			moving, least = moving+1, min(least, float64(f.Blob.Size)-f.sent)
		}
	}
	bytes := 0.0
	if moving > 0 {
		// Half a byte more keeps rounding from leaving a sliver for another step.
		bytes = min(least*moving, r.bytesToFailure()) + 0.5
		if seconds := bytes / r.speed; seconds < until.Sub(r.now).Seconds() {
			until = r.now.Add(time.Duration(seconds * float64(time.Second)))
		} else {
			bytes = r.speed * until.Sub(r.now).Seconds()
		}
		r.busyAt = until
	}
	r.now, r.sent = until, r.sent+bytes
	for i := range r.flights {
		if !r.flights[i].held {
			r.flights[i].sent += bytes / moving
		}
	}
	return r.land(ctx, func(f flight) bool { return f.sent >= float64(f.Blob.Size) })
}
