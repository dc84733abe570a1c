package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/auditor"
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

// beginAfresh is begin for a user who wants every store asked again.
func (e *Engine) beginAfresh(ctx context.Context) (*fleet.View, error) {
	e.archive.Fleet.ForgiveStalls()
	if !isBackground(ctx) {
		e.archive.Fleet.RetryLogins()
	}
	if err := e.begin(ctx, fleet.Thorough); err != nil {
		return nil, err
	}
	return e.archive.Fleet.View(ctx)
}

// Audit implements client.Service.
func (e *Engine) Audit(ctx context.Context, req client.AuditRequest, progress client.ProgressFunc) (client.AuditReport, error) {
	v, err := e.beginAfresh(ctx)
	if err != nil {
		return client.AuditReport{}, err
	}
	return e.auditAsAsked(ctx, v, req, progress)
}

func (e *Engine) auditAsAsked(ctx context.Context, v *fleet.View, req client.AuditRequest, progress client.ProgressFunc) (client.AuditReport, error) {
	opts := auditor.Options{Stores: v.Known.Without(v.Paused.Without(v.Reachable)), Verify: req.Verify, Progress: progress}
	if req.Store != "" {
		m, err := v.Named(req.Store)
		if err != nil {
			return client.AuditReport{}, err
		}
		opts.Stores = policies.Only(m.ID)
	}
	if req.Store != "" || req.Priced {
		opts.InFull = opts.Stores
	}
	return e.audit(ctx, opts)
}

// audit looks at the stores, and then at what the evicted files rely on.
func (e *Engine) audit(ctx context.Context, opts auditor.Options) (client.AuditReport, error) {
	report, err := auditor.Run(ctx, e.archive, opts)
	if e.wake(); err != nil || report.EvictedFiles+report.UnavailableFiles == 0 {
		return report, err
	}
	done, err := e.workshop.CheckHost(ctx, opts.Progress)
	report.RestoredFiles, report.Stranded = int64(len(done.Files)), done.Failed[:min(len(done.Failed), client.MaxBatch)]
	return report, cmp.Or(err, e.archive.DB.View(ctx, func(r *metadb.Reader) { report.Health = e.archive.SurveyIn(r).Health(r.Totals()) }))
}

// Repair implements client.Service.
func (e *Engine) Repair(ctx context.Context, req client.RepairRequest, progress client.ProgressFunc) (report client.RepairReport, err error) {
	v, err := e.beginAfresh(ctx)
	if err == nil && req.Audit {
		_, err = e.auditAsAsked(ctx, v, client.AuditRequest{}, progress)
	}
	if err != nil {
		return report, err
	}
	if err := e.makeRoom(ctx, progress); err != nil {
		return report, err
	}
	opts := replicator.Options{RepairRequest: req, Progress: progress}
	if report, err = e.replicator.Run(ctx, opts); err != nil {
		return report, err
	}
	rebuilt, err := e.replicator.Rebuild(ctx, e.workshop, opts)
	if report.RebuiltFiles, report.NotRebuilt = int64(len(rebuilt.Files)), rebuilt.Failed[:min(len(rebuilt.Failed), client.MaxBatch)]; err != nil {
		return report, err
	}
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s, totals := e.archive.SurveyIn(r), r.Totals()
		if req.Now {
			s.InGrace = policies.Set{}
		}
		report.Health, report.Remaining = s.Health(totals), replicator.Problems(r, s, totals, e.listing(somePaths))
	})
	return report, err
}

// GC implements client.Service.
func (e *Engine) GC(ctx context.Context, req client.GCRequest, progress client.ProgressFunc) (client.GCReport, error) {
	if _, err := e.beginAfresh(ctx); err != nil {
		return client.GCReport{}, err
	}
	return e.collect(ctx, gc.Options{GCRequest: req, Progress: progress})
}

// collect runs gc, and leaves a note for status if the cap stopped it.
func (e *Engine) collect(ctx context.Context, opts gc.Options) (report client.GCReport, err error) {
	if opts.DryRun {
		return e.collector.Run(ctx, opts)
	}
	if err := e.makeRoom(ctx, opts.Progress); err != nil {
		return report, err
	}
	defer e.wake()
	if report, err = e.collector.Run(ctx, opts); err != nil {
		return report, err
	}
	return report, e.archive.ChangeFacts(ctx, func(f *metadb.Facts) { f.GCNote = report.Capped })
}

// move makes the copies that drains and marks call for, and deletes those that have moved.
func (e *Engine) move(ctx context.Context, progress client.ProgressFunc) (copied int64, freed client.GCReport, err error) {
	repaired, err := e.replicator.Run(ctx, replicator.Options{Progress: progress})
	if err == nil {
		freed, err = e.collector.Run(ctx, gc.Options{MovesOnly: true, Progress: progress})
	}
	return repaired.CopiedBytes, freed, err
}

// Drain implements client.Service.
func (e *Engine) Drain(ctx context.Context, req client.DrainRequest, progress client.ProgressFunc) (report client.DrainReport, err error) {
	v, err := e.beginAfresh(ctx)
	if err != nil {
		return report, err
	}
	m, err := v.Named(req.Name)
	if err != nil {
		return report, err
	}
	report.Name = m.Name
	if req.DryRun {
		err = e.archive.DB.View(ctx, func(r *metadb.Reader) { e.previewDrain(r, m.ID, &report) })
		return report, err
	}
	if err := e.alterStore(ctx, m, "draining", func(s *metadb.Store) { s.Draining, s.Paused = true, false }); err != nil {
		return report, err
	}
	// Rereading before a trim may find damage, which takes another round to mend.
	for round, before := 0, int64(-1); round < 3 && m.Used != 0 && (m.Used != before || round < 2); round++ {
		before = m.Used
		copied, freed, err := e.move(ctx, progress)
		report.CopiedBytes, report.FreedBytes, report.Blockers = report.CopiedBytes+copied, report.FreedBytes+freed.FreedBytes, freed.Waiting
		if archive.Fatal(ctx, err) {
			return report, err
		} else if err != nil {
			report.Blockers = append(report.Blockers, err.Error())
		}
		if v, err = e.archive.Fleet.View(ctx); err != nil {
			return report, err
		}
		m = v.Member(m.ID)
	}
	if report.LeftBytes, report.Drained = m.Used, m.Used == 0 && !m.Unread; report.Drained {
		report.Blockers = nil
		return report, nil
	}
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		report.Blockers = append(report.Blockers, drainBlockers(e.archive.SurveyIn(r), m.ID)...)
	})
	return report, err
}

func (e *Engine) previewDrain(r *metadb.Reader, id policies.StoreID, report *client.DrainReport) {
	s := e.archive.SurveyIn(r)
	s.Draining.Add(id)
	for i := range s.Groups {
		g := &s.Groups[i]
		if !g.Present().Has(id) || g.Journal {
			continue
		}
		for _, target := range s.Targets(policies.Placement{Holding: g.Holding, Size: g.Bytes}) {
			g.Good.Add(target)
			s.Stores[target].Used += g.Bytes
			report.CopiedBytes += g.Bytes
		}
		if len(g.Demands) == 0 || s.Trim(g.Holding, 0).All().Has(id) {
			report.FreedBytes += g.Bytes
		} else {
			report.LeftBytes += g.Bytes
		}
	}
	report.Blockers = drainBlockers(s, id)
}

// drainBlockers says why copies cannot leave a store.
func drainBlockers(s *archive.Survey, id policies.StoreID) (blockers []string) {
	if m := s.Member(id); !s.Reachable.Has(id) {
		return []string{fmt.Sprintf("%s is unreachable (%s); if it is lost for good, run `gemsctl store forget %s`", m.Name, m.DownReason, m.Name)}
	}
	bytes := map[string]int64{}
	for _, g := range s.Groups {
		var reason string
		switch {
		case len(g.Demands) == 0 || !g.Present().Has(id) || s.Trim(g.Holding, 0).All().Has(id):
			continue
		case g.Unreadable.Has(id):
			reason = "cannot be read there, and such a copy is never deleted; mend that, or give the store up with `gemsctl store forget`"
		case g.Journal:
			reason = "of journal entries wait until the other stores have them"
		default:
			reason = "have nowhere to go: " + s.Wants(g.Demands[0]) + ", and " + s.Obstacles(g.Holding)
		}
		if bytes[reason] == 0 {
			blockers = append(blockers, reason)
		}
		bytes[reason] += g.Bytes
	}
	for i, reason := range blockers {
		blockers[i] = humanize.Bytes(uint64(bytes[reason])) + " " + reason
	}
	return blockers
}

// Rebalance implements client.Service.
func (e *Engine) Rebalance(ctx context.Context, req client.RebalanceRequest, progress client.ProgressFunc) (report client.RebalanceReport, err error) {
	if _, err := e.beginAfresh(ctx); err != nil {
		return report, err
	}
	if report, err = gc.Rebalance(ctx, e.archive, req.DryRun); err != nil || req.DryRun {
		return report, err
	}
	_, freed, err := e.move(ctx, progress)
	v, viewErr := e.archive.Fleet.View(ctx)
	if err = cmp.Or(err, viewErr); err != nil {
		return report, err
	}
	report.MovedBytes = freed.FreedBytes
	for i, s := range report.Stores {
		m, _ := v.Named(s.Name)
		report.Stores[i].After = m.Used
	}
	return report, nil
}

// TakeOver implements client.Service.
func (e *Engine) TakeOver(ctx context.Context) (report client.TakeOverReport, err error) {
	v, err := e.beginAfresh(ctx)
	if err != nil {
		return report, err
	}
	cleared, err := e.archive.TakeOver(ctx, v)
	report.Cleared = append([]string{}, cleared...)
	return report, err
}
