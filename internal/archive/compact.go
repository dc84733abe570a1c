package archive

import (
	"context"
	"maps"
	"slices"

	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

const (
	// Entries under smallEntry are merged once a rule has manySmall of them.
	smallEntry = 256 << 10
	manySmall  = 8
	// compactBytes bounds the entries that one replaces.
	compactBytes = 4 << 20
)

// Compactable sorts the entries that should be rewritten into batches, each of
// which becomes one entry: those that are stale, lost everywhere, or many and small.
func Compactable(entries []metadb.Entry) [][]metadb.Entry {
	due, small := map[string][]metadb.Entry{}, map[string][]metadb.Entry{}
	for _, e := range entries {
		if e.State == metadb.Stale || e.Good.Empty() {
			due[e.Rule] = append(due[e.Rule], e)
		} else if e.Size < smallEntry {
			small[e.Rule] = append(small[e.Rule], e)
		}
	}
	for rule, few := range small {
		if len(few) >= manySmall || len(due[rule]) > 0 {
			due[rule] = append(due[rule], few...)
		}
	}
	var batches [][]metadb.Entry
	// Entries without a rule come last, as they take in those that have emptied.
	for _, rule := range slices.Backward(slices.Sorted(maps.Keys(due))) {
		for rest := due[rule]; len(rest) > 0; {
			n := 1
			for size := rest[0].Size; n < len(rest) && size+rest[n].Size <= compactBytes; n++ {
				size += rest[n].Size
			}
			batches, rest = append(batches, rest[:n]), rest[n:]
		}
	}
	return batches
}

// Rewrite replaces entries of one rule with one that repeats, from the catalog,
// what still holds of them.
func (a *Archive) Rewrite(ctx context.Context, entries []metadb.Entry) error {
	return a.changing(ctx, func(w *writer) error { return w.rewrite(entries) })
}

func (w *writer) rewrite(entries []metadb.Entry) error {
	return w.repeat(entries, change{replaces: entries})
}

// emptyNamesakes repeats the records of entries that share their number, as two
// controllers can write them. A number is made void for all its entries at once.
func (w *writer) emptyNamesakes() error {
	entries, err := metadb.Get(w.ctx, w.DB, func(r *metadb.Reader) []metadb.Entry { return r.Entries(metadb.Current, metadb.Stale) })
	sharing := map[journal.Version]int{}
	for _, e := range entries {
		sharing[e.Version]++
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		if sharing[entries[i].Version] > 1 {
			err = w.repeat(entries[i:i+1], change{})
		}
	}
	return err
}

// repeat adds to a change what still holds of some entries, and commits it.
func (w *writer) repeat(entries []metadb.Entry, c change) error {
	if err := w.DB.View(w.ctx, func(r *metadb.Reader) {
		facts := r.Facts()
		for _, e := range entries {
			c.files, c.removals = append(c.files, r.InEntry(e.ID)...), append(c.removals, r.Removals(e.ID)...)
			if e.ID == facts.SetupEntry {
				c.setup = r.Setup()
			}
		}
		r.Locate(c.files)
	}); err != nil {
		return err
	}
	return w.commit(c)
}
