package replicator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Listing says how much Problems tells.
type Listing struct {
	// Paths is how many files to name for each Problem.
	Paths int
	// Explain asks for the terms of each priority.
	Explain bool
	// Daemon says that repairs run by themselves.
	Daemon bool
}

// Problems describes the queue by cause, worst first.
func Problems(r *metadb.Reader, s *archive.Survey, totals []metadb.Total, listing Listing) []client.Problem {
	failures := r.Failures()
	worstFailure := map[metadb.GroupID]metadb.Failure{}
	for _, id := range slices.Sorted(maps.Keys(failures)) {
		if f := failures[id]; f.Attempts > worstFailure[f.Group].Attempts {
			worstFailure[f.Group] = f
		}
	}
	problems := []client.Problem{}
	byReason, byGroup := map[string]int{}, map[metadb.GroupID]int{}
	paused := r.Facts().RepairPaused
	for _, it := range rank(s.View, s.Groups, failures).items {
		kind, what := diagnose(s, it)
		if !it.Journal && !it.Good.Empty() && s.Derivable(it.Holding) {
			what = "derivable data: " + what
		}
		if it.Boosted {
			what = "boosted: " + what
		}
		reason := what + "; " + whyItWaits(s, it, worstFailure[it.ID], listing.Daemon, paused)
		at, known := byReason[reason]
		if !known {
			at, byReason[reason] = len(problems), len(problems)
			failure := worstFailure[it.ID]
			problems = append(problems, client.Problem{Kind: kind, Priority: it.Priority, Reason: reason, History: failure.History, Parked: failure.Attempts >= parkedAfter})
			if listing.Explain {
				for _, t := range it.Terms {
					problems[at].Terms = append(problems[at].Terms, client.Term{Name: t.Name, Points: t.Points, Detail: t.Explain()})
				}
			}
		}
		p := &problems[at]
		if byGroup[it.ID], p.Since = at, earliest(p.Since, it.since); it.Journal {
			p.Bytes += it.Bytes
		} else {
			p.Paths = namePaths(r, it.ID, p.Paths, listing.Paths)
		}
	}
	for _, t := range totals {
		worst := len(problems)
		for _, id := range t.Shape {
			if at, troubled := byGroup[id]; troubled && t.Shelf == client.Live && !bystander(s, problems[at].Kind, id, t.Demand) {
				worst = min(worst, at)
			}
		}
		if worst < len(problems) {
			problems[worst].Files += t.Files
			problems[worst].Bytes += t.Bytes
		}
	}
	// Nothing can be copied to help them, so they rank right behind what is lost.
	lost := 0
	for lost < len(problems) && problems[lost].Kind == client.ProblemLost {
		lost++
	}
	stranded := s.EvictionProblems(listing.Paths)
	for i := 0; i < len(stranded) && len(problems) > 0; i++ {
		stranded[i].Priority = problems[min(lost, len(problems)-1)].Priority
	}
	return slices.Insert(problems, lost, stranded...)
}

// bystander reports whether files only share a blob with those whose rule is not met.
func bystander(s *archive.Survey, kind client.ProblemKind, id metadb.GroupID, d policies.Demand) bool {
	return kind != client.ProblemMove && len(s.Group(id).Demands) > 1 && s.Grade(metadb.Shape{id}, d).State == client.Healthy
}

func namePaths(r *metadb.Reader, group metadb.GroupID, paths []client.Path, limit int) []client.Path {
	if len(paths) >= limit {
		return paths
	}
	for _, b := range r.BlobsIn(group, 0, blob.MaxSize, 4*limit) {
		for _, f := range r.Using(b.ID, limit-len(paths)) {
			if f.Shelf == client.Live {
				paths = append(paths, f.Path)
			}
		}
		slices.Sort(paths)
		if paths = slices.Compact(paths); len(paths) >= limit {
			break
		}
	}
	return paths[:min(len(paths), limit)]
}

// diagnose names a group's cause.
func diagnose(s *archive.Survey, it *item) (client.ProblemKind, string) {
	good, away := it.Good.Intersect(s.Reachable), it.Good.Without(s.Reachable)
	if it.Journal {
		if good.Empty() {
			return client.ProblemJournal, "no store in reach has some journal entries"
		}
		return client.ProblemJournal, "journal entries are lacking on " + s.ListBriefly(s.Permitted(it.Holding).Intersect(s.Writable()).Without(good))
	}
	counted := s.Counted(it.ID)
	unmet := slices.IndexFunc(it.Demands, func(d policies.Demand) bool { return !s.Meets(s.Need(d), counted) })
	var wants []string
	for _, d := range it.Demands {
		if unmet < 0 || !s.Meets(s.Need(d), counted) {
			wants = append(wants, s.Wants(d))
		}
	}
	left := fmt.Sprintf(" (%s, and %s)", strings.Join(wants, ", "), s.Tally(it.ID, it.Demands[max(unmet, 0)]))
	switch {
	case good.Empty() && !away.Empty():
		return client.ProblemLost, "the only good copies are on " + s.List(away) + ", out of reach"
	case good.Empty() && !s.Unread.Empty():
		return client.ProblemLost, archive.NotFoundYet
	case good.Empty():
		return client.ProblemLost, "every copy is missing or damaged"
	case it.Corrupt.Overlaps(s.Reachable):
		return client.ProblemCorrupt, "copies on " + s.List(it.Corrupt.Intersect(s.Reachable)) + " are corrupt" + left
	case unmet < 0 && it.remedy == repacking:
		return client.ProblemMove, "packs hold files that may no longer share one"
	case unmet < 0 && good.Overlaps(it.Spare) && !good.Overlaps(it.Leaving.Union(s.Draining)):
		return client.ProblemMove, "readers' copies on " + s.List(good.Intersect(it.Spare)) + " stand in for those still to be made"
	case unmet < 0:
		return client.ProblemMove, "copies have to leave " + s.List(good.Intersect(it.Leaving.Union(s.Draining)))
	case !it.Missing.Empty():
		return client.ProblemMissing, "copies on " + s.List(it.Missing) + " are missing" + left
	case it.Unreadable.Overlaps(s.Reachable):
		return client.ProblemUnreadable, "copies on " + s.List(it.Unreadable.Intersect(s.Reachable)) + " cannot be read" + left
	case !away.Empty():
		return client.ProblemUnreachable, "copies on " + s.List(away) + " are out of reach" + left
	}
	return client.ProblemBelowRule, "copies are still to be made" + left
}

// whyItWaits says what happens next, or what stands in the way.
func whyItWaits(s *archive.Survey, it *item, failure metadb.Failure, daemon, paused bool) string {
	_, open := s.Config.Repair.BandwidthAt(s.Now)
	awaited, impatient := s.Awaited(it.Holding), s.World
	impatient.InGrace, impatient.Paused = policies.Set{}, impatient.Paused.Intersect(impatient.Reachable)
	switch {
	case it.Good.Empty() && !it.Journal && (it.remedy == waiting || failure.Attempts > 0):
		return cmp.Or(s.MayBeOn(it.Good), "put these files again from another source, or rm them") + lastFailure(failure)
	case failure.Attempts >= parkedAfter:
		return "parked until " + fleet.Clock(latest(failure.NextTry, s.Now)) + ", and needs a person" + lastFailure(failure)
	case failure.Attempts > 0:
		return "tried again at " + fleet.Clock(latest(failure.NextTry, s.Now)) + lastFailure(failure)
	case it.largestFit(s.View) < it.MeanSize():
		return "it waits because " + s.Obstacles(it.Holding)
	case it.remedy != waiting && paused:
		return "it waits because " + ErrPaused.Error()
	case it.remedy != waiting && it.Waits:
		return "it waits until its priority reaches repair.gems.threshold (`gemsctl repair --now` does not)"
	case it.remedy != waiting && !open:
		return "it waits for the next of repair.windows (`gemsctl repair --now` does not)"
	case it.remedy != waiting && daemon:
		return "gemsd is repairing it, in turn"
	case it.remedy != waiting:
		return "it waits for `gemsctl repair` or gemsd"
	case !it.Good.Overlaps(s.Reachable):
		return "it waits for that store to return"
	case len(impatient.Targets(policies.Placement{Holding: it.Holding, Size: it.MeanSize()})) == 0:
	case awaited.Overlaps(s.Paused):
		return "it waits while " + s.List(awaited.Intersect(s.Paused)) + " is paused"
	case !awaited.Empty():
		var ends time.Time
		for id := range awaited.All() {
			ends = earliest(ends, s.GraceEnds(s.Member(id)))
		}
		return "it waits for the grace period to end at " + fleet.Clock(ends) + " (`gemsctl repair --now` does not)"
	}
	return "it waits because " + s.Obstacles(it.Holding)
}

func latest(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func lastFailure(f metadb.Failure) string {
	if f.Attempts == 0 {
		return ""
	}
	return fmt.Sprintf(" (repair failed %s, last with: %s)", fleet.Count(f.Attempts, "time", "times"), f.History[len(f.History)-1].Error)
}
