package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// ErrNotNeeded: the catalog no longer calls for this copy.
var ErrNotNeeded = errors.New("the copy is no longer needed")

// CopyJob is one blob to copy to one store.
type CopyJob struct {
	Blob   metadb.Blob
	Target policies.StoreID
	// Avoid holds the stores that were passed over in choosing the target.
	Avoid policies.Set
	// Urgent says that no grace period was honoured.
	Urgent bool
	// Pace may be nil.
	Pace transfer.Pace
	// Readers, if not zero, asks for a spare copy for a user on the target's node,
	// and counts the nodes of that site that want the blob now.
	Readers int
}

// Copy makes one more copy of a blob. The job is a hint: it is checked against
// the catalog first.
func (a *Archive) Copy(ctx context.Context, job CopyJob) error {
	defer a.Locks.Share(job.Blob.Hash)()
	v, b, err := a.intend(ctx, job)
	if err != nil {
		return err
	}
	job.Blob = b
	d, err := a.Mover.Copy(ctx, v, job)
	result := landing{blob: b.ID, store: job.Target, good: err == nil, absent: !d.Began || !d.Unsure && leftNothing(err)}
	if ctx.Err() != nil && d.Began && !result.good {
		return context.Cause(ctx)
	}
	return errors.Join(err, a.shared.update(ctx, a.DB, b.ID, func(tx *metadb.Tx) {
		switch {
		case result.absent && b.Missing.Has(job.Target):
			tx.SetCopy(b.ID, job.Target, metadb.Missing)
		case result.good || !b.Present().Has(job.Target):
			a.record(tx, result)
		}
		if result.good {
			tx.ClearFailure(b.ID)
			tx.Log(copyEvent(ctx, v, job, d))
		}
	}))
}

func (a *Archive) intend(ctx context.Context, job CopyJob) (v *fleet.View, b metadb.Blob, err error) {
	needed := false
	err = a.shared.update(ctx, a.DB, job.Blob.ID, func(tx *metadb.Tx) {
		v = a.Fleet.ViewIn(tx.Reader)
		if job.Urgent {
			v.InGrace = policies.Set{}
		}
		b, _ = tx.Blob(job.Blob.ID)
		if job.Readers > 0 {
			if needed = v.TakesSpare(b.Holding, b.Size, job.Target); needed {
				tx.IntendSpare(b, job.Target)
			}
			return
		}
		// Any store that would do confirms the hint, even if another would now do better.
		targets := v.Targets(policies.Placement{Holding: b.Holding, Size: b.Size, Prefer: policies.Only(job.Target), Avoid: job.Avoid})
		if needed = len(b.Demands) > 0 && slices.Contains(targets, job.Target); needed {
			tx.IntendCopy(b.ID, job.Target)
		}
	})
	if err == nil && !needed {
		err = ErrNotNeeded
	}
	return v, b, err
}

func copyEvent(ctx context.Context, v *fleet.View, job CopyJob, d Delivery) metadb.Event {
	b := job.Blob
	e := client.Event{Actor: client.Caller(ctx), Action: "repaired", Blob: b.Hash, Store: v.Stores[job.Target].Name}
	switch damaged, away := b.Missing.Union(b.Corrupt).Union(b.Unreadable), b.Good.Without(v.Reachable); {
	case job.Readers > 0:
		e.Action, e.Reason = "copied", "a user on that node read it"
	case !damaged.Empty():
		e.Reason = "its copy on " + v.List(damaged) + " was missing or damaged"
	case !away.Empty():
		e.Reason = v.List(away) + " is unreachable"
	case b.Good.Overlaps(b.Leaving.Union(v.Draining)):
		e.Action, e.Reason = "copied", "it is leaving "+v.List(b.Good.Intersect(b.Leaving.Union(v.Draining)))
	case b.Journal:
		e.Action, e.Reason = "copied", "the store lacked this journal entry"
	default:
		e.Action, e.Reason = "copied", v.Wants(b.Demands[0])
	}
	if d.Way != "" {
		e.Reason += "; " + d.Way
	}
	return metadb.Event{Event: e}
}

// readWhole returns a blob's verified bytes, pieced together from damaged
// copies if no copy is whole.
func (a *Archive) readWhole(ctx context.Context, v *fleet.View, b metadb.Blob, among policies.Set) (*blob.Buffer, error) {
	whole := transfer.Whole(b.Object(), b.Size)
	sources := a.sources(ctx, v, b, among)
	var damaged []*transfer.Link
	blame := sources.Blame
	sources.Blame = func(link *transfer.Link, err error) bool {
		if errors.Is(err, transfer.ErrCorrupt) {
			damaged = append(damaged, link)
		}
		return blame(link, err)
	}
	buffer, err := sources.Fetch(ctx, whole, b.Hash)
	if errors.Is(err, transfer.ErrNoSource) && len(damaged) > 1 {
		if healed := transfer.Heal(ctx, damaged, whole, b.Hash); healed != nil {
			return healed, nil
		}
	}
	return buffer, err
}

// write puts a blob on a store, with one more try if the failure was a passing one.
func (a *Archive) write(ctx context.Context, link *transfer.Link, b metadb.Blob, w transfer.Write) error {
	w.Name, w.Hash, w.Digested = b.Object(), b.Hash, func(d transfer.Digest) { a.learnDigest(b.ID, link.ID, d) }
	for attempt := 0; ; attempt++ {
		err := link.Put(ctx, w)
		if err == nil {
			return nil
		}
		if !a.Fleet.Judge(ctx, link, err).Passing || attempt > 0 {
			return fmt.Errorf("writing to %s: %w", link.Name, err)
		}
	}
}

// leftNothing reports whether a failed write certainly did not take effect.
func leftNothing(err error) bool {
	return errors.Is(err, store.ErrNoRoom) || errors.Is(err, store.ErrRefused)
}

// landing is how a write ended. If it is neither good nor absent, the copy stays unsure.
type landing struct {
	blob         metadb.BlobID
	store        policies.StoreID
	good, absent bool
}

func (a *Archive) record(tx *metadb.Tx, l landing) {
	if l.good {
		tx.SetCopy(l.blob, l.store, metadb.Good)
		a.RecordDigest(tx, l.blob, l.store)
	} else if b, _ := tx.Blob(l.blob); l.absent && b.Unsure.Has(l.store) {
		tx.DropCopy(l.blob, l.store)
	}
}

// fill copies a blob until no store is left that should and can take it. It
// returns the data bytes written, and only such errors as concern every blob.
func (a *Archive) fill(ctx context.Context, id metadb.BlobID, prefer, avoid policies.Set) (written int64, err error) {
	for range 2 * policies.MaxStores {
		var v *fleet.View
		var b metadb.Blob
		if err := a.DB.View(ctx, func(r *metadb.Reader) {
			v = a.Fleet.ViewIn(r)
			b, _ = r.Blob(id)
		}); err != nil || len(b.Demands) == 0 {
			return written, err
		}
		targets := v.Targets(policies.Placement{Holding: b.Holding, Size: b.Size, Prefer: prefer, Avoid: avoid})
		if len(targets) == 0 {
			break
		}
		switch err := a.Copy(ctx, CopyJob{Blob: b, Target: targets[0], Avoid: avoid}); {
		case Fatal(ctx, err):
			return written, err
		case errors.Is(err, transfer.ErrNoSource):
			return written, nil
		case err == nil && !b.Journal:
			written += b.Size
		case err != nil && !errors.Is(err, ErrNotNeeded):
			avoid.Add(targets[0])
		}
	}
	return written, nil
}

// CompleteJournal copies entries to the stores that lack them.
func (a *Archive) CompleteJournal(ctx context.Context) error {
	return a.writing(ctx, client.NoProgress, func(w *writer) error {
		return a.DB.View(ctx, func(r *metadb.Reader) {
			s := a.SurveyIn(r)
			for _, g := range s.Groups {
				if g.Journal && len(g.Demands) > 0 && len(s.Targets(policies.Placement{Holding: g.Holding})) > 0 {
					for _, b := range r.BlobsIn(g.ID, 0, blob.MaxSize, int(g.Blobs)) {
						w.owe(b)
					}
				}
			}
		})
	})
}

// Fatal reports whether an error ends a whole job, and not only the work on one blob.
func Fatal(ctx context.Context, err error) bool {
	_, catalog := errors.AsType[*metadb.Error](err)
	return err != nil && (catalog || ctx.Err() != nil)
}
