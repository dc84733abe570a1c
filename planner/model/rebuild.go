package model

import (
	"math/bits"
	"slices"
)

// What soleParent returns for a task that has none.
const (
	noParent    = -1
	manyParents = -2
)

// soleParent returns the task that makes all of t's evicted inputs.
func (n *network) soleParent(t int) int {
	parent := noParent
	for _, f := range n.tasks[t].inputs {
		n.work++
		if !n.evicted[f] {
			continue
		}
		p := n.files[f].producer
		if parent != noParent && parent != p {
			return manyParents
		}
		parent = p
	}
	return parent
}

// ancestors returns the given tasks and all that they need under the plan in hand,
// and leaves them in n.seen. The next call reuses the result.
func (n *network) ancestors(tasks ...int) []int {
	n.seen.clear()
	found := append(n.reached[:0], tasks...)
	for _, t := range tasks {
		n.seen.add(t)
	}
	for i := 0; i < len(found); i++ {
		inputs := n.tasks[found[i]].inputs
		n.work += int64(1 + len(inputs))
		for _, f := range inputs {
			if n.evicted[f] && n.seen.add(n.files[f].producer) {
				found = append(found, n.files[f].producer)
			}
		}
	}
	n.reached = found
	return found
}

// retime brings n.rebuild up to date for tasks, which are in ascending order.
func (n *network) retime(tasks ...int) {
	var joins [64]int
	count := 0
	for _, t := range tasks {
		if n.soleParent(t) != manyParents {
			continue
		}
		joins[count] = t
		if count++; count == len(joins) {
			n.retimeJoins(joins[:])
			count = 0
		}
	}
	n.retimeJoins(joins[:count])
	for _, t := range tasks {
		switch p := n.soleParent(t); p {
		case manyParents:
		case noParent:
			n.rebuild[t] = n.tasks[t].seconds
		default:
			n.rebuild[t] = n.tasks[t].seconds + n.rebuild[p]
		}
	}
}

// retimeJoins times up to 64 tasks whose parents may share ancestors. One walk
// serves them all: each ancestor gets a bit for every join that needs it.
func (n *network) retimeJoins(joins []int) {
	if len(joins) == 0 {
		return
	}
	needed := n.ancestors(joins...)
	if len(joins) == 1 {
		sum := 0.0
		for _, t := range needed {
			sum += n.tasks[t].seconds
		}
		n.rebuild[joins[0]] = sum
		return
	}
	for i, t := range joins {
		n.readers[t] = 1 << i
	}
	needed = n.sorted(needed)
	var sums [64]float64
	var common float64
	all := ^uint64(0) >> (64 - len(joins))
	for _, t := range slices.Backward(needed) {
		task, readers := &n.tasks[t], n.readers[t]
		n.readers[t] = 0
		for _, f := range task.inputs {
			if n.evicted[f] {
				n.readers[n.files[f].producer] |= readers
			}
		}
		n.work += int64(2 + len(task.inputs))
		if readers == all {
			common += task.seconds
			continue
		}
		for ; readers != 0; readers &= readers - 1 {
			sums[bits.TrailingZeros64(readers)] += task.seconds
		}
	}
	for i, t := range joins {
		n.rebuild[t] = common + sums[i]
	}
}

// sorted orders the tasks that are in n.seen. Where they lie close together,
// reading them off is quicker than comparing them.
func (n *network) sorted(tasks []int) []int {
	first, last := slices.Min(tasks), slices.Max(tasks)
	if last-first > 16*len(tasks) {
		slices.Sort(tasks)
		return tasks
	}
	tasks = tasks[:0]
	for t := first; t <= last; t++ {
		if n.seen.has(t) {
			tasks = append(tasks, t)
		}
	}
	return tasks
}
