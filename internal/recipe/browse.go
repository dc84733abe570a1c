package recipe

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

func describe(r *metadb.Reader, rec metadb.Record) client.Recipe {
	return client.Recipe{ID: rec.ID, Step: rec.Recipe.Step, Added: rec.Added, Seconds: rec.Recipe.Seconds, Approved: !r.IsPending(rec.ID), Pins: rec.Recipe.Pins}
}

func isCommand(rec metadb.Record) bool { return rec.Recipe != nil && !rec.Recipe.IsFolder() }

func noSuchRecipe(id client.FileID) error {
	return client.Errorf(client.CodeNotFound, "there is no recipe %s; `gemsctl recipe ls` lists them", id.Text())
}

// List lists recipes, oldest first.
func (w *Workshop) List(ctx context.Context, req client.RecipesRequest) ([]client.Recipe, error) {
	recipes, exists := []client.Recipe{}, true
	err := w.archive.DB.View(ctx, func(r *metadb.Reader) {
		var ids []client.FileID
		switch {
		case req.ID != 0:
			ids = []client.FileID{req.ID}
		case req.Pending && req.Path == "":
			ids = r.Pending()
		default:
			ids, exists = r.RecipesUnder(req.Path), req.Path == "" || len(liveAt(r, req.Path, 1)) > 0
		}
		if req.Pending && req.Path != "" {
			c := newChain(r, w.archive.SurveyIn(r), nothingReady)
			for _, f := range r.MadeUnder(req.Path) {
				c.want(f)
			}
			for _, st := range c.steps {
				ids = append(ids, st.recipe)
			}
			slices.Sort(ids)
		}
		for _, rec := range r.Records(slices.Compact(ids)) {
			if isCommand(rec) && (!req.Pending || r.IsPending(rec.ID)) {
				recipes = append(recipes, describe(r, rec))
			}
		}
	})
	switch {
	case err == nil && !exists:
		err = archive.NotFound(req.Path)
	case err == nil && req.ID != 0 && !req.Pending && len(recipes) == 0:
		err = noSuchRecipe(req.ID)
	}
	return recipes, err
}

// Log returns what a recipe printed when it was first run, and when it last failed.
func (w *Workshop) Log(ctx context.Context, req client.RecipeLogRequest) (log client.RecipeLog, err error) {
	if log.Recipe = req.ID; req.ID == 0 {
		recipes, err := w.List(ctx, client.RecipesRequest{Path: req.Path})
		if err != nil || len(recipes) != 1 {
			return log, cmp.Or(err, fmt.Errorf("%q has %d recipes, and a log belongs to one; name a file that a run made, or the id that a failed run gave", req.Path, len(recipes)))
		}
		log.Recipe = recipes[0].ID
	}
	b, err := w.currentBench(ctx)
	if err != nil {
		return log, err
	}
	failure, _ := os.ReadFile(b.failureLog(log.Recipe)) // most have none
	log.Failure = string(failure)
	rec, err := metadb.Get(ctx, w.archive.DB, func(r *metadb.Reader) metadb.Record {
		rec, _ := r.Record(log.Recipe)
		return rec
	})
	if err != nil || !isCommand(rec) && failure == nil {
		return log, cmp.Or(err, noSuchRecipe(log.Recipe))
	} else if !isCommand(rec) || rec.Size > blob.TargetSize {
		return log, nil
	}
	text := make([]byte, rec.Size)
	if err := client.FetchBytes(ctx, w.archive.Fetch, rec.ID, text); err != nil {
		return log, fmt.Errorf("the log cannot be read: %w", err)
	}
	log.Log = string(text)
	return log, nil
}

// Approve lets recipes run that recover found.
func (w *Workshop) Approve(ctx context.Context, req client.ApproveRequest) (approved, pending int64, err error) {
	if failure := w.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, id := range req.Recipes {
			if rec, _ := tx.Record(id); !isCommand(rec) {
				err = noSuchRecipe(id)
				return
			}
		}
		before := tx.Pending()
		if req.All {
			req.Recipes = before
		}
		for _, id := range req.Recipes {
			tx.Approve(id)
		}
		pending = tx.CountPending()
		if approved = int64(len(before)) - pending; approved > 0 {
			tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "approved", Reason: fleet.Count(approved, "recipe", "recipes")}})
		}
	}); failure != nil || err != nil {
		return 0, 0, cmp.Or(failure, err)
	}
	return approved, pending, w.noteOrphans(ctx)
}
