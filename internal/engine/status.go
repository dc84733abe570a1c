package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

const (
	// somePaths is how many files a Problem names, unless all are asked for.
	somePaths = 5
	// worstProblems is how many fit on status's one screen.
	worstProblems = 3
	gigabyte      = 1e9
	// A glance waits this long for the stores. The daemon keeps asking them anyway.
	glanceAlone, glanceInDaemon = 2 * time.Second, 50 * time.Millisecond
)

func (e *Engine) listing(paths int) replicator.Listing {
	return replicator.Listing{Paths: paths, Daemon: e.mode == Daemon}
}

// glance brings the stores' states up to date for a command that only looks. It
// returns the stores that did not answer in time.
func (e *Engine) glance(ctx context.Context) (policies.Set, error) {
	wait := glanceAlone
	if e.mode == Daemon {
		wait = glanceInDaemon
	}
	_, silent, err := e.archive.Fleet.Probe(ctx, fleet.Patience{Up: wait, Down: min(wait, fleet.Brisk.Down)})
	if err == nil {
		err = e.followRules(ctx)
	}
	return silent, err
}

// inspect is glance for the commands that judge the archive by its rules.
func (e *Engine) inspect(ctx context.Context) (policies.Set, error) {
	if err := e.checkConfig(ctx); err != nil {
		return policies.Set{}, err
	}
	return e.glance(ctx)
}

// Status implements client.Service.
func (e *Engine) Status(ctx context.Context) (status client.Status, err error) {
	silent, err := e.inspect(ctx)
	if err != nil {
		return status, err
	}
	if e.mode != Daemon {
		brief, cancel := context.WithTimeout(ctx, glanceAlone)
		defer cancel()
		if err := e.watchJournal(brief, silent); archive.Fatal(ctx, err) {
			return status, err
		}
	}
	return e.knownStatus(ctx, silent)
}

// knownStatus is the Status by what is known already. The silent stores were just asked in vain.
func (e *Engine) knownStatus(ctx context.Context, silent policies.Set) (status client.Status, err error) {
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s, totals, facts := e.archive.SurveyIn(r), r.Totals(), r.Facts()
		problems := replicator.Problems(r, s, totals, e.listing(0))
		status = client.Status{Health: s.Health(totals), Problems: len(problems), Worst: problems[:min(len(problems), worstProblems)], Daemon: e.mode == Daemon}
		status.RepairPaused = facts.RepairPaused
		if wait, possible := replicator.SafeIn(r, s.View, s.Groups); possible && len(s.Stranded()) == 0 {
			status.SafeInSeconds = new(wait.Seconds())
		}
		for _, m := range s.Members {
			row := storeStatus(r, s.View, m)
			status.Stores, status.MonthlyCost = append(status.Stores, row), status.MonthlyCost+row.MonthlyCost
		}
		for _, c := range s.Config.Stores {
			if _, unknown := s.Named(c.Name); unknown != nil {
				status.Stores = append(status.Stores, client.StoreStatus{Name: c.Name, URL: c.URL, Site: c.Site, State: client.StoreUnreachable, RoomBytes: -1,
					Reason: "it is not part of the archive; run `gemsctl init` to add it, or take it out of the configuration if it was forgotten"})
			}
		}
		status.Notes = slices.Concat(archiveNotes(facts, s), storeNotes(s, status.Stores), idleRules(s, totals), barredCopies(s), sharedDisks(s.View), poolNotes(r, s.View), scratchNotes(s), e.nodeNotes(r),
			outgrownNotes(s.Groups, hostMemory()))
		if failed := failedPipelines(r); failed != "" {
			status.Notes = append(status.Notes, failed+".")
		}
		e.addStreams(r, &status)
		if refused := e.file.refusal(); refused != nil {
			status.Notes = append(status.Notes, refused.Error()+".")
		}
		if e.mode != Daemon && silent.Overlaps(s.Reachable) {
			status.Notes = append(status.Notes, fmt.Sprintf("%s did not answer within %s; `gemsctl audit` waits longer.", s.ListBriefly(silent.Intersect(s.Reachable)), glanceAlone))
		}
		if e.mode == Daemon {
			for _, j := range e.jobs() {
				if j.schedule(s.Config).Spec != "" {
					status.Schedule = append(status.Schedule, client.NextRun{Job: j.name, Next: j.next(s.Config, facts, s.Now)})
				}
			}
		}
	})
	return status, err
}

// watchJournal looks whether the catalog is behind, and for other controllers,
// on the stores where that costs nothing.
func (e *Engine) watchJournal(ctx context.Context, skip policies.Set) error {
	v, err := e.archive.Fleet.View(ctx)
	if err != nil {
		return err
	}
	v.Reachable = v.Reachable.Without(skip)
	for id := range v.Reachable.All() {
		if v.Stores[id].Priced && v.Reachable != policies.Only(id) {
			v.Reachable.Remove(id)
		}
	}
	if err := e.archive.CheckJournal(ctx, v); err != nil {
		return err
	}
	e.archive.Announce(ctx, v)
	return nil
}

func storeStatus(r *metadb.Reader, v *fleet.View, m fleet.Member) client.StoreStatus {
	row := client.StoreStatus{
		Name: m.Name, URL: m.Config.URL, Site: v.Stores[m.ID].Site, Since: m.DownSince, UsedBytes: m.Used, RoomBytes: v.RoomOn(m.ID),
		LastListed: m.Listed, Sampled: v.Stores[m.ID].Priced,
		MonthlyCost: float64(m.Used) / gigabyte * (m.Config.Price.Storage + m.Config.VerifyBudget*m.Config.Price.Egress),
	}
	row.State, row.Reason = v.State(m)
	if oldest, ok := r.OldestGood(m.ID); ok {
		row.OldestVerified, row.Overdue = oldest.Verified, !row.Sampled && v.Now.Sub(oldest.Verified) > v.Config.Audit.VerifyWithin
	}
	return row
}

func archiveNotes(facts metadb.Facts, s *archive.Survey) (notes []string) {
	if facts.Behind != "" {
		notes = append(notes, "The catalog is behind its stores ("+facts.Behind+"). These figures may be out of date, and nothing is changed until `gemsctl recover` has run.")
	}
	if len(facts.Rivals) > 0 {
		notes = append(notes, "gc: "+archive.RivalError(facts).Error()+".")
	}
	if err := gc.Blocked(facts, s.View); err != nil {
		notes = append(notes, "gc: "+err.Error()+".")
	}
	if facts.GCNote != "" {
		notes = append(notes, "gc stopped at its cap: "+facts.GCNote+".")
	}
	if !s.Config.HasRules && len(s.Rules) > 0 {
		notes = append(notes, "The configuration has no rules, so those from the journal stay in force. Write them into it, or write `rules: []` for the defaults.")
	}
	if pending := s.PendingRecipes(); pending > 0 {
		notes = append(notes, fleet.Count(pending, "recovered recipe waits", "recovered recipes wait")+" for review, and no evicted file is rebuilt by one until then; run `gemsctl approve`.")
	}
	if facts.Moving.From != "" {
		notes = append(notes, fmt.Sprintf("The move of %q to %q has not ended; if it was interrupted, run it again.", facts.Moving.From, facts.Moving.To))
	}
	return notes
}

func storeNotes(s *archive.Survey, rows []client.StoreStatus) (notes []string) {
	for i, m := range s.Members {
		for _, advice := range m.Advice {
			notes = append(notes, m.Name+": "+advice)
		}
		if m.Unknown > 0 {
			notes = append(notes, fmt.Sprintf("%s has %s that gems does not know and leaves alone; `gemsctl problems --all` names them.", m.Name, fleet.Count(m.Unknown, "object", "objects")))
		}
		if rows[i].Overdue {
			notes = append(notes, m.Name+" has copies that are overdue for rereading; run `gemsctl audit --verify`, or keep gemsd running.")
		}
	}
	return notes
}

// idleRules points out the rules that govern no file, which is how a mistyped pattern shows.
func idleRules(s *archive.Survey, totals []metadb.Total) (notes []string) {
	unseen, _ := s.UnseenRules(totals)
	for _, rule := range s.Rules {
		if len(totals) > 0 && len(rule.Match) > 0 && !archive.Governs(rule.Name, totals) && !slices.Contains(unseen, rule.Name) {
			notes = append(notes, fmt.Sprintf("Rule %s matches no file; check its patterns %q.", rule.Name, rule.Match))
		}
	}
	return notes
}

// barredCopies points out what an edited rule, or a move, has left where it may not be.
func barredCopies(s *archive.Survey) []string {
	var barred policies.Set
	for _, g := range s.Groups {
		if len(g.Demands) > 0 && !g.Journal {
			barred = barred.Union(g.Good.Without(s.Permitted(g.Holding)).Without(g.Spare))
		}
	}
	if barred.Empty() {
		return nil
	}
	return []string{"Some copies on " + s.ListBriefly(barred) + " are of files whose rules do not allow them there; `gemsctl gc` removes those once the rules are met elsewhere."}
}

// Problems implements client.Service.
func (e *Engine) Problems(ctx context.Context, req client.ProblemsRequest) ([]client.Problem, error) {
	if _, err := e.inspect(ctx); err != nil {
		return nil, err
	}
	return metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []client.Problem {
		s, listing := e.archive.SurveyIn(r), e.listing(somePaths)
		if listing.Explain = req.Explain; req.All {
			listing.Paths = client.MaxBatch
		}
		problems := replicator.Problems(r, s, r.Totals(), listing)
		for _, m := range s.Members {
			if req.All && m.Unknown > 0 {
				problems = append(problems, client.Problem{Kind: client.ProblemUnknown, Priority: -1, Since: m.Listed, Paths: m.UnknownNames,
					Reason: fmt.Sprintf("%s has %s that the catalog does not know; gems never touches those", m.Name, fleet.Count(m.Unknown, "object", "objects"))})
			}
		}
		return problems
	})
}
