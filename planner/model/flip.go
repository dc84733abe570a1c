package model

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

// search changes a plan one file at a time, and can take changes back.
type search struct {
	*network
	ctx context.Context
	// limit is the work at which the step in hand must stop.
	limit int64
	// hurried forbids the one step that may overrun it: timing a plan that was guessed.
	hurried bool
	random  *rand.Rand
	// premium is paid for each byte freed, on top of what evicting saves.
	premium float64

	// below and above are the tasks that the last file to be looked at affects:
	// those that need it, and those that it needs.
	below, above []int
	trail        []change

	// queue has the files to look at again. Locked files keep their state during
	// one kick, and the held file during many.
	queue          []int
	queued, locked []bool
	held           int
	// ifStored and ifEvicted are the working space of a tree.
	ifStored, ifEvicted []float64
}

// change is a file that was flipped, or else a task and the time that it had.
type change struct {
	file, task int
	rebuild    float64
}

const noFile = -1

func newSearch(ctx context.Context, n *network) *search {
	return &search{
		network: n, ctx: ctx, held: noFile, random: rand.New(rand.NewPCG(1, 1)),
		queued: make([]bool, len(n.files)), locked: make([]bool, len(n.files)),
		ifStored: make([]float64, len(n.files)), ifEvicted: make([]float64, len(n.files)),
	}
}

func (s *search) spent() bool { return s.work >= s.limit || s.ctx.Err() != nil }

// within runs step with one part in so many of the work that is left.
func (s *search) within(parts float64, step func()) {
	limit := s.limit
	s.limit = s.work + int64(float64(limit-s.work)/parts)
	step()
	s.limit = limit
}

// costAt is the cost of evicting f rather than storing it, if a rebuild takes so long.
func (s *search) costAt(f int, seconds float64) float64 {
	file := &s.files[f]
	if !file.allows(seconds) {
		return math.Inf(1)
	}
	return file.cost(seconds) - s.premium*float64(file.frees)
}

// ownCost leaves out what evicting f does to the files that are made from it.
func (s *search) ownCost(f int) float64 { return s.costAt(f, s.rebuild[s.files[f].producer]) }

// total is the cost of the plan for these files, less that of storing them.
func (s *search) total(files []int) (cost float64) {
	for _, f := range files {
		if s.evicted[f] {
			cost += s.ownCost(f)
		}
	}
	return cost
}

// findBelow fills s.below, and returns the summed rate of the evicted files whose rebuild reads f.
func (s *search) findBelow(f int) (rate float64) {
	s.seen.clear()
	s.below = s.below[:0]
	visit := func(f int) {
		s.work += int64(len(s.files[f].consumers))
		for _, t := range s.files[f].consumers {
			if s.seen.add(t) {
				s.below = append(s.below, t)
			}
		}
	}
	visit(f)
	for i := 0; i < len(s.below); i++ {
		for _, out := range s.tasks[s.below[i]].outputs {
			s.work += 2
			if s.evicted[out] {
				rate += s.files[out].rate
				visit(out)
			}
		}
	}
	return rate
}

// findAbove fills s.above, and reports whether other tasks need those only by way of f.
func (s *search) findAbove(f int) (private bool) {
	s.above = append(s.above[:0], s.ancestors(s.files[f].producer)...)
	for _, t := range s.above {
		for _, out := range s.tasks[t].outputs {
			s.work++
			if out == f || !s.evicted[out] {
				continue
			}
			for _, reader := range s.files[out].consumers {
				if s.work++; !s.seen.has(reader) {
					return false
				}
			}
		}
	}
	return true
}

// flip evicts f or stores it again, and returns the change in cost. That is
// infinite if some file would then take too long, and the caller must undo it.
func (s *search) flip(f int) float64 {
	s.work += 10
	s.findBelow(f)
	private := s.findAbove(f)
	sign := 1.0
	if s.evicted[f] {
		sign = -1
	}
	delta := sign * s.ownCost(f)
	s.evicted[f] = !s.evicted[f]
	s.trail = append(s.trail, change{file: f})
	from := len(s.trail)
	for _, t := range s.below {
		s.trail = append(s.trail, change{noFile, t, s.rebuild[t]})
	}
	if private {
		for _, t := range s.below {
			s.rebuild[t] += sign * s.rebuild[s.files[f].producer]
		}
	} else {
		slices.Sort(s.below)
		s.retime(s.below...)
	}
	for _, was := range s.trail[from:] {
		now := s.rebuild[was.task]
		for _, out := range s.tasks[was.task].outputs {
			s.work += 2
			if !s.evicted[out] {
				continue
			}
			if sign > 0 && !s.files[out].allows(now) {
				return math.Inf(1)
			}
			delta += s.files[out].rate * (now - was.rebuild)
		}
	}
	return delta
}

// undo takes back the changes since the trail had this length.
func (s *search) undo(length int) {
	for _, c := range slices.Backward(s.trail[length:]) {
		if c.file == noFile {
			s.rebuild[c.task] = c.rebuild
		} else {
			s.evicted[c.file] = !s.evicted[c.file]
		}
	}
	s.trail = s.trail[:length]
}

// keep makes the changes so far final.
func (s *search) keep() { s.trail = s.trail[:0] }

// noise is the size of a change in cost around f that rounding could explain.
func (s *search) noise(f int) float64 {
	return 1e-11 * (math.Abs(s.files[f].gain) + s.premium*float64(s.files[f].frees))
}

// flipIfCheaper returns the change in cost, which is zero if it left f alone.
func (s *search) flipIfCheaper(f int) float64 {
	s.work += 2
	own := s.ownCost(f)
	if !s.evicted[f] && own >= 0 {
		return 0
	}
	// At most, each file below would be spared the whole of f's rebuild.
	if s.evicted[f] && own+s.findBelow(f)*s.rebuild[s.files[f].producer] <= 0 {
		return 0
	}
	before := len(s.trail)
	if delta := s.flip(f); delta < -s.noise(f) {
		return delta
	}
	s.undo(before)
	return 0
}

// snapshot is the plan for some files, with the times of their producers.
type snapshot struct {
	files   []int
	evicted []bool
	rebuild []float64
}

func (s *search) save(files []int) snapshot {
	saved := snapshot{files, make([]bool, len(files)), make([]float64, len(files))}
	for i, f := range files {
		saved.evicted[i], saved.rebuild[i] = s.evicted[f], s.rebuild[s.files[f].producer]
	}
	return saved
}

func (s *search) restore(saved snapshot) {
	for i, f := range saved.files {
		s.evicted[f], s.rebuild[s.files[f].producer] = saved.evicted[i], saved.rebuild[i]
	}
}

// storeAll needs the files of whole parts.
func (n *network) storeAll(files []int) {
	for _, f := range files {
		t := n.files[f].producer
		n.evicted[f], n.rebuild[t] = false, n.tasks[t].seconds
	}
}
