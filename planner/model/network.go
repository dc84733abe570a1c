package model

import "slices"

// network is the part of a graph that a plan can change: the open files, which may
// be evicted, and their producers. Both are renumbered in dependency order.
type network struct {
	files []openFile
	tasks []openTask
	// evicted is the plan in hand, and rebuild what it makes each task take,
	// together with all the tasks that it needs.
	evicted []bool
	rebuild []float64
	// work counts steps, so that a search can be bounded without a clock.
	work int64

	seen    marks
	readers []uint64
	reached []int
}

type openFile struct {
	id, producer int
	consumers    []int
	// gain is what evicting it saves before computing is paid for, and rate what
	// each second of its rebuild costs.
	gain, rate float64
	maxWait    float64
	frees      int64
}

// waitTolerance forgives the rounding of sums that were taken in another order.
const waitTolerance = 1 + 1e-10

func (f *openFile) allows(seconds float64) bool {
	return f.maxWait == 0 || seconds <= f.maxWait*waitTolerance
}

// cost is that of evicting the file rather than storing it, if a rebuild takes so long.
func (f *openFile) cost(seconds float64) float64 { return f.rate*seconds - f.gain }

type openTask struct {
	// depth counts the open tasks on the longest path to it.
	id, depth       int
	seconds         float64
	inputs, outputs []int
}

func (g *Graph) openFile(id int) openFile {
	f := &g.Files[id]
	return openFile{
		id: id, maxWait: f.MaxWait, frees: f.Frees,
		gain: f.Keep - f.Reuse*f.ReadCost, rate: f.Reuse * g.ComputePrice / secondsPerHour,
	}
}

// newNetwork opens the evictable files that wanted accepts, and stores them all.
func newNetwork(g *Graph, wanted func(file int) bool) *network {
	open := make([]bool, len(g.Files))
	outputs := make([][]int, len(g.Tasks))
	for id := range g.Files {
		if f := &g.Files[id]; f.evictable() && wanted(id) {
			open[id] = true
			outputs[f.Producer] = append(outputs[f.Producer], id)
		}
	}
	n := &network{}
	renumbered := make([]int, len(g.Files))
	for _, id := range dependencyOrder(g.needs(func(f int) bool { return open[f] })) {
		if len(outputs[id]) == 0 {
			continue
		}
		t, task := len(n.tasks), openTask{id: id, seconds: g.Tasks[id].Seconds}
		for _, in := range g.Tasks[id].Inputs {
			if open[in] {
				task.inputs = append(task.inputs, renumbered[in])
			}
		}
		slices.Sort(task.inputs)
		task.inputs = slices.Compact(task.inputs)
		for _, f := range task.inputs {
			n.files[f].consumers = append(n.files[f].consumers, t)
			task.depth = max(task.depth, n.tasks[n.files[f].producer].depth+1)
		}
		for _, out := range outputs[id] {
			file := g.openFile(out)
			file.producer = t
			renumbered[out] = len(n.files)
			task.outputs = append(task.outputs, len(n.files))
			n.files = append(n.files, file)
		}
		n.tasks = append(n.tasks, task)
		n.rebuild = append(n.rebuild, task.seconds)
	}
	n.evicted = make([]bool, len(n.files))
	n.seen = newMarks(len(n.tasks))
	n.readers = make([]uint64, len(n.tasks))
	return n
}

func everyFile(int) bool { return true }

// plan returns the plan in hand, by the files of the graph.
func (n *network) plan(g *Graph) []bool {
	evicted := make([]bool, len(g.Files))
	for f, out := range n.evicted {
		evicted[n.files[f].id] = out
	}
	return evicted
}

// marks is a set of small numbers that is emptied in one step.
type marks struct {
	round int64
	at    []int64
}

func newMarks(size int) marks { return marks{round: 1, at: make([]int64, size)} }

func (m *marks) clear()         { m.round++ }
func (m *marks) has(i int) bool { return m.at[i] == m.round }

// add reports whether i is new.
func (m *marks) add(i int) bool {
	fresh := !m.has(i)
	m.at[i] = m.round
	return fresh
}

// upTo returns 0, 1, … n-1.
func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
