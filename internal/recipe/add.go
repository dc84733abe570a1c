package recipe

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// Add attaches a recipe to files that are stored already.
func (w *Workshop) Add(ctx context.Context, req client.AddRecipeRequest) (added client.Recipe, err error) {
	step, err := checkStep(req.Step)
	if err != nil {
		return added, err
	}
	if !journal.IsDuration(req.Seconds) {
		return added, client.Errorf(client.CodeUsage, "the run time is impossible")
	}
	b, err := w.currentBench(ctx)
	if err != nil {
		return added, err
	}
	var rec metadb.Record
	if err := w.archive.Amend(ctx, func(a *archive.Amendment) error {
		d, err := b.pin(a.Reader, step)
		if err != nil {
			return err
		}
		files, err := storedOutputs(a.Reader, step.Outputs)
		if err = cmp.Or(err, d.checkAcyclic(a.Reader, files)); err != nil {
			return err
		}
		d.Files, d.Seconds, d.Described = len(files), req.Seconds, true
		if err := d.record(a, &rec, outputsOf(files)); err != nil {
			return err
		}
		for _, f := range files {
			f.Made, f.Meta = journal.Made{Recipe: rec.ID, Output: f.Path}, step.Meta.Over(f.Meta)
			if err := f.Meta.Validate(); err != nil {
				return fmt.Errorf("%q: %w", f.Path, err)
			}
			a.Write(f)
		}
		a.Event = client.Event{Action: "described", Reason: "recipe add of " + step.Command[0]}
		return nil
	}); err != nil {
		return added, err
	}
	err = w.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.Approve(rec.ID)
		for _, f := range tx.Products(rec.ID) {
			tx.SetMishap(f.ID, "")
		}
		added = describe(tx.Reader, rec)
	})
	return added, err
}

func storedOutputs(r *metadb.Reader, outputs []client.Path) (files []metadb.Record, err error) {
	for _, out := range outputs {
		records, err := contents(r, out)
		if err != nil {
			return nil, err
		}
		for _, f := range records {
			if f.Evicted {
				return nil, fmt.Errorf("%q is evicted, and lives by the recipe that it has; store it again with `gemsctl pin` first", f.Path)
			} else if f.Made = (journal.Made{}); f.Kind != client.KindFolder {
				files = append(files, f)
			}
		}
	}
	if len(files) == 0 || len(files) > client.MaxRecipeFiles {
		return nil, client.Errorf(client.CodeUsage, "the outputs hold %d files, and a recipe makes 1 to %d", len(files), client.MaxRecipeFiles)
	}
	return files, nil
}
