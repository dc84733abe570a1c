package model

// Outcome is what a plan comes to. Money is for a month.
type Outcome struct {
	Cost        float64
	StoredBytes int64
	// ComputeSeconds is the time to rebuild every evicted file once, each on its own.
	ComputeSeconds float64
	// CriticalPath is the seconds of the longest chain of tasks in any rebuild.
	CriticalPath float64
	// RebuildSeconds and RebuildCost are by file: the summed run time of one rebuild,
	// and the cost of all its reads. For a stored file they say what would happen if
	// it were evicted too. They are zero if it has no producer.
	RebuildSeconds, RebuildCost []float64
}

// Evaluate prices a plan. A file that cannot be evicted counts as stored.
func Evaluate(g *Graph, evicted []bool) Outcome {
	n := newNetwork(g, func(f int) bool { return evicted[f] })
	for f := range n.evicted {
		n.evicted[f] = true
	}
	n.addIdleTasks(g)
	n.retime(upTo(len(n.tasks))...)

	out := Outcome{RebuildSeconds: make([]float64, len(g.Files)), RebuildCost: make([]float64, len(g.Files))}
	rebuild := make([]float64, len(g.Tasks))
	longest := make([]float64, len(n.tasks))
	for t, task := range n.tasks {
		rebuild[task.id] = n.rebuild[t]
		for _, f := range task.inputs {
			longest[t] = max(longest[t], longest[n.files[f].producer])
		}
		longest[t] += task.seconds
		if len(task.outputs) > 0 {
			out.CriticalPath = max(out.CriticalPath, longest[t])
		}
	}
	evicted = n.plan(g)
	for id, f := range g.Files {
		if f.Producer != NoProducer {
			out.RebuildSeconds[id] = rebuild[f.Producer]
			out.RebuildCost[id] = f.Reuse * (f.ReadCost + g.ComputePrice*rebuild[f.Producer]/secondsPerHour)
		}
		if evicted[id] {
			out.Cost += out.RebuildCost[id]
			out.ComputeSeconds += out.RebuildSeconds[id]
		} else {
			out.Cost += f.Keep
			out.StoredBytes += f.Bytes
		}
	}
	return out
}

// addIdleTasks appends the tasks that have no open output, so that they can be timed.
func (n *network) addIdleTasks(g *Graph) {
	renumbered := make(map[int]int, len(n.files))
	for f, file := range n.files {
		renumbered[file.id] = f
	}
	present := make([]bool, len(g.Tasks))
	for _, task := range n.tasks {
		present[task.id] = true
	}
	for id, task := range g.Tasks {
		if present[id] {
			continue
		}
		idle := openTask{id: id, seconds: task.Seconds}
		for _, in := range task.Inputs {
			if f, open := renumbered[in]; open {
				idle.inputs = append(idle.inputs, f)
			}
		}
		n.tasks = append(n.tasks, idle)
	}
	n.rebuild = make([]float64, len(n.tasks))
	n.seen = newMarks(len(n.tasks))
	n.readers = make([]uint64, len(n.tasks))
}
