package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gems-archive/gems/auditor"
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

const (
	// probeEvery is how soon an outage, or its end, is noticed.
	probeEvery = 5 * time.Second
	// journalEvery is how soon another controller is noticed.
	journalEvery = 30 * time.Second
	// tickEvery is how often schedules and the queue are looked at.
	tickEvery = 500 * time.Millisecond
	// restPerGroup slows that down where many stores make thousands of groups. It is
	// about twenty times what looking at one costs.
	restPerGroup = 300 * time.Microsecond
	// retryAfter is how long a job that failed, or got nowhere, rests.
	retryAfter = 30 * time.Second
	// deadAfter is well past the longest wait for a store's marker.
	deadAfter = 100 * time.Second
)

// job is something that the daemon does on a schedule.
type job struct {
	name     string
	schedule func(*config.Config) config.Schedule
	run      func(ctx context.Context, next time.Time) error
}

func (e *Engine) jobs() []job {
	return []job{
		{"audit", func(c *config.Config) config.Schedule { return c.Audit.List }, func(ctx context.Context, _ time.Time) error {
			return e.auditOnSchedule(ctx, auditor.Options{})
		}},
		{"verify", func(c *config.Config) config.Schedule { return c.Audit.Verify }, func(ctx context.Context, next time.Time) error {
			return e.auditOnSchedule(ctx, auditor.Options{Verify: true, Next: next})
		}},
		{"gc", func(c *config.Config) config.Schedule { return c.GC.Schedule }, e.collectOnSchedule},
		{"plan", func(c *config.Config) config.Schedule { return c.Plan.Schedule }, e.planOnSchedule},
	}
}

// next is when a job is due. It lies in the past if a run was missed.
func (j job) next(cfg *config.Config, facts metadb.Facts, now time.Time) time.Time {
	last, ran := facts.Runs[j.name]
	if !ran || last.After(now) {
		last = now
	}
	return j.schedule(cfg).Next(last)
}

// Run audits on schedule, repairs continuously and calls a person when needed, until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { e.watch(ctx) })
	loops.Go(func() { e.mend(ctx) })
	loops.Go(func() { e.keepRoom(ctx) })
	loops.Go(func() { e.keepRebuilding(ctx) })
	loops.Go(func() {
		if err := e.workshop.Resume(ctx, func() error { return e.begin(ctx, fleet.Brisk) }); err != nil && ctx.Err() == nil {
			e.archive.Log.Error().Err(err).Msg("a run that was left with Slurm failed")
		}
	})
	loops.Go(func() { e.auditReturns(ctx) })
	loops.Go(func() { e.keepHeartbeat(ctx) })
	loops.Go(func() { e.keepHistory(ctx) })
	loops.Go(func() { e.keepPools(ctx) })
	loops.Go(func() { e.dispatcher.Run(ctx) })
	loops.Go(func() { e.followNodes(ctx) })
	loops.Go(func() { e.keepTriggers(ctx) })
	loops.Go(func() { e.keepPipelines(ctx) })
	for _, channel := range alertChannels {
		loops.Go(func() { e.keepAlerting(ctx, channel) })
	}
	for _, j := range e.jobs() {
		loops.Go(func() { e.keepSchedule(ctx, j) })
	}
	loops.Wait()
	return nil
}

// Alive reports whether the daemon's loop still comes round.
func (e *Engine) Alive(ctx context.Context) error {
	if quiet := time.Since(time.Unix(0, e.beat.Load())); quiet > deadAfter {
		return fmt.Errorf("the stores have not been probed for %s", quiet.Round(time.Second))
	}
	_, err := e.archive.Facts(ctx)
	return err
}

// repeat runs step at once, and then on every tick or signal. A failure is
// logged when it is new, not each time that it recurs.
func (e *Engine) repeat(ctx context.Context, what string, every time.Duration, signal <-chan struct{}, step func() error) {
	var logged string
	for tick := time.Tick(every); ; {
		rest := tick
		if err := step(); err == nil {
			logged = ""
		} else if rest = time.After(max(every, retryAfter)); ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			e.archive.Log.Error().Err(err).Msg(what + " failed")
		}
		select {
		case <-rest:
		case <-signal:
		case <-ctx.Done():
			return
		}
	}
}

// watch keeps the stores' states up to date.
func (e *Engine) watch(ctx context.Context) {
	var journalSeen time.Time
	e.repeat(ctx, "watching the stores", probeEvery, nil, func() error {
		defer func() { e.beat.Store(time.Now().UnixNano()) }()
		v, _, err := e.archive.Fleet.Probe(ctx, fleet.Patience{Up: time.Second, Down: time.Second})
		if err != nil || time.Since(journalSeen) < journalEvery {
			return err
		}
		journalSeen = time.Now()
		blob.ReleaseIdle()
		debug.FreeOSMemory()
		brief, cancel := context.WithTimeout(ctx, journalEvery)
		defer cancel()
		return errors.Join(e.watchJournal(brief, policies.Set{}), e.archive.Fleet.RetryRefusals(brief, v))
	})
}

// mend repairs whatever can be repaired, and finishes drains and moves.
func (e *Engine) mend(ctx context.Context) {
	var moved time.Time
	e.repeat(ctx, "repairing", tickEvery, e.work, func() error {
		if err := e.followRules(ctx); err != nil {
			return err
		}
		if err := e.repairInBackground(ctx); err != nil {
			return err
		}
		s, err := metadb.Get(ctx, e.archive.DB, e.archive.SurveyIn)
		if err != nil {
			return err
		}
		if time.Since(moved) < retryAfter || !gc.HasMoves(s) {
			if rest := time.Duration(len(s.Groups)) * restPerGroup; rest > tickEvery {
				e.doze(ctx, rest)
			}
			return nil
		}
		if err := e.begin(ctx, fleet.Brisk); err != nil {
			return err
		}
		report, err := e.collector.Run(ctx, gc.Options{MovesOnly: true, Scheduled: true, Progress: client.NoProgress})
		if report.FreedBytes == 0 {
			moved = time.Now()
		}
		return err
	})
}

// doze waits, unless there is work. It leaves the signal for the loop.
func (e *Engine) doze(ctx context.Context, d time.Duration) {
	select {
	case <-e.work:
		e.wake()
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (e *Engine) repairInBackground(ctx context.Context) error {
	if work, err := e.replicator.HasWork(ctx); err != nil || !work {
		return err
	}
	if err := e.begin(ctx, fleet.Brisk); err != nil {
		return err
	}
	report, err := e.replicator.Run(ctx, replicator.Options{Background: true, Progress: client.NoProgress})
	if report.Copies+report.Failures > 0 {
		e.archive.Log.Info().Int64("copies", report.Copies).Int64("bytes", report.CopiedBytes).Int64("failures", report.Failures).Msg("repaired")
	}
	return err
}

// auditReturns lists the stores when one comes back, as anything may have happened to it.
func (e *Engine) auditReturns(ctx context.Context) {
	for {
		select {
		case <-e.archive.Fleet.Returned:
			if err := e.auditOnSchedule(ctx, auditor.Options{}); err != nil && ctx.Err() == nil {
				e.archive.Log.Error().Err(err).Msg("auditing a store that has returned failed")
			}
		case <-ctx.Done():
			return
		}
	}
}

func (e *Engine) keepSchedule(ctx context.Context, j job) {
	e.repeat(ctx, j.name, tickEvery, nil, func() error {
		cfg, now := e.archive.Fleet.Config(), e.archive.Now()
		if j.schedule(cfg).Spec == "" {
			return nil
		}
		facts, err := e.archive.Facts(ctx)
		if err != nil {
			return err
		}
		_, ran := facts.Runs[j.name]
		// The first start lists the stores at once, and only sets the others' clocks going.
		if due := !j.next(cfg, facts, now).After(now); due || !ran && j.name == "audit" {
			if err := j.run(ctx, j.schedule(cfg).Next(now)); err != nil {
				return err
			}
		} else if ran {
			return nil
		}
		return e.archive.ChangeFacts(ctx, func(f *metadb.Facts) {
			if f.Runs == nil {
				f.Runs = map[string]time.Time{}
			}
			f.Runs[j.name] = e.archive.Now()
		})
	})
}

func (e *Engine) auditOnSchedule(ctx context.Context, opts auditor.Options) error {
	if err := e.begin(ctx, fleet.Brisk); err != nil {
		return err
	}
	v, err := e.archive.Fleet.View(ctx)
	if err != nil {
		return err
	}
	opts.Stores, opts.Progress = v.Known.Without(v.Paused), client.NoProgress
	report, err := e.audit(ctx, opts)
	if err == nil {
		e.archive.Log.Info().Int64("checked", report.Checked).Int64("verified_bytes", report.VerifiedBytes).Int64("missing", report.Missing).
			Int64("corrupt", report.Corrupt).Int64("unknown", report.Unknown).Int64("unreachable", report.Unreachable).Msg("audited")
	}
	return err
}

func (e *Engine) collectOnSchedule(ctx context.Context, _ time.Time) error {
	if err := e.begin(ctx, fleet.Brisk); err != nil {
		return err
	}
	report, err := e.collect(ctx, gc.Options{Scheduled: true, Progress: client.NoProgress})
	if err == nil {
		e.archive.Log.Info().Int64("freed_bytes", report.FreedBytes).Str("capped", report.Capped).Strs("waiting", report.Waiting).Msg("collected")
	}
	return err
}
