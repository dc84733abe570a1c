package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

// listingSlack is how far a store's listing may fall behind its schedule.
const listingSlack = 24 * time.Hour

// cause is something that needs a person. Its text names no file, as a rule may
// keep those names from leaving the lab.
type cause struct {
	text string
	// undecided says that it cannot be judged now, so it is neither raised nor cleared.
	undecided bool
}

// causes are keyed by what stays the same while their counts and times change.
type causes map[string]cause

func (c causes) addf(key, format string, args ...any) {
	c[key] = cause{text: fmt.Sprintf(format, args...)}
}

func (e *Engine) causesIn(r *metadb.Reader, facts metadb.Facts) causes {
	found, s, totals := causes{}, e.archive.SurveyIn(r), r.Totals()
	health := s.Health(totals)
	if health.Incomplete != "" {
		found["incomplete"] = cause{text: health.Incomplete}
	}
	if lost := health.UnavailableFiles; lost > 0 {
		text := fleet.Count(lost, "file has", "files have") + " no good copy in reach; `gemsctl problems --all` names them"
		if elsewhere := s.MayBeOn(policies.Set{}); elsewhere != "" {
			text += "; " + elsewhere
		}
		found["lost"] = cause{text: text}
	}
	found.addProblems(s.View, replicator.Problems(r, s, totals, e.listing(0)))
	for _, m := range s.Members {
		// Volunteers come and go. What that does to files is a cause of its own.
		if !s.Volunteered.Has(m.ID) {
			found.addStore(s.View, m, storeStatus(r, s.View, m))
		}
	}
	if n := r.CountHeldEntries(); n > 0 {
		found.addf("pending-entries", "%s", pendingText(n))
	}
	for _, rule := range s.Rules {
		if last, timed := facts.LastPut[rule.Name]; timed && rule.ExpectPutEvery > 0 && s.Now.Sub(last) > rule.ExpectPutEvery {
			found.addf("no-put:"+rule.Name, "rule %s has had no put since %s, which is longer than its expect_put_every; check the job that feeds it", rule.Name, fleet.Clock(last))
		}
	}
	e.streamCauses(r, found)
	if failed := failedPipelines(r); failed != "" {
		found["pipelines"] = cause{text: failed}
	}
	if facts.Behind != "" {
		found.addf("behind", "%v (%s); nothing is repaired until `gemsctl recover` has run", archive.ErrBehind, facts.Behind)
	}
	if len(facts.Rivals) > 0 {
		found.addf("rival", "%v", archive.RivalError(facts))
	}
	if facts.GCNote != "" {
		found.addf("gc-capped", "gc stopped at its cap: %s", facts.GCNote)
	}
	return found
}

// addProblems lets the worst Problem of each cause speak for the others.
func (c causes) addProblems(v *fleet.View, problems []client.Problem) {
	for _, p := range slices.Backward(problems) {
		what := p.Reason
		if p.Files > 0 {
			what = fmt.Sprintf("%s (%s): %s", fleet.Count(p.Files, "file", "files"), humanize.Bytes(uint64(p.Bytes)), what)
		}
		switch {
		case p.Kind == client.ProblemLost && p.Files > 0:
			// These are the lost files, which have a cause of their own.
		case p.Parked:
			c.addf("parked", "a repair keeps failing: %s; mend that, then run `gemsctl problems retry`", what)
		case !p.Since.IsZero() && v.Now.Sub(p.Since) > v.Config.Notify.After:
			c.addf("old:"+string(p.Kind), "a problem has lasted since %s: %s", fleet.Clock(p.Since), what)
		}
	}
}

func (c causes) addStore(v *fleet.View, m fleet.Member, status client.StoreStatus) {
	unreachable, full, unverified, unlisted := "unreachable:"+m.Name, "full:"+m.Name, "unverified:"+m.Name, "unlisted:"+m.Name
	switch status.State {
	case client.StoreDrained:
		return
	case client.StoreUnreachable, client.StorePaused:
		// Going away cures nothing, and is no second cause either.
		for _, key := range []string{full, unverified, unlisted} {
			c[key] = cause{undecided: true}
		}
		if status.State == client.StoreUnreachable && !v.Now.Before(v.GraceEnds(m)) {
			c.addf(unreachable, "store %s has been unreachable since %s: %s", m.Name, fleet.Clock(m.DownSince), status.Reason)
		} else if !m.DownSince.IsZero() {
			c[unreachable] = cause{undecided: true}
		}
		return
	case client.StoreFull:
		c.addf(full, "store %s is full: %s", m.Name, status.Reason)
	}
	if status.Overdue {
		c.addf(unverified, "store %s has copies that are overdue for rereading; run `gemsctl audit --verify`, or keep gemsd running", m.Name)
	}
	// A store that was never listed counts from when it joined.
	listed := slices.MaxFunc([]time.Time{m.Listed, m.History.Since}, time.Time.Compare)
	if !listed.IsZero() && v.Now.Sub(v.Config.Audit.List.Next(listed)) > listingSlack {
		c.addf(unlisted, "store %s has not been audited since %s; run `gemsctl audit`, or keep gemsd running", m.Name, fleet.Clock(listed))
	}
}
