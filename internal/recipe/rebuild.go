package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/metadb"
)

// errOtherBytes: the command ran, and the file is not what it was.
var errOtherBytes = errors.New("it gave other bytes than the first time")

func (b *bench) result(hash client.Hash) string { return filepath.Join(b.results, hash.String()) }

// hasResult reports whether some content has been rebuilt, and keeps it a while longer.
func (b *bench) hasResult(hash client.Hash) bool {
	return os.Chtimes(b.result(hash), time.Time{}, time.Now()) == nil
}

// rebuild makes files again, and leaves them among the results. It returns why
// for those that it could not.
func (s *shift) rebuild(ctx context.Context, files []metadb.Record, progress client.ProgressFunc) (map[client.FileID]error, error) {
	var c *chain
	steps := map[client.FileID]*step{}
	if err := s.DB.View(ctx, func(r *metadb.Reader) {
		c = newChain(r, s.SurveyIn(r), s.hasResult)
		for _, f := range files {
			if !s.hasResult(f.SHA256) {
				steps[f.ID] = c.want(f)
			}
		}
	}); err != nil {
		return nil, err
	}
	s.follow(ctx, c, progress)
	failed := map[client.FileID]error{}
	for _, f := range files {
		if st := steps[f.ID]; st != nil && !s.hasResult(f.SHA256) {
			failed[f.ID] = cmp.Or(st.err, errOtherBytes)
		}
	}
	return failed, ctx.Err()
}

// supply rebuilds those of a draft's inputs that no store can give.
func (s *shift) supply(ctx context.Context, d *draft) (err error) {
	var c *chain
	var needs []int
	if failure := s.DB.View(ctx, func(r *metadb.Reader) {
		c = newChain(r, s.SurveyIn(r), s.hasResult)
		needs, err = c.supply(d)
	}); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	s.follow(ctx, c, client.NoProgress)
	return cmp.Or(ctx.Err(), s.lacking(c, d, needs))
}

// lacking names an input that the steps before did not make.
func (s *shift) lacking(c *chain, d *draft, needs []int) error {
	if !slices.ContainsFunc(needs, func(at int) bool { return c.steps[at].err != nil }) {
		return nil
	}
	for _, p := range d.everything() {
		for _, at := range needs {
			if _, wanted := c.steps[at].wanted[p.ID]; wanted && c.steps[at].err != nil && !s.hasResult(p.SHA256) {
				// In a long chain, the first cause is the one to tell.
				if errors.Is(c.steps[at].err, errUnavailable) {
					return c.steps[at].err
				}
				return fmt.Errorf("its input %q %w: %v", p.Path, errUnavailable, c.steps[at].err)
			}
		}
	}
	return nil
}

// follow runs a chain's steps, independent ones side by side.
func (s *shift) follow(ctx context.Context, c *chain, progress client.ProgressFunc) {
	var done atomic.Int64
	s.inOrder(c.needs, func(at int) {
		st := c.steps[at]
		if st.err = cmp.Or(st.err, ctx.Err()); st.err == nil {
			st.err = s.lacking(c, st.draft, c.needs[at])
		}
		if st.err == nil {
			j := newJob("rebuild", st.draft, st.sealed)
			st.err = s.alone(ctx, j.name, func() error { return s.remake(ctx, st, j) })
		}
		progress(client.Progress{Phase: "rebuilding", Done: done.Add(1), Total: int64(len(c.steps)), Items: true})
	})
}

// remake runs a step, unless whoever had its lock before has done so.
func (s *shift) remake(ctx context.Context, st *step, j job) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(st.wanted)), func(f metadb.Record) bool { return !s.hasResult(f.SHA256) }) {
		return nil
	}
	if cause := s.recentFailure(st.recipe); cause != "" {
		return withLog(errors.New(cause), st.recipe)
	}
	// Its other files are kept too, as the next reader may be waiting for one of them.
	products, err := metadb.Get(ctx, s.DB, func(r *metadb.Reader) []metadb.Record { return r.Products(st.recipe) })
	if err != nil {
		return err
	}
	defer s.clear(j)
	result, err := s.execute(ctx, j)
	if err == nil {
		err = s.inside(j, func(root *os.Root) error { return s.harvest(root, j, st, products) })
	}
	if err != nil && !commandFailed(err) && !errors.Is(err, errOtherBytes) {
		return err
	}
	if err != nil {
		s.keepFailure(st.recipe, err, result.Log)
		err = withLog(err, st.recipe)
	}
	s.noteMishaps(ctx, st, err)
	return err
}

func withLog(cause error, id client.FileID) error {
	return fmt.Errorf("%w (`gemsctl recipe log %s` shows what it printed)", cause, id.Text())
}

// harvest moves the outputs that have their hashes to the results.
func (s *shift) harvest(root *os.Root, j job, st *step, products []metadb.Record) (err error) {
	for _, f := range products {
		_, wanted := st.wanted[f.ID]
		switch {
		case !wanted && !f.Evicted || s.hasResult(f.SHA256):
		case madeAgain(root, f):
			if cause := os.Rename(filepath.Join(executor.Work(s.folderOf(j)), string(f.Made.Output)), s.result(f.SHA256)); cause != nil {
				return cause
			}
		case wanted:
			err = errOtherBytes
		}
	}
	return err
}

// noteMishaps lets status know which files a step no longer makes, and which it does again.
func (s *shift) noteMishaps(ctx context.Context, st *step, cause error) {
	known, err := metadb.Get(ctx, s.DB, (*metadb.Reader).Mishaps)
	if err == nil && (cause != nil || len(known) > 0) {
		err = s.DB.Update(ctx, func(tx *metadb.Tx) {
			for _, f := range st.wanted {
				if cause == nil || s.hasResult(f.SHA256) {
					tx.SetMishap(f.ID, "")
					continue
				}
				tx.SetMishap(f.ID, cause.Error())
				tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "failed", Path: f.Path, Reason: "its rebuild: " + cause.Error()}, First: f.ID, Last: f.ID})
			}
		})
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Error().Err(err).Msg("could not record how a rebuild went")
	}
}
