package gc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// batch is how many blobs are locked and deleted together.
	batch = 32
	// keepStaged is how long a scheduled pass leaves the blobs of an interrupted put.
	keepStaged = 24 * time.Hour
	// staleUpload is the age past which an upload is abandoned even on a busy store.
	staleUpload = 24 * time.Hour
)

// doomed is the copies of one blob that are to go.
type doomed struct {
	metadb.Blob
	stores policies.Set
	why    reasons
}

// reasons says why each store's copy goes.
type reasons func(policies.StoreID) string

func everywhere(reason string) reasons { return func(policies.StoreID) string { return reason } }

// fate has the stores on which a doomed blob is gone, and those where object lock left it untouched.
type fate struct {
	mu           sync.Mutex
	gone, locked policies.Set
}

// note adds a store to one of the fate's sets.
func (f *fate) note(set *policies.Set, id policies.StoreID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	set.Add(id)
}

// eachBatch goes through a group, with each batch locked for deleting.
func (p *pass) eachBatch(ctx context.Context, group metadb.GroupID, handle func([]metadb.Blob) error) error {
	for after := metadb.BlobID(0); ; {
		blobs, err := metadb.Get(ctx, p.DB, func(r *metadb.Reader) []metadb.Blob { return r.BlobsIn(group, after, blob.MaxSize, batch) })
		if err != nil || len(blobs) == 0 {
			return err
		}
		after = blobs[len(blobs)-1].ID
		var unlocks []func()
		err = handle(slices.DeleteFunc(blobs, func(b metadb.Blob) bool {
			unlock, idle := p.Locks.TryExclusive(b.Hash)
			if idle {
				unlocks = append(unlocks, unlock)
			}
			return !idle
		}))
		for _, unlock := range unlocks {
			unlock()
		}
		if err != nil {
			return err
		}
	}
}

// delete asks judge, within the transaction that records the intent, which
// copies of each locked blob may go, and deletes those under a fresh claim. It
// returns how many went.
func (p *pass) delete(ctx context.Context, blobs []metadb.Blob, judge func(*metadb.Reader, *fleet.View, metadb.Blob) (policies.Set, reasons)) (int64, error) {
	if err := p.claim(ctx); err != nil {
		return 0, err
	}
	var v *fleet.View
	var all []doomed
	if err := p.DB.Update(ctx, func(tx *metadb.Tx) {
		v = p.Fleet.ViewIn(tx.Reader)
		for _, stale := range blobs {
			b, known := tx.Blob(stale.ID)
			if !known {
				continue
			}
			stores, why := judge(tx.Reader, v, b)
			if held := stores.Intersect(described(tx.Reader, v, b)); !held.Empty() {
				p.wait("some blobs are kept for journal entries that wait for `gemsctl approve`")
				stores = stores.Without(held)
			}
			d := doomed{b, stores.Intersect(p.claimed).Intersect(v.Reachable).Without(v.Paused), why}
			for id := range d.stores.All() {
				tx.SetCopy(b.ID, id, metadb.Unsure)
			}
			all = append(all, d)
		}
	}); err != nil {
		return 0, err
	}
	fates := make([]fate, len(all))
	var stores errgroup.Group
	for _, m := range v.Members {
		if slices.ContainsFunc(all, func(d doomed) bool { return d.stores.Has(m.ID) }) {
			stores.Go(func() error { return p.deleteOn(ctx, m, all, fates) })
		}
	}
	interrupted := stores.Wait()
	var deleted int64
	err := p.DB.Update(ctx, func(tx *metadb.Tx) {
		for i, d := range all {
			for id := range fates[i].locked.Intersect(d.Good).All() {
				tx.AdoptCopy(d.ID, id, metadb.Good, time.Time{})
			}
			for id := range fates[i].gone.All() {
				tx.DropCopy(d.ID, id)
				tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "deleted", Blob: d.Hash, Store: v.Stores[id].Name, Reason: d.why(id)}})
				if deleted++; !d.Journal {
					p.tally(func(r *client.GCReport) { r.FreedBytes += d.Size })
					if len(d.Demands) > 0 {
						p.trimmed.add(v.Stores[id].Name, d.why(id), volume{1, d.Size})
					}
				}
			}
		}
		for _, d := range all {
			tx.DropBlob(d.ID)
		}
	})
	return deleted, cmp.Or(err, interrupted)
}

// described is where a blob stays because an entry that waits for approval uses
// it. Only after a recovery, when the catalog may well be wrong, does such an
// entry hold anything outside the pools.
func described(r *metadb.Reader, v *fleet.View, b metadb.Blob) policies.Set {
	if len(b.Demands) > 0 || v.Volunteered.Empty() {
		return policies.Set{}
	}
	switch described, recovered := r.Described(b.Hash); {
	case recovered:
		return v.Known
	case described:
		return v.Volunteered
	}
	return policies.Set{}
}

// expireRemovals keeps the removals while there are pools. A volunteer that has
// lapsed may return with any old entry, and only a removal cancels that.
func (p *pass) expireRemovals(tx *metadb.Tx) {
	if v := p.Fleet.ViewIn(tx.Reader); len(v.Config.Pools) == 0 && v.Volunteered.Empty() {
		tx.ExpireRemovals()
	}
}

// deleteOn deletes one store's part, and notes in fates what went. The marker is
// read before, lest the address lead elsewhere, and after, since deleting from
// an unmounted disk succeeds too.
func (p *pass) deleteOn(ctx context.Context, m fleet.Member, all []doomed, fates []fate) error {
	if !p.Fleet.Confirm(ctx, m.Link) {
		return ctx.Err()
	}
	went := make([]bool, len(all))
	var deletes errgroup.Group
	deletes.SetLimit(m.Link.Transfers)
	var down atomic.Bool
	for i, d := range all {
		if !d.stores.Has(m.ID) {
			continue
		}
		deletes.Go(func() error {
			if down.Load() {
				return nil
			}
			err := m.Link.Delete(ctx, d.Object())
			if went[i] = err == nil; errors.Is(err, store.ErrLocked) {
				fates[i].note(&fates[i].locked, m.ID)
				p.wait("%s keeps some copies under object lock; a later gc deletes them once the lock ends", m.Name)
			} else if err != nil && ctx.Err() == nil {
				p.wait("%s would not delete a blob: %v", m.Name, err)
				down.CompareAndSwap(false, !errors.Is(err, store.ErrRefused) && !p.Fleet.Judge(ctx, m.Link, err).Passing)
			}
			return ctx.Err()
		})
	}
	err := deletes.Wait()
	if p.Fleet.Confirm(ctx, m.Link) {
		for i := range all {
			if went[i] {
				fates[i].note(&fates[i].gone, m.ID)
			}
		}
	}
	return err
}

// sweep deletes what nothing needs: data first, since the entries are what
// would tell a recovered catalog of it.
func (p *pass) sweep(ctx context.Context) error {
	if err := p.CompleteJournal(ctx); err != nil {
		return err
	}
	s, err := metadb.Get(ctx, p.DB, p.SurveyIn)
	if err != nil {
		return err
	}
	complete := completeStores(s)
	for _, journal := range []bool{false, true} {
		for _, g := range s.Groups {
			if len(g.Demands) > 0 || g.Journal != journal || p.MovesOnly && !g.Present().Overlaps(s.Draining) {
				continue
			}
			if err := p.eachBatch(ctx, g.ID, func(blobs []metadb.Blob) error {
				deleted, err := p.delete(ctx, blobs, func(r *metadb.Reader, v *fleet.View, b metadb.Blob) (policies.Set, reasons) {
					return p.unneeded(r, v, b, complete)
				})
				if !journal {
					p.report.DeletedCopies += deleted
				}
				p.Progress(client.Progress{Phase: "deleting", Done: p.report.DeletedCopies, Items: true})
				return err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) unneeded(r *metadb.Reader, v *fleet.View, b metadb.Blob, complete policies.Set) (policies.Set, reasons) {
	stores := b.Present()
	if p.MovesOnly || p.Scheduled && !b.Journal && !b.Staged.IsZero() && v.Now.Sub(b.Staged) < keepStaged {
		stores = stores.Intersect(v.Draining)
	}
	switch {
	case len(b.Demands) > 0 || b.Journal && !r.IsReplaced(b.ID):
		return policies.Set{}, nil
	case b.Journal:
		return stores.Intersect(complete), everywhere("no data: it is a journal entry that a later one replaces")
	case !b.Staged.IsZero():
		return stores, everywhere("the put that wrote it did not finish")
	}
	return stores, everywhere("no file uses it any more")
}

// completeStores is those that have every entry in force that they should have.
// Only they can do without the entries that were replaced. A draining store
// counts once a trusted one is complete, and so does one that has no inodes for more.
func completeStores(s *archive.Survey) policies.Set {
	complete := s.Reachable.Without(s.Draining)
	for _, g := range s.Groups {
		if g.Journal && len(g.Demands) > 0 {
			complete = complete.Without(s.Permitted(g.Holding).Without(g.Good))
		}
	}
	if !complete.Without(s.Volunteered).Empty() || !complete.Empty() && s.Trusted().Empty() {
		complete = complete.Union(s.Draining.Union(s.Exhausted))
	}
	return complete
}

// clearUploads deletes the partial writes that a crash left.
func (p *pass) clearUploads(ctx context.Context) error {
	v, err := p.Fleet.View(ctx)
	if err != nil {
		return err
	}
	var stores errgroup.Group
	for _, link := range v.Links(p.claimed.Intersect(v.Reachable)) {
		stores.Go(func() error {
			var partial []string
			list := func(before time.Time) {
				// After a failed listing, what was seen is abandoned all the same.
				_ = link.List(ctx, store.TempFolder, func(o store.Object) {
					if strings.HasSuffix(o.Name, store.TempSuffix) && (before.IsZero() || o.Modified.Before(before)) {
						partial = append(partial, o.Name)
					}
				})
			}
			if !link.WhileIdle(func() { list(time.Time{}) }) {
				list(v.Now.Add(-staleUpload))
			}
			for _, name := range partial {
				if link.Delete(ctx, name) == nil {
					p.tally(func(r *client.GCReport) { r.AbandonedUploads++ })
				}
			}
			return ctx.Err()
		})
	}
	return stores.Wait()
}
