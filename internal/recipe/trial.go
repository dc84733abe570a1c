package recipe

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// clockShift puts a trial's clock into another year, month, weekday, day, hour and minute than its run's.
// It goes back, since a wait until a later time would last that long, and far, since a file may be years older than its recipe.
const clockShift = 7437*24*time.Hour + 13*time.Hour + 31*time.Minute

// trial is the test of one recipe, for some of its files.
type trial struct {
	record metadb.Record
	draft  *draft
	files  []metadb.Record
	// results are in the order of files.
	results []client.TrialResult
	seconds float64
	host    journal.Host
	// failed says that the command itself failed, and not the stores or the executor.
	failed bool
}

// Try rebuilds stored files, and records whether the bytes were the same.
func (w *Workshop) Try(ctx context.Context, files []metadb.Record, progress client.ProgressFunc) (results []client.TrialResult, err error) {
	var trials []*trial
	byRecipe := map[client.FileID]*trial{}
	for _, f := range files {
		t := byRecipe[f.Made.Recipe]
		if t == nil {
			t = &trial{}
			byRecipe[f.Made.Recipe], trials = t, append(trials, t)
		}
		t.files, t.results = append(t.files, f), append(t.results, client.TrialResult{ID: f.ID, Path: f.Path, Recipe: f.Made.Recipe})
	}
	var done atomic.Int64
	err = w.work(ctx, func(s *shift) error {
		installed := s.executor.HostStamp()
		s.inOrder(make([][]int, len(trials)), func(i int) {
			t := trials[i]
			if err := s.try(ctx, t, installed); err != nil {
				t.explain(client.Untried, "its trial failed: "+err.Error())
			}
			progress(client.Progress{Phase: "trying recipes", Done: done.Add(1), Total: int64(len(trials)), Items: true})
		})
		if err := ctx.Err(); err != nil {
			return err
		}
		return s.recordTrials(ctx, trials)
	})
	for _, t := range trials {
		results = append(results, t.results...)
	}
	return results, err
}

// settled reports whether another attempt has nothing to add for a file.
func (t *trial) settled(i int) bool { return t.results[i].Proof.Holds() || t.results[i].Reason != "" }

func (t *trial) allSettled() bool {
	for i := range t.results {
		if !t.settled(i) {
			return false
		}
	}
	return true
}

// explain gives a reason to the files that have this proof.
func (t *trial) explain(proof client.Proof, reason string) {
	for i := range t.results {
		if t.results[i].Proof == proof {
			t.results[i].Reason = reason
		}
	}
}

// try runs a recipe with no host program in reach and then, if that does not give
// every file, with them.
func (s *shift) try(ctx context.Context, t *trial, installed string) (err error) {
	if failure := s.DB.View(ctx, func(r *metadb.Reader) {
		t.record, t.draft, err = newChain(r, nil, nothingReady).load(t.files[0].Made.Recipe)
	}); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	if err := s.supply(ctx, t.draft); err != nil {
		return err
	}
	unsealed := "its recipe uses the host's programs, as it has no --tools"
	if t.draft.Tools != "" {
		switch err := s.attempt(ctx, t, client.Sealed); {
		case err == nil:
			unsealed = "without the host's programs and settings it gave other bytes; make it with --sealed"
		case commandFailed(err) && t.draft.Sealed:
			t.failed = true
			return err
		case commandFailed(err):
			unsealed = "without the host's programs " + err.Error()
		default:
			return err
		}
	}
	if !t.draft.Sealed && !t.allSettled() {
		t.host = journal.Host{Programs: s.executor.ProgramStamp(t.draft.Command, t.draft.Program), Installed: installed}
		err = s.attempt(ctx, t, client.OnHost)
		t.failed = commandFailed(err)
	}
	t.explain(client.OnHost, unsealed)
	doubt := "does it hold a date or a random number?"
	if t.draft.Described {
		doubt = "is this the command that made it, and " + doubt
	}
	t.explain(client.Differs, "its trial gave other bytes, so it is irreplaceable ("+doubt+")")
	return err
}

// attempt runs a trial in one way, and gives that proof to the files which come out the same.
func (s *shift) attempt(ctx context.Context, t *trial, proof client.Proof) error {
	j := newJob("trial", t.draft, proof == client.Sealed)
	j.clock = t.record.Added.Add(-clockShift)
	return s.alone(ctx, j.name, func() error {
		defer s.clear(j)
		result, err := s.execute(ctx, j)
		if commandFailed(err) {
			s.keepFailure(t.record.ID, err, result.Log)
			return withLog(err, t.record.ID)
		} else if err != nil {
			return err
		}
		t.seconds = result.Elapsed.Seconds()
		return s.inside(j, func(root *os.Root) error {
			for i, f := range t.files {
				switch {
				case t.settled(i):
				case madeAgain(root, f):
					t.results[i].Proof = proof
				default:
					t.results[i].Proof = client.Differs
				}
			}
			return nil
		})
	})
}

func (s *shift) recordTrials(ctx context.Context, trials []*trial) error {
	if err := s.Amend(ctx, func(a *archive.Amendment) error {
		a.Event = client.Event{Action: "tried", Reason: "a trial rebuild"}
		for _, t := range trials {
			t.amend(a)
		}
		return nil
	}); err != nil {
		return err
	}
	return s.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, t := range trials {
			for _, r := range t.results {
				if r.Proof != client.Untried {
					tx.SetMishap(r.ID, "")
				} else if t.failed {
					tx.SetMishap(r.ID, r.Reason)
				}
			}
		}
	})
}

func (t *trial) amend(a *archive.Amendment) {
	if rec, known := a.Record(t.record.ID); known && t.seconds > 0 {
		recipe := *rec.Recipe
		// A recipe that was only described has its first measured time now. The host is
		// noted only if no evicted file was proved on an earlier one, as the audit goes by it.
		recipe.Seconds = cmp.Or(recipe.Seconds, t.seconds)
		if !slices.ContainsFunc(a.Reader.Products(rec.ID), evictedOnHost) {
			recipe.Tried = t.host
		}
		if recipe.Seconds != rec.Recipe.Seconds || recipe.Tried != rec.Recipe.Tried {
			rec.Recipe = &recipe
			a.Write(rec)
		}
	}
	for _, r := range t.results {
		if f, known := a.Record(r.ID); known && f.Made.Recipe == r.Recipe && !f.Evicted && f.Made.Proof != r.Proof && (r.Proof != client.Untried || t.failed || t.seconds > 0) {
			f.Made.Proof = r.Proof
			a.Write(f)
		}
	}
}

func evictedOnHost(f metadb.Record) bool { return f.Evicted && f.Made.Proof == client.OnHost }

// TryPath is Try for the stored files at or below a path that have a recipe.
func (w *Workshop) TryPath(ctx context.Context, path client.Path, progress client.ProgressFunc) ([]client.TrialResult, error) {
	files, err := w.madeUnder(ctx, path)
	if err != nil || len(files) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("no stored file at %q has a recipe; `gemsctl run` and `gemsctl recipe add` give one", path))
	}
	if files = slices.DeleteFunc(files, func(f metadb.Record) bool { return f.Evicted || f.Size == 0 }); len(files) == 0 {
		return nil, fmt.Errorf("there is nothing to try at %q: its files with a recipe are empty, and never evicted, or have been evicted already", path)
	}
	return w.Try(ctx, files, progress)
}

// madeUnder lists the live files at or below a path that have a recipe.
func (w *Workshop) madeUnder(ctx context.Context, path client.Path) (files []metadb.Record, err error) {
	exists := false
	err = w.archive.DB.View(ctx, func(r *metadb.Reader) { exists, files = path == "" || len(liveAt(r, path, 1)) > 0, r.MadeUnder(path) })
	if err == nil && !exists {
		err = archive.NotFound(path)
	}
	return files, err
}
