package archive

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Survey is the stores and the groups of blobs at one moment. It says how safe files are.
type Survey struct {
	*fleet.View
	Groups   []metadb.Group
	byID     map[metadb.GroupID]*metadb.Group
	grades   map[gradeKey]Grade
	recorded map[metadb.BlobID]int
	reader   *metadb.Reader
	overdue  map[metadb.GroupID]policies.Set
	stranded map[client.FileID]metadb.Stranded
}

// Grade is how safe a file is: as safe as its worst blob.
type Grade struct {
	Copies int
	State  client.State
	// Worst is that blob's group. It is nil for a file with no bytes.
	Worst *metadb.Group
	// Obstacle keeps an evicted file from being rebuilt.
	Obstacle metadb.Obstacle
}

type gradeKey struct {
	unit   metadb.Unit
	entry  metadb.BlobID
	demand policies.Demand
}

// SurveyIn takes a survey within a transaction.
func (a *Archive) SurveyIn(r *metadb.Reader) *Survey {
	s := &Survey{View: a.Fleet.ViewIn(r), Groups: r.Groups(), byID: map[metadb.GroupID]*metadb.Group{}, grades: map[gradeKey]Grade{}, reader: r, recorded: map[metadb.BlobID]int{}}
	for i := range s.Groups {
		s.byID[s.Groups[i].ID] = &s.Groups[i]
	}
	s.findOverdue()
	return s
}

// findOverdue finds the copies that are older than their store's purge_after.
// They are still a source, but meet no rule. A group is as old as its oldest.
func (s *Survey) findOverdue() {
	s.overdue = map[metadb.GroupID]policies.Set{}
	for id := range s.Scratch.Intersect(s.Reachable).All() {
		m := s.Member(id)
		for _, g := range s.Groups {
			if !g.Journal && g.Good.Has(id) && (s.PastPurge(m) || g.Leaving.Has(id) && s.reader.HasCopyBefore(g.ID, id, s.PurgedBefore(m))) {
				s.overdue[g.ID] = s.overdue[g.ID].With(id)
			}
		}
	}
}

// Counted is a group's copies that count towards its rules.
func (s *Survey) Counted(id metadb.GroupID) policies.Set {
	return s.byID[id].Good.Intersect(s.Reachable).Without(s.overdue[id])
}

// Tally says how many of a group's copies count towards a demand, and why that may be too few.
func (s *Survey) Tally(id metadb.GroupID, d policies.Demand) string {
	need := s.Need(d)
	counted := s.Counted(id).Intersect(need.Allowed)
	text := "there " + fleet.Be(counted.Len())
	if !counted.Empty() && !s.Anchored(need, counted) {
		text += " in its pools and none outside"
	}
	return text + s.WhyOverdue(s.overdue[id])
}

// Group finds a group by id, or returns nil.
func (s *Survey) Group(id metadb.GroupID) *metadb.Group { return s.byID[id] }

// GroupsWithout lists the groups of needed data that have no good copy on these stores.
func (s *Survey) GroupsWithout(stores policies.Set) (ids []metadb.GroupID) {
	for _, g := range s.Groups {
		if !g.Journal && len(g.Demands) > 0 && !g.Good.Overlaps(stores) {
			ids = append(ids, g.ID)
		}
	}
	return ids
}

// Grade judges the files of one shape and demand.
func (s *Survey) Grade(shape metadb.Shape, demand policies.Demand) Grade {
	worst, need := Grade{Copies: math.MaxInt, State: client.Healthy}, s.Need(demand)
	for _, id := range shape {
		g := s.byID[id]
		good := s.Counted(id)
		grade := Grade{Copies: good.Len(), State: client.Healthy, Worst: g}
		if !g.Good.Overlaps(s.Reachable) {
			grade.State = client.Unavailable
		} else if !s.Meets(need, good) {
			grade.State = client.Degraded
		}
		if copies := min(grade.Copies, worst.Copies); worst.State == client.Healthy || grade.State != client.Healthy && grade.Copies < worst.Copies ||
			grade.State == client.Unavailable && worst.State == client.Degraded {
			worst = grade
			worst.Copies = copies
		}
	}
	if len(shape) == 0 {
		worst.Copies = need.Copies
	}
	return worst
}

// GradeOf judges one record. One with no bytes lives in the journal alone.
func (s *Survey) GradeOf(r *metadb.Reader, f *metadb.Record) Grade {
	if f.Unit == metadb.Evicted {
		return s.gradeEvicted(f.ID)
	}
	key := gradeKey{unit: f.Unit, demand: f.Demand()}
	if f.Unit == 0 {
		key.entry = f.Entry
	}
	grade, known := s.grades[key]
	if !known {
		grade = s.Grade(r.ShapeOf(f.Unit), key.demand)
		if f.Unit == 0 {
			grade.Copies = min(grade.Copies, s.RecordedOn(f.Entry))
		}
		s.grades[key] = grade
	}
	return grade
}

// Health counts the live files by how safe they are, within the survey's transaction.
func (s *Survey) Health(totals []metadb.Total) client.Health {
	var h client.Health
	for _, t := range totals {
		if t.Shelf != client.Live {
			continue
		}
		h.Files, h.Bytes = h.Files+t.Files, h.Bytes+t.Bytes
		switch s.Grade(t.Shape, t.Demand).State {
		case client.Degraded:
			h.DegradedFiles += t.Files
		case client.Unavailable:
			h.UnavailableFiles += t.Files
		}
	}
	s.countEvicted(&h)
	if rules, stores := s.UnseenRules(totals); len(rules) > 0 {
		h.Incomplete = fmt.Sprintf("any files under %s (%s) are missing from the catalog, because %s",
			fleet.Count(len(rules), "rule", "rules"), strings.Join(rules, ", "), s.WhyUnread(stores))
	}
	return h
}

// UnseenRules names the rules of which a recovery has found no file, and has read no store.
// Only those stores have their journal entries.
func (s *Survey) UnseenRules(totals []metadb.Total) (rules []string, stores policies.Set) {
	if s.Unread.Empty() {
		return nil, stores
	}
	for _, rule := range s.Rules {
		allowed := s.Need(policies.Demand{Rule: rule.Name}).Allowed
		if len(rule.Stores) > 0 && !allowed.Empty() && allowed.Without(s.Unread).Empty() && !Governs(rule.Name, totals) {
			rules, stores = append(rules, rule.Name), stores.Union(allowed)
		}
	}
	return rules, stores
}

// Governs reports whether any file is under a rule.
func Governs(rule string, totals []metadb.Total) bool {
	return slices.ContainsFunc(totals, func(t metadb.Total) bool { return t.Demand.Rule == rule })
}

// NotFoundYet is all that can be said of data with no good copy while a store has not been read.
const NotFoundYet = "no good copy has been found yet"

// Shortfall says why a grade is not healthy.
func (s *Survey) Shortfall(grade Grade, demand policies.Demand) string {
	switch {
	case grade.State == client.Healthy:
		return ""
	case grade.Obstacle != 0:
		return "it is evicted, and " + WhyStranded(grade.Obstacle)
	case grade.State == client.Evicted:
		return "it is evicted, so only its recipe is kept; `gemsctl pin` stores it again"
	case grade.Worst.Good.Empty() && !s.Unread.Empty():
		return NotFoundYet + "; " + s.MayBeOn(grade.Worst.Good)
	case grade.Worst.Good.Empty():
		return "every copy is missing or damaged; put it again from another source"
	}
	text := s.Wants(demand) + ", and " + s.Tally(grade.Worst.ID, demand)
	if len(s.Targets(policies.Placement{Holding: grade.Worst.Holding, Size: grade.Worst.MeanSize()})) > 0 && grade.Copies > 0 {
		return text + "; `gemsctl repair` makes the rest"
	}
	return text + ": " + s.Obstacles(grade.Worst.Holding)
}
