package model

import (
	"math"
	"slices"
)

// tree solves a part in which no task has two open inputs, such as a chain or a
// sweep. The best plan below a file then depends only on how long its rebuild takes.
// ifStored and ifEvicted hold the lowest cost of a file and all that is made from it.
type tree struct {
	*search
	// maxRun bounds a run of evicted files, and cut says that it mattered.
	maxRun int64
	cut    bool
}

func (s *search) isTree(part []int) bool {
	return !slices.ContainsFunc(part, func(f int) bool { return len(s.tasks[s.files[f].producer].inputs) > 1 })
}

// solveTree reports whether its plan is known to be the best.
func (s *search) solveTree(part []int) bool {
	t := tree{search: s, maxRun: 1 + (s.limit-s.work)/int64(treeStep*len(part))}
	for _, f := range slices.Backward(part) {
		if s.ctx.Err() != nil {
			return false
		}
		s.ifStored[f] = t.readers(f, 0, 0)
	}
	for _, f := range part {
		producer := s.files[f].producer
		task := &s.tasks[producer]
		s.rebuild[producer] = task.seconds
		if len(task.inputs) == 1 && s.evicted[task.inputs[0]] {
			s.rebuild[producer] += s.rebuild[s.files[task.inputs[0]].producer]
		} else {
			t.lowest(f, task.seconds, 0) // sets ifEvicted for the run that starts here
		}
		s.evicted[f] = s.ifEvicted[f] < s.ifStored[f]
	}
	return !t.cut
}

// treeStep is the work of one call of lowest.
const treeStep = 3

// lowest is the cost of f and what is made from it, if f's rebuild takes so long
// and passes through run evicted files.
func (t *tree) lowest(f int, seconds float64, run int64) float64 {
	t.work += treeStep
	t.ifEvicted[f] = math.Inf(1)
	switch own := t.costAt(f, seconds); {
	case own >= 0:
	case run >= t.maxRun:
		t.cut = true
	default:
		t.ifEvicted[f] = own + t.readers(f, seconds, run+1)
	}
	return min(t.ifStored[f], t.ifEvicted[f])
}

func (t *tree) readers(f int, seconds float64, run int64) (cost float64) {
	for _, reader := range t.files[f].consumers {
		for _, out := range t.tasks[reader].outputs {
			cost += t.lowest(out, seconds+t.tasks[reader].seconds, run)
		}
	}
	return cost
}
