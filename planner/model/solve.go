package model

import "context"

// Solve returns the cheapest plan that it can find for the goal.
func Solve(g *Graph, goal Goal) []bool {
	evicted, _ := SolveContext(context.Background(), g, goal) // fails only when cancelled
	return evicted
}

// SolveContext is Solve that gives up when ctx ends.
func SolveContext(ctx context.Context, g *Graph, goal Goal) ([]bool, error) {
	n := newNetwork(g, everyFile)
	for t, task := range n.tasks {
		n.retime(t)
		for _, f := range task.outputs {
			file := &n.files[f]
			if n.evicted[f] = file.allows(n.rebuild[t]) && (file.cost(n.rebuild[t]) < 0 || goal.Free > 0 && file.frees > 0); n.evicted[f] {
				goal.Free -= file.frees
			}
		}
	}
	return n.plan(g), ctx.Err()
}
