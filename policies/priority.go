package policies

import (
	"fmt"
	"math"
	"time"
)

// Order is a way to rank repairs.
type Order string

// The orders.
const (
	// ByRisk takes the most expected loss avoided for each byte copied first.
	ByRisk Order = "risk"
	// ByGEMS uses the published formula.
	ByGEMS Order = "gems"
	// LastCopyFirst takes the fewest good copies first.
	LastCopyFirst Order = "last-copy-first"
	// FirstInFirstOut takes the oldest first.
	FirstInFirstOut Order = "fifo"
)

// Orders lists them, the default first.
var Orders = []Order{ByRisk, ByGEMS, LastCopyFirst, FirstInFirstOut}

// Ranking is an order and its settings.
type Ranking struct {
	Order Order
	// K and Threshold belong to ByGEMS. A Problem under the threshold, if there is one, waits.
	K         Coefficients
	Threshold *float64
}

// Problem is blobs that need a copy, as far as their priority depends on it.
type Problem struct {
	Holding
	// FileSize is that of the files, not the blobs: a file is safer only once all of it is.
	FileSize int64
	Age      time.Duration
	// Target is where the next copy would go. It is empty if there is nowhere.
	Target Set
}

// Term is one part of a priority.
type Term struct {
	Name   string
	Points float64
	// Detail formats Figures.
	Detail  string
	Figures [2]float64
}

// Explain gives the figures behind the points.
func (t Term) Explain() string {
	return fmt.Sprintf(t.Detail+"%.0[3]s", t.Figures[0], t.Figures[1], "")
}

// Score is a Problem's place in the queue. Higher goes first.
type Score struct {
	Priority float64
	Terms    []Term
	// Copies counts the good ones in reach.
	Copies int
	// A Chore endangers nothing: the rule is met, and a copy only has to move.
	Chore bool
	// Waits says that the priority is under the threshold.
	Waits bool
	// yields says that it goes after irreplaceable data with as many copies.
	yields, leads bool
}

func (s *Score) add(name string, points float64, detail string, figures ...float64) {
	t := Term{Name: name, Points: points, Detail: detail}
	copy(t.Figures[:], figures)
	s.Terms, s.Priority = append(s.Terms, t), s.Priority+points
}

const (
	// Under ByRisk ten points are a factor of ten, so that the factors of expected
	// loss become terms that add up. riskBase keeps the sum above zero.
	riskBase = 250
	// agePerPoint lets nothing starve: in under three days a Problem gains on fresh
	// ones as much as if its files were worth ten times more.
	agePerPoint = 6 * time.Hour
	// choreBase puts a fresh chore below every repair, and boost a boosted Problem above.
	choreBase = -1000
	boost     = 1e6
	// chorePointsPerDay brings a chore level with repairs after about a month.
	chorePointsPerDay = 40
	// A journal entry spends about this many bytes on each file.
	recordSize = 400
	// yieldFor is how long derivable data gives way before its age counts in full.
	yieldFor = 30 * 24 * time.Hour
	// preemptAt is by how many points of risk a Problem must lead work that has just begun.
	preemptAt = 10
)

func decibels(factor float64) float64 { return 10 * math.Log10(max(factor, 1e-30)) }

// Score ranks one Problem.
func (w *World) Score(r Ranking, p Problem) Score {
	good, days := p.Good.Intersect(w.Reachable), max(p.Age.Hours(), 0)/24
	s := Score{Copies: good.Len(), Terms: make([]Term, 0, 6)}
	// Replacing a copy that is going to be purged is a repair, and not a chore.
	good = good.Without(w.Ageing(p.Holding))
	s.Chore = !good.Empty() && w.Satisfied(p.Holding, good)
	var wanted, missing int
	var cost float64
	for _, need := range w.Needs(p.Holding) {
		if !w.Meets(need, good) {
			wanted, cost = max(wanted, need.Copies), max(cost, need.Cost())
			missing = max(missing, need.Copies-good.Intersect(need.Allowed).Len(), 1)
		}
	}
	if p.Journal {
		p.FileSize = recordSize
	}
	switch {
	case s.Chore:
		s.add("chore", choreBase, "the rule is met")
		s.add("age", chorePointsPerDay*days, "%.1[1]f days", days)
	case r.Order == FirstInFirstOut:
		s.add("age", 24*days, "%.2[1]f hours", 24*days)
	case r.Order == LastCopyFirst:
		s.add("copies", 1000/float64(1+s.Copies), "%.0[1]f good", float64(s.Copies))
		s.add("age", days, "%.1[1]f days", days)
	case r.Order == ByGEMS:
		f := Sample{Missing: missing, Wanted: wanted, Age: p.Age, Size: p.FileSize}.factors()
		s.add("missing", r.K[0]*f[0], "%.4[1]g × %.0[2]f copies", r.K[0], f[0])
		s.add("wanted", r.K[1]*f[1], "%.4[1]g × %.0[2]f copies", r.K[1], f[1])
		s.add("age", r.K[2]*f[2], "%.4[1]g × %.2[2]f hours", r.K[2], f[2])
		s.add("size", r.K[3]*f[3], "%.5[1]g ÷ √%.0[2]f bytes", r.K[3], float64(p.FileSize))
		s.Waits = r.Threshold != nil && s.Priority < *r.Threshold && !p.Boosted && !p.Journal
	default:
		w.scoreRisk(&s, p, cost)
	}
	if p.Boosted {
		s.add("boost", boost, "an operator asked for it")
	}
	return s
}

// scoreRisk is the expected loss avoided for each byte copied: what losing a
// file costs, times the drop in its chance of loss that one more copy brings,
// over its size.
func (w *World) scoreRisk(s *Score, p Problem, cost float64) {
	holders := p.Good.Intersect(w.Reachable.Union(w.Habitual)).Without(w.Ageing(p.Holding))
	before, after := w.ChanceOfLoss(holders, Year), w.ChanceOfLoss(holders.Union(p.Target), Year)
	if p.Target.Empty() {
		after = before * PriorHazard
	}
	s.add("base", riskBase, "ten points are a factor of ten")
	s.add("cost", decibels(cost), "losing a file costs %.3[1]g", cost)
	s.add("likelihood", decibels(before-after), "a copy lowers the chance of loss in a year from %.2[1]g to %.2[2]g", before, after)
	s.add("size", -decibels(float64(max(p.FileSize, 1))), "%.0[1]f bytes to copy for each file", float64(p.FileSize))
	s.add("age", max(float64(p.Age)/float64(agePerPoint), 0), "%.1[1]f hours", max(p.Age.Hours(), 0))
	derivable := !p.Journal && w.Derivable(p.Holding)
	s.yields, s.leads = derivable && !p.Boosted && p.Age < yieldFor, !derivable && !p.Journal
}

// Floors has, for each number of good copies, the lowest priority of irreplaceable data.
type Floors map[int]float64

// Note takes account of a score, and reports whether that lowered a floor.
func (f Floors) Note(s Score) (lowered bool) {
	floor, known := f[s.Copies]
	if lowered = s.leads && (!known || s.Priority < floor); lowered {
		f[s.Copies] = s.Priority
	}
	return lowered
}

// YieldsTo reports whether s is of derivable data that goes after the other, whatever their sizes.
func (s *Score) YieldsTo(other Score) bool {
	return s.yields && other.leads && s.Copies == other.Copies
}

// Apply keeps derivable data behind all irreplaceable data that has as many
// copies, however small it is, and in its own order.
func (f Floors) Apply(s *Score) {
	if floor, known := f[s.Copies]; known && s.yields && s.Priority > floor-1 {
		lead := s.Priority - (floor - 1)
		s.add("derivable", lead/(lead+1)-lead, "it goes after irreplaceable files with as many copies")
	}
}

// Preempts reports whether a waiting Problem should go ahead of running work
// that has this share of its bytes left. The less is left, the more it takes.
func (r Ranking) Preempts(waiting, running Score, left float64) bool {
	switch {
	case waiting.Chore || waiting.Priority <= running.Priority || left < 0.05:
		return false
	case running.Chore || waiting.Priority > boost/2 && running.Priority < boost/2:
		return true
	case r.Order == ByRisk:
		return waiting.Priority > running.Priority+preemptAt-decibels(left)
	}
	return r.Order != FirstInFirstOut && waiting.Copies < running.Copies && left > 0.5
}
