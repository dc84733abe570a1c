package model

import (
	"math"
	"slices"
)

// noBands is a period that no graph is deep enough to reach.
const noBands = math.MaxInt

func (t *openTask) endsBand(period int) bool { return t.depth%period == period-1 }

// firstPlan evicts greedily. In a deep mesh one stored file shortens no rebuild,
// since paths lead around it, so it also tries storing whole layers at intervals.
func (s *search) firstPlan(part []int) {
	s.storeAll(part)
	best, lowest := s.save(part), 0.0
	// try reports whether it may be worth going on to wider bands.
	try := func(period int, guess bool) bool {
		if !s.evictInOrder(part, period, guess) {
			return true
		}
		cost := s.total(part)
		if cost > lowest {
			return false
		}
		best, lowest = s.save(part), cost
		return true
	}
	deepest := s.tasks[s.files[part[len(part)-1]].producer].depth
	promising := true
	for period := 2; promising && period <= deepest && !s.spent(); period *= 2 {
		promising = try(period, false)
	}
	try(noBands, promising && !s.hurried)
	s.restore(best)
}

// evictInOrder evicts each file whose whole rebuild is cheaper than keeping it, but
// for the last layer of each period. If the work runs out it reports false and leaves
// no usable plan or, with guess, goes on by counting a task once for each path.
func (s *search) evictInOrder(part []int, period int, guess bool) bool {
	var tasks, guessed []int
	for _, f := range part {
		tasks = append(tasks, s.files[f].producer)
	}
	// A wild overestimate stores files in time, which keeps a plan quick to price. When
	// space is wanted it must not, and is capped at the run time of all tasks so far.
	ceiling := 1e100
	if s.premium > 0 {
		ceiling = 0
	}
	for tasks = slices.Compact(tasks); len(tasks) > 0; {
		layer := s.independent(tasks)
		tasks = tasks[len(layer):]
		switch {
		case !s.spent():
			s.retime(layer...)
		case guess && s.ctx.Err() == nil:
			guessed = append(guessed, layer...)
		default:
			return false
		}
		for _, t := range layer {
			if ceiling += s.tasks[t].seconds; guessed != nil {
				s.rebuild[t] = min(s.overestimate(t), ceiling)
			}
			for _, f := range s.tasks[t].outputs {
				s.evicted[f] = !s.tasks[t].endsBand(period) && s.ownCost(f) < 0
			}
		}
	}
	s.retime(guessed...)
	return true
}

// independent returns the first tasks, up to one that reads what they make.
func (n *network) independent(tasks []int) []int {
	firstOutput := n.tasks[tasks[0]].outputs[0]
	for i, t := range tasks {
		if inputs := n.tasks[t].inputs; len(inputs) > 0 && inputs[len(inputs)-1] >= firstOutput {
			return tasks[:i]
		}
	}
	return tasks
}

func (n *network) overestimate(t int) float64 {
	seconds := n.tasks[t].seconds
	n.seen.clear()
	for _, f := range n.tasks[t].inputs {
		if p := n.files[f].producer; n.evicted[f] && n.seen.add(p) {
			seconds += n.rebuild[p]
		}
	}
	return seconds
}
