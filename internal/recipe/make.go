package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// Make returns the outputs of each step, and makes those that the archive lacks.
// What can be known to be wrong beforehand is an error, and then nothing runs.
func (w *Workshop) Make(ctx context.Context, req client.RunRequest, progress client.ProgressFunc) ([]client.RunResult, error) {
	return w.makeApproved(ctx, req, nil, progress)
}

// makeApproved runs a step only if what it reads includes the approved pins.
func (w *Workshop) makeApproved(ctx context.Context, req client.RunRequest, approved []client.Pin, progress client.ProgressFunc) ([]client.RunResult, error) {
	steps, needs, err := order(req.Steps)
	if err != nil {
		return nil, err
	}
	if failure := w.archive.DB.View(ctx, func(r *metadb.Reader) { err = checkInputs(r, steps, needs) }); failure != nil || err != nil {
		return nil, cmp.Or(failure, err)
	}
	results := make([]client.RunResult, len(steps))
	var done atomic.Int64
	err = w.work(ctx, func(s *shift) error {
		s.inOrder(needs, func(i int) {
			m := making{shift: s, step: steps[i], replace: req.Replace, approved: approved, RunResult: &results[i]}
			m.Meta, m.Outputs = m.step.Meta, m.step.Outputs
			err := ctx.Err()
			for _, before := range needs[i] {
				if results[before].Error != "" {
					err = cmp.Or(err, fmt.Errorf("it was not run, because %q was not made", steps[before].Outputs[0]))
				}
			}
			if err == nil {
				err = m.run(ctx)
			}
			if err != nil {
				m.Error, m.Unavailable = err.Error(), errors.Is(err, errUnavailable)
			}
			progress(client.Progress{Phase: "running", Done: done.Add(1), Total: int64(len(steps)), Items: true})
		})
		return ctx.Err()
	})
	return results, err
}

// making is one step of a request.
type making struct {
	*shift
	*client.RunResult
	step     client.Step
	replace  bool
	approved []client.Pin
	draft    *draft
}

func (m *making) run(ctx context.Context) (err error) {
	if failure := m.DB.View(ctx, func(r *metadb.Reader) { m.draft, err = m.pin(r, m.step) }); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	if err := m.draft.checkApproved(m.approved); err != nil {
		return err
	}
	j := newJob("run", m.draft, false)
	if err := m.alone(ctx, j.name, func() error {
		if err := m.Amend(ctx, m.reuse); err != nil {
			return err
		}
		if !m.Reused {
			return m.makeAnew(ctx, j)
		}
		// Whoever gives the very command has reviewed it.
		if pending, err := metadb.Get(ctx, m.DB, func(r *metadb.Reader) bool { return r.IsPending(m.Recipe) }); err != nil || !pending {
			return err
		}
		return m.DB.Update(ctx, func(tx *metadb.Tx) { tx.Approve(m.Recipe) })
	}); err != nil {
		return err
	}
	return m.DB.View(ctx, m.count)
}

// mayDisplace lets a result give way to the next, but not a file that cannot be made again.
func (m *making) mayDisplace(r *metadb.Reader, old *metadb.Record) bool {
	rec, _ := r.Record(old.Made.Recipe)
	return m.replace || rec.Recipe != nil && isResult(rec.Recipe, *old)
}

// isResult reports whether gems has seen a recipe give a file's bytes.
func isResult(recipe *journal.Recipe, f metadb.Record) bool {
	return !recipe.Described || f.Made.Proof.Holds() || f.Size == 0
}

// reuse finds the outputs of an earlier run, and puts back those that have left their paths.
func (m *making) reuse(a *archive.Amendment) error {
	for _, rec := range a.Reader.RecipesWithKey(m.draft.Key()) {
		products := currentProducts(a, rec.ID)
		if len(products) == 0 || len(products) < rec.Recipe.Files || slices.ContainsFunc(products, func(f metadb.Record) bool { return !isResult(rec.Recipe, f) }) {
			continue
		}
		m.Reused, m.Recipe, m.Seconds = true, rec.ID, rec.Recipe.Seconds
		if err := m.rebind(a, rec, products); err != nil {
			return err
		}
		astray := slices.DeleteFunc(slices.Clone(products), isInPlace)
		a.Reader.Locate(astray)
		for i := range astray {
			// What was set on a file after it moved away belongs to its new place.
			if f := &astray[i]; f.Path != f.Made.Output {
				f.Path, f.Meta, f.Copies = f.Made.Output, m.step.Meta, 0
			}
		}
		a.Event = client.Event{Action: "restored", Reason: "run found them made before"}
		return m.place(a, astray, products)
	}
	return m.checkOutputs(a)
}

func isInPlace(f metadb.Record) bool { return f.Shelf == client.Live && f.Path == f.Made.Output }

// currentProducts has one record that can be read for each output of a recipe.
func currentProducts(a *archive.Amendment, recipe client.FileID) []metadb.Record {
	byOutput := map[client.Path]metadb.Record{}
	for _, f := range a.Reader.Products(recipe) {
		if best, known := byOutput[f.Made.Output]; (!known || !isInPlace(best)) && a.GradeOf(a.Reader, &f).State != client.Unavailable {
			byOutput[f.Made.Output] = f
		}
	}
	return slices.SortedFunc(maps.Values(byOutput), func(a, b metadb.Record) int { return cmp.Compare(a.Made.Output, b.Made.Output) })
}

// rebind points a recipe whose inputs have left the archive at those that were put again.
func (m *making) rebind(a *archive.Amendment, rec metadb.Record, products []metadb.Record) error {
	old, err := draftOf(a.Reader, rec.Recipe, map[client.FileID]*journal.Recipe{})
	if err == nil {
		_, err = old.inputs(a.Reader)
	}
	if err == nil || m.draft.checkAcyclic(a.Reader, products) != nil {
		return nil // it needs no change, or can have none
	}
	d := &draft{Recipe: *rec.Recipe, folders: m.draft.folders}
	d.Pins = m.draft.Pins
	return d.record(a, &rec, outputsOf(products))
}

func outputsOf(products []metadb.Record) (paths []client.Path) {
	for _, f := range products {
		if f.Kind != client.KindFolder {
			paths = append(paths, cmp.Or(f.Made.Output, f.Path))
		}
	}
	return paths
}

// checkOutputs refuses before a long run what would be refused after it.
func (m *making) checkOutputs(a *archive.Amendment) error {
	for _, old := range a.Reader.LiveAt(m.step.Outputs) {
		if old.Kind != client.KindFolder && old.Made.Recipe == 0 && !m.replace {
			return fmt.Errorf("the archive has %q, and no recipe made it; use --replace to keep it as a version, or `gemsctl recipe add` if this command made it", old.Path)
		}
	}
	_, _, err := a.Anchor(m.draft.told(m.step.Outputs))
	return err
}

// place makes files live. What is left of a result that they displace goes with it,
// so that a folder never mixes two runs.
func (m *making) place(a *archive.Amendment, files, products []metadb.Record) error {
	paths := make([]client.Path, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	displaced, kept := map[client.FileID]bool{}, outputsOf(products)
	for _, old := range a.Reader.LiveAt(paths) {
		displaced[old.Made.Recipe] = old.Made.Recipe != 0 && old.Made.Recipe != m.Recipe
	}
	mayDisplace := func(old *metadb.Record) bool { return m.mayDisplace(a.Reader, old) }
	if err := cmp.Or(a.Place(files, mayDisplace), m.draft.checkAcyclic(a.Reader, files)); err != nil {
		return err
	}
	for _, recipe := range slices.Sorted(maps.Keys(displaced)) {
		if !displaced[recipe] {
			continue
		}
		for _, f := range a.Reader.Products(recipe) {
			_, inside := enclosing(m.step.Outputs, f.Path)
			if _, made := slices.BinarySearch(kept, f.Path); inside && isInPlace(f) && !made && mayDisplace(&f) {
				a.Retire(f)
			}
		}
	}
	return nil
}

// count sums up the outputs, and how safe they are.
func (m *making) count(r *metadb.Reader) {
	s := m.SurveyIn(r)
	for _, f := range slices.DeleteFunc(r.Products(m.Recipe), func(f metadb.Record) bool { return !isInPlace(f) }) {
		m.Files, m.Bytes = m.Files+1, m.Bytes+f.Size
		if grade := s.GradeOf(r, &f); grade.State == client.Degraded {
			if m.DegradedFiles++; len(m.Reasons) == 0 {
				m.Reasons = []string{s.Shortfall(grade, f.Demand())}
			}
		}
	}
}
