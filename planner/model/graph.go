// Package model weighs storing files against making them again. It does no I/O,
// and the same graph always gives the same plan.
//
// A stored file costs its Keep. Each read of an evicted file costs the run time of
// every task that is needed to rebuild it from stored files, with a task counted
// once however many paths lead to it. A plan is a []bool: which files are evicted.
package model

import "slices"

// NoProducer is the Producer of a file that no task makes.
const NoProducer = -1

// File is something that can be stored. Money is for a month.
type File struct {
	// Bytes counts all its copies.
	Bytes int64
	// Keep is the cost of storing it.
	Keep float64
	// Reuse is how often it is read, and ReadCost what a read costs on top of
	// computing while it is evicted.
	Reuse, ReadCost float64
	// Producer indexes Graph.Tasks, or is NoProducer.
	Producer int
	// Fixed files stay stored, as do those with no producer.
	Fixed bool
	// MaxWait, if not zero, bounds the summed seconds of its rebuild.
	MaxWait float64
	// Frees is what evicting it counts towards Goal.Free.
	Frees int64
}

func (f *File) evictable() bool { return !f.Fixed && f.Producer != NoProducer }

// Task makes the files that name it as their Producer. It is taken as given: the
// caller rounds a run time of zero up, and fixes the outputs of a download.
type Task struct {
	Seconds float64
	// Inputs index Graph.Files.
	Inputs []int
}

// Graph is files and the tasks between them, in any order. No number is negative.
// A file that could be rebuilt only by way of a cycle stays stored.
type Graph struct {
	Files []File
	Tasks []Task
	// ComputePrice is for an hour.
	ComputePrice float64
}

// Goal asks for the cheapest plan whose evicted files' Frees add up to at least
// Free. If there is none, it asks for the plan that frees most.
type Goal struct {
	Free int64
}

const secondsPerHour = 3600

// Cycle returns tasks of which each needs the next and the last needs the first,
// or nil if there are none.
func (g *Graph) Cycle() []int {
	return Cycle(g.needs(func(f int) bool { return g.Files[f].Producer != NoProducer }))
}

// needs lists for each task the producers of those of its inputs that count.
func (g *Graph) needs(counts func(file int) bool) [][]int {
	needs := make([][]int, len(g.Tasks))
	for t, task := range g.Tasks {
		for _, f := range task.Inputs {
			if counts(f) {
				needs[t] = append(needs[t], g.Files[f].Producer)
			}
		}
	}
	return needs
}

// Cycle returns nodes of which each needs the next and the last needs the first,
// or nil if there are none.
func Cycle(needs [][]int) []int {
	ordered := make([]bool, len(needs))
	for _, n := range dependencyOrder(needs) {
		ordered[n] = true
	}
	n := slices.Index(ordered, false)
	if n < 0 {
		return nil
	}
	// A node that has no place in the order needs another such node.
	var path []int
	place := map[int]int{}
	for {
		if at, again := place[n]; again {
			return path[at:]
		}
		place[n] = len(path)
		path = append(path, n)
		n = needs[n][slices.IndexFunc(needs[n], func(m int) bool { return !ordered[m] })]
	}
}

// dependencyOrder puts each node after those that it needs. It leaves out the
// nodes on a cycle, and those that need them.
func dependencyOrder(needs [][]int) []int {
	waiting := make([]int, len(needs))
	neededBy := make([][]int, len(needs))
	order := make([]int, 0, len(needs))
	for n, list := range needs {
		waiting[n] = len(list)
		for _, m := range list {
			neededBy[m] = append(neededBy[m], n)
		}
		if len(list) == 0 {
			order = append(order, n)
		}
	}
	for i := 0; i < len(order); i++ {
		for _, n := range neededBy[order[i]] {
			if waiting[n]--; waiting[n] == 0 {
				order = append(order, n)
			}
		}
	}
	return order
}
