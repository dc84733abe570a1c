package archive

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Stranded is the evicted records that cannot be rebuilt now. It may only be
// called within the survey's transaction.
func (s *Survey) Stranded() map[client.FileID]metadb.Stranded {
	if s.stranded == nil {
		s.stranded = map[client.FileID]metadb.Stranded{}
		if len(s.reader.EvictedTotals()) > 0 {
			maps.Copy(s.stranded, s.reader.Stranded(s.GroupsWithout(s.Reachable)))
		}
	}
	return s.stranded
}

// WhyStranded puts an obstacle into words, with the next step.
func WhyStranded(o metadb.Obstacle) string {
	switch o {
	case metadb.InputLost:
		return "what it is made from has no good copy in reach; `gemsctl lineage` names that"
	case metadb.Unapproved:
		return "its recipe waits for review; run `gemsctl approve`"
	}
	return "its last rebuild failed; `gemsctl recipe log` says why, and `gemsctl audit` tries again"
}

// EvictionProblems describes by cause the live files that are evicted and need help, and names some of each.
func (s *Survey) EvictionProblems(paths int) (problems []client.Problem) {
	all := slices.SortedFunc(maps.Values(s.Stranded()), func(a, b metadb.Stranded) int {
		return cmp.Or(cmp.Compare(a.Obstacle, b.Obstacle), cmp.Compare(a.Path, b.Path))
	})
	var last metadb.Obstacle
	for _, f := range slices.DeleteFunc(all, func(f metadb.Stranded) bool { return !f.Live }) {
		if f.Obstacle != last {
			last = f.Obstacle
			problems = append(problems, client.Problem{Kind: client.ProblemRebuild, Reason: "evicted data cannot be rebuilt: " + WhyStranded(last)})
		}
		p := &problems[len(problems)-1]
		if p.Files, p.Bytes = p.Files+1, p.Bytes+f.Size; len(p.Paths) < paths {
			p.Paths = append(p.Paths, f.Path)
		}
	}
	for _, t := range s.wronglyEvicted() {
		p := client.Problem{Kind: client.ProblemBelowRule, Files: t.Files, Bytes: t.Bytes,
			Reason: "files are evicted, which rule " + t.Demand.Rule + " does not allow; `gemsctl repair` or gemsd rebuilds them"}
		for _, f := range s.reader.EvictedUnder(t.Demand.Rule, paths) {
			p.Paths = append(p.Paths, f.Path)
		}
		problems = append(problems, p)
	}
	return problems
}

// Rule finds a rule by name. One that is not configured allows nothing but copies.
func (s *Survey) Rule(name string) policies.Rule {
	if i := slices.IndexFunc(s.Rules, func(r policies.Rule) bool { return r.Name == name }); i >= 0 {
		return s.Rules[i]
	}
	return policies.Rule{Name: name}
}

// wronglyEvicted sums up, by rule, the evicted files that a move or a changed rule
// has put where copies are wanted.
func (s *Survey) wronglyEvicted() (byRule []metadb.Total) {
	for _, t := range s.reader.EvictedTotals() {
		if t.Shelf != client.Live || s.Rule(t.Demand.Rule).Evict {
			continue
		}
		if n := len(byRule) - 1; n >= 0 && byRule[n].Demand.Rule == t.Demand.Rule {
			byRule[n].Files, byRule[n].Bytes = byRule[n].Files+t.Files, byRule[n].Bytes+t.Bytes
		} else {
			byRule = append(byRule, t)
		}
	}
	return byRule
}

// WronglyEvicted lists the live files that are evicted although their rule does not allow it.
func (s *Survey) WronglyEvicted() (files []metadb.Record) {
	for _, t := range s.wronglyEvicted() {
		files = append(files, s.reader.EvictedUnder(t.Demand.Rule, int(t.Files))...)
	}
	return files
}

// PendingRecipes counts the recipes that wait for approval.
func (s *Survey) PendingRecipes() int64 { return s.reader.CountPending() }

// RecordedOn counts the stores in reach that have an entry.
func (s *Survey) RecordedOn(entry metadb.BlobID) int {
	count, known := s.recorded[entry]
	if !known {
		b, _ := s.reader.Blob(entry)
		count = b.Good.Intersect(s.Reachable).Len()
		s.recorded[entry] = count
	}
	return count
}

func (s *Survey) gradeEvicted(id client.FileID) Grade {
	grade := Grade{State: client.Evicted, Obstacle: s.Stranded()[id].Obstacle}
	// A file that only waits for a review has lost nothing.
	if grade.Obstacle != 0 && grade.Obstacle != metadb.Unapproved {
		grade.State = client.Unavailable
	}
	return grade
}

// countEvicted adds the evicted files to a count of the stored ones.
func (s *Survey) countEvicted(h *client.Health) {
	for _, t := range s.reader.EvictedTotals() {
		if t.Shelf == client.Live {
			h.EvictedFiles, h.EvictedBytes = h.EvictedFiles+t.Files, h.EvictedBytes+t.Bytes
		}
	}
	for _, t := range s.wronglyEvicted() {
		h.DegradedFiles += t.Files
	}
	for _, f := range s.Stranded() {
		if f.Live {
			h.UnavailableFiles, h.EvictedFiles, h.EvictedBytes = h.UnavailableFiles+1, h.EvictedFiles-1, h.EvictedBytes-f.Size
			if !s.Rule(f.Rule).Evict {
				h.DegradedFiles--
			}
		}
	}
}
