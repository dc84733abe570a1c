package recipe

import (
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/planner/model"
)

// order checks the steps, and finds for each those whose outputs it reads.
func order(given []client.Step) (steps []client.Step, needs [][]int, err error) {
	if len(given) == 0 || len(given) > client.MaxRuns {
		return nil, nil, client.Errorf(client.CodeUsage, "a request has %d runs, and takes 1 to %d; split the sweep", len(given), client.MaxRuns)
	}
	steps, needs = make([]client.Step, len(given)), make([][]int, len(given))
	maker := map[client.Path]int{}
	var outputs []client.Path
	for i := range given {
		if steps[i], err = checkStep(given[i]); err != nil {
			return nil, nil, err
		}
		for _, out := range steps[i].Outputs {
			maker[out], outputs = i, append(outputs, out)
		}
	}
	slices.Sort(outputs)
	for i, out := range outputs {
		if holdsAny(out, outputs) || i > 0 && outputs[i-1] == out {
			return nil, nil, client.Errorf(client.CodeUsage, "two runs would write %q; put each swept name into --out, as in out/{NAME}", out)
		}
	}
	for i, step := range steps {
		for _, in := range read(step) {
			if out, inside := enclosing(outputs, in); inside {
				needs[i] = append(needs[i], maker[out])
			}
			first, _ := slices.BinarySearch(outputs, in+"/")
			end, _ := slices.BinarySearch(outputs, in+"0")
			for _, out := range outputs[first:end] {
				if maker[out] != i {
					needs[i] = append(needs[i], maker[out])
				}
				// Two are enough to show a cycle, and a sweep into its own input would list them all.
				if other := maker[out]; other < i && slices.Contains(needs[other], i) {
					return nil, nil, circular(steps, []int{other, i})
				}
			}
		}
		slices.Sort(needs[i])
		needs[i] = slices.Compact(needs[i])
	}
	if cycle := model.Cycle(needs); cycle != nil {
		return nil, nil, circular(steps, cycle)
	}
	return steps, needs, nil
}

func circular(steps []client.Step, cycle []int) error {
	return client.Errorf(client.CodeUsage, "the runs that make %q and %q each read what the other leads to, which is a cycle; keep the outputs out of the input folders",
		steps[cycle[0]].Outputs[0], steps[cycle[len(cycle)-1]].Outputs[0])
}

func checkInputs(r *metadb.Reader, steps []client.Step, needs [][]int) error {
	found := map[client.Path]bool{}
	for i, step := range steps {
		for _, in := range read(step) {
			if len(needs[i]) == 0 && !found[in] {
				if found[in] = len(liveAt(r, in, 1)) > 0; !found[in] {
					return archive.NotFound(in)
				}
			}
		}
	}
	return nil
}
