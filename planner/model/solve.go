package model

import (
	"context"
	"slices"
)

// The solver's allowance of work, in steps of a few nanoseconds. It counts steps
// and not time, so that a busy machine finds the same plan.
const (
	baseWork    = 60_000_000
	workPerFile = 2500
)

// Solve returns the cheapest plan that it can find for the goal. It fails only when ctx ends.
//
// Files that cost more to rebuild than to keep, even from stored inputs, stay. That
// splits the rest into parts that do not affect each other. Trees and small parts
// are solved exactly, and the others by local search.
func Solve(ctx context.Context, g *Graph, goal Goal) ([]bool, error) {
	s := newSearch(ctx, newNetwork(g, func(f int) bool { return g.worthWeighing(f, false) }))
	s.limit = s.allowance()
	s.solve(s.parts())
	evicted := s.plan(g)
	if s.freed() < goal.Free {
		s = newSearch(ctx, newNetwork(g, func(f int) bool { return g.worthWeighing(f, true) }))
		s.free(evicted, goal.Free)
		evicted = s.plan(g)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return evicted, nil
}

func (g *Graph) worthWeighing(id int, forSpace bool) bool {
	f, seconds := g.openFile(id), g.Tasks[g.Files[id].Producer].Seconds
	return f.allows(seconds) && (f.cost(seconds) < 0 || forSpace && f.frees > 0)
}

func (n *network) allowance() int64 { return baseWork + workPerFile*int64(len(n.files)) }

// parts groups the files that are linked through tasks, smallest group first.
// Each is in dependency order.
func (n *network) parts() [][]int {
	var parts [][]int
	n.seen.clear()
	for first := range n.tasks {
		if !n.seen.add(first) {
			continue
		}
		var part []int
		tasks := []int{first}
		link := func(t int) {
			if n.seen.add(t) {
				tasks = append(tasks, t)
			}
		}
		for i := 0; i < len(tasks); i++ {
			task := &n.tasks[tasks[i]]
			part = append(part, task.outputs...)
			for _, f := range task.inputs {
				link(n.files[f].producer)
			}
			for _, f := range task.outputs {
				for _, t := range n.files[f].consumers {
					link(t)
				}
			}
		}
		slices.Sort(part)
		parts = append(parts, part)
	}
	slices.SortStableFunc(parts, func(a, b []int) int { return len(a) - len(b) })
	return parts
}

// solve shares the work among the parts by size. What one leaves goes to the larger ones.
func (s *search) solve(parts [][]int) {
	left := len(s.files)
	for _, part := range parts {
		s.within(float64(left)/float64(len(part)), func() { s.solvePart(part) })
		left -= len(part)
	}
}

func (s *search) solvePart(part []int) {
	exact := false
	if s.isTree(part) {
		s.within(1.5, func() { exact = s.solveTree(part) })
	} else {
		s.within(2, func() { s.firstPlan(part) })
		if len(part) <= maxBranched {
			s.within(3, func() { exact = s.branch(part, 0, 0) })
		}
	}
	if !exact {
		s.improve(part)
	}
}
