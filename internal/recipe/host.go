package recipe

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// CheckHost looks after the evicted files that rely on the host's programs. If one
// that a recipe names has changed, its files are stored again while they still can
// be. After any other change to the host, they only have to pass a new trial. Files
// whose last rebuild failed are tried again too.
func (w *Workshop) CheckHost(ctx context.Context, progress client.ProgressFunc) (done Restored, err error) {
	var evicted []metadb.Record
	var mishaps map[client.FileID]metadb.Mishap
	recipes := map[client.FileID]*journal.Recipe{}
	if err := w.archive.DB.View(ctx, func(r *metadb.Reader) {
		evicted, mishaps = r.EvictedRecords(), r.Mishaps()
		for _, f := range evicted {
			if _, loaded := recipes[f.Made.Recipe]; !loaded && evictedOnHost(f) && !r.IsPending(f.Made.Recipe) {
				rec, _ := r.Record(f.Made.Recipe)
				recipes[f.Made.Recipe] = rec.Recipe
			}
		}
	}); err != nil || len(evicted) == 0 {
		return done, err
	}
	b, err := w.currentBench(ctx)
	if err = cmp.Or(err, w.noteOrphans(ctx)); err != nil {
		return done, err
	}
	installed, stamps := b.executor.HostStamp(), map[string]string{}
	var changed, doubtful []metadb.Record
	for _, f := range evicted {
		recipe := recipes[f.Made.Recipe]
		_, failed := mishaps[f.ID]
		if recipe == nil || !evictedOnHost(f) {
			if failed {
				doubtful = append(doubtful, f)
			}
			continue
		}
		command := fmt.Sprintf("%q %q", recipe.Command, recipe.Program)
		if _, known := stamps[command]; !known {
			stamps[command] = b.executor.ProgramStamp(recipe.Command, recipe.Program)
		}
		if stamps[command] != recipe.Tried.Programs || failed {
			changed = append(changed, f)
		} else if installed != recipe.Tried.Installed {
			doubtful = append(doubtful, f)
		}
	}
	if done, err = w.Restore(ctx, changed, "a host program that makes it has changed", progress); err != nil {
		return done, err
	}
	err = w.inRounds(ctx, doubtful, func(s *shift, round []metadb.Record) error {
		for _, f := range round {
			_ = os.Remove(s.result(f.SHA256)) // one from before the change would prove nothing
		}
		rebuilt, err := s.rebuildOrName(ctx, round, &done.Failed, progress)
		if err != nil {
			return err
		}
		return s.Amend(ctx, func(a *archive.Amendment) error {
			for _, f := range slices.DeleteFunc(rebuilt, func(f metadb.Record) bool { return !evictedOnHost(f) }) {
				if rec, _ := a.Record(f.Made.Recipe); rec.Recipe != nil && rec.Recipe.Tried.Installed != installed {
					rec.Recipe.Tried.Installed = installed
					a.Write(rec)
				}
			}
			return nil
		})
	})
	return done, err
}

// noteOrphans lets status know of the evicted files that a partial journal has left without their inputs.
func (w *Workshop) noteOrphans(ctx context.Context) error {
	orphans, err := metadb.Get(ctx, w.archive.DB, (*metadb.Reader).Orphans)
	if err != nil || len(orphans) == 0 {
		return err
	}
	return w.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, id := range orphans {
			tx.SetMishap(id, errNoRecipe.Error())
		}
	})
}
