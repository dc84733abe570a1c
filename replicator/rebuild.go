package replicator

import (
	"context"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/recipe"
	"github.com/gems-archive/gems/metadb"
)

// rebuildRest is how long a background pass leaves a file whose rebuild has failed.
const rebuildRest = time.Hour

// Rebuildable lists the files that only their recipes can bring up to their rules:
// those that have lost every copy, and those that are evicted under a rule that no
// longer allows it.
func Rebuildable(r *metadb.Reader, s *archive.Survey, opts Options) []metadb.Record {
	if !r.HasRecipes() || r.Facts().RepairPaused {
		return nil
	}
	awaited := s.Paused.Union(s.InGrace)
	if opts.Now {
		awaited = s.Paused
	}
	files := append(r.DerivedIn(s.GroupsWithout(s.Reachable.Union(awaited))), s.WronglyEvicted()...)
	if len(files) == 0 {
		return nil
	}
	mishaps := r.Mishaps()
	return slices.DeleteFunc(files, func(f metadb.Record) bool {
		return f.Made.Proof == client.Differs || r.IsPending(f.Made.Recipe) || opts.Background && s.Now.Sub(mishaps[f.ID].Time) < rebuildRest
	})
}

// Rebuild makes the rebuildable files again, and stores them.
func (rep *Replicator) Rebuild(ctx context.Context, workshop *recipe.Workshop, opts Options) (recipe.Restored, error) {
	files, err := metadb.Get(ctx, rep.archive.DB, func(r *metadb.Reader) []metadb.Record { return Rebuildable(r, rep.archive.SurveyIn(r), opts) })
	if err != nil {
		return recipe.Restored{}, err
	}
	return workshop.Restore(ctx, files, "it had no copies, and its rule asks for them", opts.Progress)
}
