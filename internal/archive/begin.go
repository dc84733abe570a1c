package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Begin comes before every change. It checks that the stores are the right ones
// and not ahead of the catalog, finishes what a crash left, and brings the
// journal into line with the configuration.
func (a *Archive) Begin(ctx context.Context, patience fleet.Patience) error {
	v, _, err := a.Fleet.Probe(ctx, patience)
	if err != nil {
		return err
	}
	if err := a.CheckJournal(ctx, v); err != nil {
		return err
	}
	if err := a.Fleet.RetryRefusals(ctx, v); err != nil {
		return err
	}
	// A store counts as read only if its journal has been looked at.
	checked := v.Reachable.Without(v.Paused)
	if v, err = a.Fleet.View(ctx); err != nil {
		return err
	}
	for _, m := range v.Members {
		if m.Unread && checked.Intersect(v.Reachable).Has(m.ID) {
			// It was away when the recovery cleared the former controller's claims.
			if err := a.succeed(ctx, v, policies.Only(m.ID)); Fatal(ctx, err) {
				return err
			}
			if err := a.Adopt(ctx, m.Link); err != nil {
				return err
			}
		}
	}
	return a.changing(ctx, func(w *writer) error {
		if !a.resumed {
			if err := a.resume(ctx, v); err != nil {
				return err
			}
			a.resumed = true
		}
		if err := w.applyRules(); err != nil {
			return err
		}
		// With no store to write to, commands that only look or free space still run.
		if err := w.recordSetup(nil); Fatal(ctx, err) {
			return err
		}
		return nil
	})
}

// resume finishes the commits that a crash interrupted, if their entries reached
// a store. The next commit makes the others void.
func (a *Archive) resume(ctx context.Context, v *fleet.View) error {
	intended, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) []metadb.Entry { return r.Entries(metadb.Intended) })
	var void journal.Spans
	for _, e := range slices.Backward(intended) {
		if void.Has(e.Version) {
			continue
		}
		found, from, _ := a.readEntry(ctx, v.Links(e.Present().Intersect(v.Reachable)), e.EntryName(), e.Size)
		if found == nil {
			continue
		}
		void = journal.Merge(void, found.Replaces)
		if err := a.DB.Update(ctx, func(tx *metadb.Tx) {
			if tx.SetCopy(e.ID, from, metadb.Good); dataIsHeld(tx.Reader, found) {
				tx.Apply(e.EntryName(), e.Size, found)
			}
		}); err != nil {
			return err
		}
	}
	return cmp.Or(err, ctx.Err())
}

// dataIsHeld reports whether the blobs of an entry's files have outlived its failed commit.
func dataIsHeld(r *metadb.Reader, e *journal.Entry) bool {
	for _, f := range e.Files {
		for _, x := range f.Extents {
			if b, _ := r.BlobNamed(x.Blob); b.Good.Empty() && len(b.Demands) == 0 {
				return false
			}
		}
	}
	return true
}

// ruleOf names the rule that governs a path.
func ruleOf(rules policies.Rules, path client.Path, kind client.Kind) string {
	if kind == client.KindFolder {
		return rules.ForFolder(string(path))
	}
	return rules.ForFile(string(path))
}

// digest sums up what decides which rule a path gets.
func digest(rules policies.Rules) string {
	var text []byte
	for _, r := range rules {
		text = fmt.Appendf(text, "%q %q %t\n", r.Name, r.Match, len(r.Stores) > 0)
	}
	return blob.Sum(text).String()
}

// RulesChanged reports whether files may be under other rules than the configuration gives them.
func (a *Archive) RulesChanged(ctx context.Context) (bool, error) {
	facts, err := a.Facts(ctx)
	return facts.RuledBy != digest(a.Fleet.Config().Rules), err
}

// ErrRulesPending: files could not be put under their new rules. Nothing may be
// copied meanwhile, but the stores may be put right.
var ErrRulesPending = errors.New("the changed rules cannot be applied yet")

// applyRules gives every file its rule again, after the patterns have changed.
func (w *writer) applyRules() error {
	if changed, err := w.RulesChanged(w.ctx); err != nil || !changed {
		return err
	}
	rules := w.Fleet.Config().Rules
	rule := func(path client.Path, kind client.Kind) string { return ruleOf(rules, path, kind) }
	err := w.ChangeFacts(w.ctx, func(f *metadb.Facts) { f.RuledBy = "" })
	for last := client.FileID(-1); last != 0 && err == nil; {
		var records []metadb.Record
		if err := w.DB.View(w.ctx, func(r *metadb.Reader) {
			var ids []client.FileID
			ids, last = r.Misruled(last, batchFiles, rule)
			records = r.Records(ids)
			r.Locate(records)
		}); err != nil {
			return err
		}
		for i := range records {
			records[i].Rule = rule(records[i].Path, records[i].Kind)
		}
		err = w.commitAll(records, client.Event{Action: "reclassified", Reason: "the rules changed"})
	}
	if err == nil {
		err = w.reanchor()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRulesPending, err)
	}
	// A stale entry may name what is restricted now, and repairs would spread it.
	stale, err := metadb.Get(w.ctx, w.DB, func(r *metadb.Reader) []metadb.Entry {
		if r.Facts().UnknownRecord != "" {
			return nil // rewriting would drop the records that this release cannot read
		}
		return r.Entries(metadb.Stale)
	})
	rewritten := true
	for _, batch := range Compactable(slices.DeleteFunc(stale, func(e metadb.Entry) bool { return e.Rule == "" })) {
		cause := w.rewrite(batch)
		if Fatal(w.ctx, cause) {
			return cause
		}
		rewritten = rewritten && cause == nil
	}
	if err != nil || !rewritten {
		return err // the next command tries again
	}
	return w.ChangeFacts(w.ctx, func(f *metadb.Facts) { f.RuledBy = digest(rules) })
}

// RecordSetup writes the configuration and the stores' identities to the
// journal, if they have changed.
func (a *Archive) RecordSetup(ctx context.Context) error {
	return a.changing(ctx, func(w *writer) error { return w.recordSetup(nil) })
}

// recordSetup commits the setup if it differs from the journal's, or if there
// are failed commits to make void. With an event, it commits it in any case.
func (w *writer) recordSetup(force *client.Event) error {
	var facts metadb.Facts
	var recorded *journal.Setup
	var v *fleet.View
	if err := w.DB.View(w.ctx, func(r *metadb.Reader) { facts, recorded, v = r.Facts(), r.Setup(), w.Fleet.ViewIn(r) }); err != nil {
		return err
	}
	config, err := json.Marshal(v.Config.Public(), json.Deterministic(true))
	if err != nil {
		return err
	}
	setup := &journal.Setup{Config: config, Forgotten: facts.Forgotten, Seals: facts.Seals}
	for _, m := range v.Members {
		setup.Stores = append(setup.Stores, journal.Store{Name: m.Name, ID: m.Marker, Site: v.Stores[m.ID].Site, Draining: m.Draining})
	}
	switch {
	case v.InService().Empty():
		return nil
	case force != nil:
		return w.commit(change{setup: setup, event: *force})
	case reflect.DeepEqual(setup, recorded):
		return w.commit(change{})
	}
	return w.commit(change{setup: setup})
}
