package access

import (
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
)

// keepFailedRuns is as many as have their logs kept.
const keepFailedRuns = 1000

// failedRuns remembers the files of the latest runs that failed, which decide who may read their logs.
type failedRuns struct {
	mu   sync.Mutex
	runs []client.Recipe
}

func (f *failedRuns) add(id client.FileID, step client.Step) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs = slices.DeleteFunc(f.runs, func(r client.Recipe) bool { return r.ID == id })
	f.runs = append(f.runs, client.Recipe{ID: id, Step: client.Step{Inputs: step.Inputs, Outputs: step.Outputs, Tools: step.Tools}})
	f.runs = slices.Delete(f.runs, 0, max(len(f.runs)-keepFailedRuns, 0))
}

func (f *failedRuns) find(id client.FileID) (client.Recipe, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at := slices.IndexFunc(f.runs, func(r client.Recipe) bool { return r.ID == id }); at >= 0 {
		return f.runs[at], true
	}
	return client.Recipe{}, false
}
