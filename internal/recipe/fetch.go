package recipe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/metadb"
)

// Fetch delivers a batch of files, and rebuilds those that no store can give.
func (w *Workshop) Fetch(ctx context.Context, req client.FetchRequest, sink client.Sink) error {
	ids := make([]client.FileID, len(req.Files))
	for i, f := range req.Files {
		ids[i] = f.ID
	}
	derived, err := metadb.Get(ctx, w.archive.DB, func(r *metadb.Reader) []client.FileID { return r.Derived(ids) })
	if err != nil {
		return err
	} else if len(derived) == 0 {
		return w.archive.Fetch(ctx, req, sink)
	}
	slices.Sort(derived)
	w.countReads(ctx, derived)
	var mu sync.Mutex
	lost := map[client.FileID][]client.Piece{}
	if err := w.archive.Fetch(ctx, req, func(pieces []client.Piece) error {
		mu.Lock()
		pieces = slices.DeleteFunc(pieces, func(p client.Piece) bool {
			_, rebuildable := slices.BinarySearch(derived, p.ID)
			if rebuildable = rebuildable && p.Lost != ""; rebuildable {
				lost[p.ID] = append(lost[p.ID], p)
			}
			return rebuildable
		})
		mu.Unlock()
		if len(pieces) == 0 {
			return nil
		}
		return sink(pieces)
	}); err != nil || len(lost) == 0 {
		return err
	}
	return w.work(ctx, func(s *shift) error { return s.deliverRebuilt(ctx, lost, sink) })
}

// countReads tells the planner what is in demand. A full disk must not stop a reader.
func (w *Workshop) countReads(ctx context.Context, ids []client.FileID) {
	if err := w.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, id := range ids {
			tx.CountRead(id)
		}
	}); err != nil {
		w.archive.Log.Warn().Err(err).Msg("could not count a read")
	}
}

func (s *shift) deliverRebuilt(ctx context.Context, lost map[client.FileID][]client.Piece, sink client.Sink) error {
	files, err := metadb.Get(ctx, s.DB, func(r *metadb.Reader) []metadb.Record { return r.Records(slices.Collect(maps.Keys(lost))) })
	if err != nil {
		return err
	}
	failed, err := s.rebuild(ctx, files, client.NoProgress)
	if err != nil {
		return err
	}
	for _, f := range files {
		pieces, cause := lost[f.ID], failed[f.ID]
		if cause == nil {
			if pieces, cause, err = s.deliver(f, pieces, sink); err != nil {
				return err
			}
		}
		for i := range pieces {
			pieces[i].Lost += ", and could not be rebuilt: " + cause.Error()
		}
		lost[f.ID] = pieces
	}
	if rest := slices.Concat(slices.Collect(maps.Values(lost))...); len(rest) > 0 {
		return sink(rest)
	}
	return nil
}

// deliver sends pieces from a result, and returns those that it could not. The file
// is hashed again as it goes, and the last piece, which completes it, waits for that.
func (s *shift) deliver(f metadb.Record, pieces []client.Piece, sink client.Sink) (rest []client.Piece, cause, err error) {
	result, cause := os.Open(s.result(f.SHA256))
	if cause != nil {
		return pieces, cause, nil
	}
	defer result.Close() //nolint:errcheck // it is only read
	slices.SortFunc(pieces, func(a, b client.Piece) int { return cmp.Compare(a.Offset, b.Offset) })
	buffer, sum := blob.NewBuffer(int(min(f.Size, blob.TargetSize))), sha256.New()
	defer buffer.Release()
	for at := int64(0); len(pieces) > 0; pieces = pieces[1:] {
		data := buffer.Data[:min(f.Size-pieces[0].Offset, blob.TargetSize)]
		if _, cause = io.CopyN(sum, result, pieces[0].Offset-at); cause == nil {
			_, cause = io.ReadFull(result, data)
		}
		sum.Write(data)
		if at = pieces[0].Offset + int64(len(data)); cause == nil && len(pieces) == 1 {
			if _, cause = io.Copy(sum, result); cause == nil && client.Hash(sum.Sum(nil)) != f.SHA256 {
				cause = errors.New("it was damaged in the scratch folder; try again")
			}
		}
		if cause != nil {
			_ = os.Remove(result.Name()) // or tidy does
			return pieces, cause, nil
		}
		if err := sink([]client.Piece{{ID: f.ID, Offset: pieces[0].Offset, Data: data}}); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, nil
}

// Forecast says what it takes to rebuild those of some files that are evicted.
func (w *Workshop) Forecast(ctx context.Context, ids []client.FileID) (client.Forecast, error) {
	b, err := w.currentBench(ctx)
	if err != nil {
		return client.Forecast{}, err
	}
	return metadb.Get(ctx, w.archive.DB, func(r *metadb.Reader) client.Forecast {
		c, files := newChain(r, w.archive.SurveyIn(r), b.hasResult), int64(0)
		for _, f := range r.Records(ids) {
			if f.Evicted {
				if files++; !b.hasResult(f.SHA256) {
					c.want(f)
				}
			}
		}
		forecast := c.forecast(b.parallel)
		forecast.Files = files
		return forecast
	})
}

// HowToRebuild is the part of a retrieval plan that needs no copy. It is nil for a file with no recipe.
func (w *Workshop) HowToRebuild(ctx context.Context, id client.FileID) (*client.Rebuild, error) {
	b, err := w.currentBench(ctx)
	if err != nil {
		return nil, err
	}
	return metadb.Get(ctx, w.archive.DB, func(r *metadb.Reader) *client.Rebuild {
		f, _ := r.Record(id)
		if f.Made.Recipe == 0 {
			return nil
		}
		c := newChain(r, w.archive.SurveyIn(r), nothingReady)
		c.want(f)
		how := &client.Rebuild{Forecast: c.forecast(b.parallel), Output: f.Made.Output, Proof: f.Made.Proof}
		how.Files = 1
		for _, st := range c.steps {
			if st.draft != nil {
				recipe := describe(r, st.record)
				recipe.Pins = st.draft.everything()
				how.Recipes = append(how.Recipes, recipe)
			}
		}
		return how
	})
}
