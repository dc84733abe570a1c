package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

const (
	// A command reads volunteers' new entries for this long, and a recovery for that.
	// The next command goes on where it stopped.
	holdInPassing, holdInRecovery = 5 * time.Second, 30 * time.Minute
	// maxPending bounds the entries that one volunteer can have waiting.
	maxPending = 100_000
	// A volunteer's entry may be this many recoveries ahead, and have ids from this
	// far in the future. Higher numbers could only serve to use them all up.
	maxEpochsAhead = 100
	maxIDsAhead    = 365 * 24 * time.Hour
	samplePaths    = 5
)

// holder takes note of the entries on volunteered stores that the catalog lacks.
type holder struct {
	*Archive
	recovering bool
	facts      metadb.Facts
	known      map[blob.Hash]bool
	pending    map[journal.Name]metadb.Pending
}

// HoldEntries sets aside the entries that only volunteered stores have. They
// never make the catalog behind, and only the catalog's own errors are returned.
func (a *Archive) HoldEntries(ctx context.Context, v *fleet.View, recovering bool) error {
	listings, err := a.listNewEntries(ctx, v.Links(v.Volunteered.Intersect(v.Reachable).Without(v.Paused)))
	if len(listings) == 0 {
		return err
	}
	h, limit := holder{Archive: a, recovering: recovering, pending: map[journal.Name]metadb.Pending{}}, holdInPassing
	if recovering {
		limit = holdInRecovery
	}
	if err := a.DB.View(ctx, func(r *metadb.Reader) {
		h.facts, h.known = r.Facts(), r.EntryHashes()
		for _, p := range r.HeldEntries() {
			h.pending[p.Name] = p
		}
	}); err != nil {
		return err
	}
	reading, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var members errgroup.Group
	members.SetLimit(Parallel)
	for link, objects := range listings {
		members.Go(func() error { return h.review(ctx, reading, link, objects) })
	}
	return members.Wait()
}

// review brings what waits on one store into line with its listing.
func (h holder) review(ctx, reading context.Context, link *transfer.Link, objects []store.Object) (err error) {
	waiting := map[journal.Name]bool{}
	for _, o := range objects {
		name, ok := journal.ParseName(o.Name)
		if _, refused := h.refused.Load(link.Name + o.Name); !ok || h.known[name.Hash] || refused {
			continue
		}
		waiting[name] = true
		if _, held := h.pending[name].Sizes[link.ID]; !held && err == nil && reading.Err() == nil && len(waiting) <= maxPending {
			err = h.hold(ctx, reading, link, name, o.Size)
		}
	}
	var gone []journal.Name
	for name, p := range h.pending {
		if _, held := p.Sizes[link.ID]; held && !waiting[name] {
			gone = append(gone, name)
		}
	}
	if err != nil || len(gone) == 0 || !h.Fleet.Confirm(ctx, link) {
		return err
	}
	return h.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, name := range gone {
			tx.DropPending(name, link.ID)
		}
	})
}

func (h holder) hold(ctx, reading context.Context, link *transfer.Link, name journal.Name, size int64) error {
	entry, _, cause := h.readEntry(reading, []*transfer.Link{link}, name, size)
	if entry == nil && !errors.Is(cause, errRefused) {
		return nil
	}
	if entry == nil || entry.Archive != h.facts.Archive || !h.plausible(entry) {
		h.refused.Store(link.Name+name.String(), true)
		return nil
	}
	return h.DB.Update(ctx, func(tx *metadb.Tx) {
		if _, taken := tx.BlobNamed(name.Hash); taken {
			return
		}
		if tx.Replaced().Has(name.Version) {
			// Only the entry itself is handed to gc: a volunteer has no say in which blobs go.
			tx.Discard(name, size, &journal.Entry{Header: entry.Header})
			b, _ := tx.BlobNamed(name.Hash)
			tx.SetCopy(b.ID, link.ID, metadb.Good)
			return
		}
		tx.HoldEntry(name, entry, summarise(tx.Reader, entry), h.recovering)
		tx.SightPending(name, link.ID, size)
		if h.recovering {
			// Were its number used again, making one entry void would make both so.
			tx.ChangeFacts(func(f *metadb.Facts) { passVersion(f, name.Version) })
		}
		tx.Log(metadb.Event{Event: client.Event{Actor: "auditor", Action: "held", Store: link.Name, Reason: "only the pool has entry " + number(name.Version)}})
	})
}

// passVersion makes sure that whatever is committed from now on is later than a version.
func passVersion(f *metadb.Facts, version journal.Version) {
	if version.Epoch > f.Last.Epoch || version.Epoch == f.Last.Epoch && version.Seq > f.Last.Seq {
		f.Last = journal.Version{Epoch: version.Epoch + 1}
	}
}

func number(v journal.Version) string { return fmt.Sprintf("%d-%d", v.Epoch, v.Seq) }

func (h holder) plausible(e *journal.Entry) bool {
	highest := max(h.facts.LastFile, client.FileID(h.Now().Add(maxIDsAhead).UnixNano()))
	return e.Epoch <= h.facts.Last.Epoch+maxEpochsAhead &&
		!slices.ContainsFunc(e.Files, func(f journal.File) bool { return f.ID > highest }) &&
		!slices.ContainsFunc(e.Removals, func(id client.FileID) bool { return id > highest })
}

func summarise(r *metadb.Reader, e *journal.Entry) client.PendingEntry {
	summary := client.PendingEntry{Entry: number(e.Version), Time: e.Time, Rule: e.Rule, Files: len(e.Files), Removals: len(e.Removals)}
	for _, f := range e.Files[:min(len(e.Files), samplePaths)] {
		summary.Paths = append(summary.Paths, f.Path)
	}
	if len(e.Replaces) > 0 {
		void := journal.Merge(e.Replaces)
		summary.Replaces = len(slices.DeleteFunc(r.Entries(metadb.Current, metadb.Stale), func(old metadb.Entry) bool { return !void.Has(old.Version) }))
	}
	return summary
}

// ApproveEntries applies pending entries as a recovery would have. Whatever the
// catalog has of later date still wins, so none brings a removed file back.
func (a *Archive) ApproveEntries(ctx context.Context, v *fleet.View, entries []metadb.Pending) (int64, error) {
	var approved []*found
	for _, p := range slices.Backward(entries) {
		f := newFound(p.Name)
		f.volunteered = true
		for id, size := range p.Sizes {
			if v.Reachable.Has(id) {
				f.sizes[v.Member(id).Link] = size
			}
		}
		if len(f.sizes) == 0 {
			return 0, fmt.Errorf("no store that has entry %s is in reach; approve it once one is back, or name the other entries", p.Summary.Entry)
		}
		approved = append(approved, f)
	}
	var report client.RecoverReport
	err := a.exclusively(ctx, func() error {
		// Their blobs have to be looked for on every store, even after a crash.
		if err := a.DB.Update(ctx, func(tx *metadb.Tx) {
			for id := range v.Known.All() {
				tx.ChangeStore(id, func(s *metadb.Store) { s.Unread = true })
			}
			tx.ChangeFacts(func(f *metadb.Facts) {
				f.RuledBy = ""
				passVersion(f, approved[0].name.Version)
			})
		}); err != nil {
			return err
		}
		return a.applyFound(ctx, approved, &report, client.NoProgress)
	})
	if err = cmp.Or(err, a.AdoptAll(ctx, v)); err != nil {
		return report.Entries, err
	}
	err = a.reconcile(ctx, client.Event{Action: "approved", Reason: fleet.Count(report.Entries, "journal entry", "journal entries") + " that only a pool had"})
	if err = cmp.Or(err, a.HoldEntries(ctx, v, false)); err == nil && report.Entries < int64(len(approved)) {
		err = fmt.Errorf("some entries could not be read again, and still wait: %s", report.Damaged[0])
	}
	return report.Entries, cmp.Or(err, a.CompleteJournal(ctx))
}
