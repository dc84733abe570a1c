package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// PendingEntries lists the journal entries that only volunteered stores have, oldest first.
func (e *Engine) PendingEntries(ctx context.Context) ([]client.PendingEntry, error) {
	return metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) (entries []client.PendingEntry) {
		v := e.archive.Fleet.ViewIn(r)
		for _, p := range r.HeldEntries() {
			for _, id := range slices.Sorted(maps.Keys(p.Sizes)) {
				p.Summary.Stores = append(p.Summary.Stores, v.Stores[id].Name)
			}
			entries = append(entries, p.Summary)
		}
		return entries
	})
}

// ApproveEntries applies the pending entries with these numbers, or with nil all
// of them, and returns how many.
func (e *Engine) ApproveEntries(ctx context.Context, numbers []string) (int64, error) {
	// What turns up from here on has been shown to nobody, and goes on waiting.
	pending, err := metadb.Get(ctx, e.archive.DB, (*metadb.Reader).HeldEntries)
	if err != nil {
		return 0, err
	}
	for _, number := range numbers {
		if !slices.ContainsFunc(pending, func(p metadb.Pending) bool { return p.Summary.Entry == number }) {
			return 0, client.Errorf(client.CodeNotFound, "no entry %.40q waits; `gemsctl approve` lists those that do", number)
		}
	}
	pending = slices.DeleteFunc(pending, func(p metadb.Pending) bool { return numbers != nil && !slices.Contains(numbers, p.Summary.Entry) })
	if len(pending) == 0 {
		return 0, nil
	}
	v, err := e.beginAfresh(ctx)
	if err != nil {
		return 0, err
	}
	defer e.wake()
	return e.archive.ApproveEntries(ctx, v, pending)
}
