package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

// replayFiles is how many records one transaction of a recovery applies.
const replayFiles = 16 * batchFiles

// found is an entry that a recovery has listed, and then read.
type found struct {
	name journal.Name
	// sizes has the size that each store listed it with.
	sizes map[*transfer.Link]int64
	// volunteered says that only a pool has it.
	volunteered bool

	entry   *journal.Entry
	size    int64
	damaged map[*transfer.Link]error
	read    chan struct{}
}

func newFound(name journal.Name) *found {
	return &found{name: name, sizes: map[*transfer.Link]int64{}, damaged: map[*transfer.Link]error{}, read: make(chan struct{})}
}

// Replay applies the entries that the trusted stores have and the catalog lacks.
func (a *Archive) Replay(ctx context.Context, v *fleet.View, report *client.RecoverReport, progress client.ProgressFunc) error {
	return a.exclusively(ctx, func() error {
		var known map[blob.Hash]bool
		if err := a.DB.View(ctx, func(r *metadb.Reader) {
			known = r.EntryHashes()
			for _, e := range r.Entries(metadb.Intended) {
				delete(known, e.Hash)
			}
		}); err != nil {
			return err
		}
		all := a.listEntries(ctx, v)
		var epoch int64
		missing := slices.DeleteFunc(all, func(f *found) bool {
			epoch = max(epoch, f.name.Epoch)
			return known[f.name.Hash]
		})
		if err := a.applyFound(ctx, missing, report, progress); err != nil {
			return err
		}
		a.resumed = true
		return a.ChangeFacts(ctx, func(f *metadb.Facts) {
			f.Last = journal.Version{Epoch: max(epoch, f.Last.Epoch) + 1}
			report.Epoch = f.Last.Epoch
			if report.Entries > 0 {
				f.RuledBy = ""
			}
		})
	})
}

// applyFound reads and applies entries. They go from the latest to the earliest,
// so it knows which are void before it meets them.
func (a *Archive) applyFound(ctx context.Context, missing []*found, report *client.RecoverReport, progress client.ProgressFunc) error {
	var archive string
	var void journal.Spans
	if err := a.DB.View(ctx, func(r *metadb.Reader) { archive, void = r.Facts().Archive, r.Replaced() }); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := a.readAhead(ctx, missing)
	for done := 0; done < len(missing); {
		var failure error
		err := a.DB.Update(ctx, func(tx *metadb.Tx) {
			tx.ChangeFacts(func(f *metadb.Facts) { f.Unreconciled = true })
			for files := 0; files < replayFiles && done < len(missing) && failure == nil; done++ {
				f, more := <-queue
				if failure = ctx.Err(); !more {
					break
				}
				<-f.read
				if failure = cmp.Or(ctx.Err(), f.admit(archive, report)); failure == nil && f.entry != nil {
					files++
					for i := range f.entry.Files {
						// Each segment of a large file costs more than a small file does.
						files += max(len(f.entry.Files[i].Extents), 1)
					}
					void = f.apply(tx, void)
					report.Entries++
				}
				progress(client.Progress{Phase: "reading the journal", Done: int64(done + 1), Total: int64(len(missing)), Items: true})
			}
		})
		if err = cmp.Or(err, failure); err != nil {
			return err
		}
	}
	return nil
}

// listEntries returns the entries on the trusted stores in reach, the latest first.
func (a *Archive) listEntries(ctx context.Context, v *fleet.View) []*found {
	byName := map[journal.Name]*found{}
	for link, objects := range a.ListAll(ctx, v.Links(v.Reachable.Without(v.Volunteered)), journal.Folder) {
		for _, o := range objects {
			if name, ok := journal.ParseName(o.Name); ok {
				if byName[name] == nil {
					byName[name] = newFound(name)
				}
				byName[name].sizes[link] = o.Size
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *found) int { return b.name.Compare(a.name) })
}

// readAhead reads entries a few ahead of their use, and yields them in order.
func (a *Archive) readAhead(ctx context.Context, entries []*found) <-chan *found {
	queue := make(chan *found, 3)
	go func() {
		defer close(queue)
		for _, f := range entries {
			go f.fetch(ctx)
			select {
			case queue <- f:
			case <-ctx.Done():
				return
			}
		}
	}()
	return queue
}

func (f *found) fetch(ctx context.Context) {
	defer close(f.read)
	for _, link := range transfer.ByPromise(slices.Collect(maps.Keys(f.sizes))) {
		entry, err := ReadEntry(ctx, link, f.name, f.sizes[link])
		if err != nil && !errors.Is(err, errRefused) {
			entry, err = ReadEntry(ctx, link, f.name, f.sizes[link])
		}
		if err == nil {
			if f.entry, f.size = entry, f.sizes[link]; f.volunteered {
				entry.Setup = nil // the rules and the stores are never a volunteer's to say
			}
			return
		}
		f.damaged[link] = err
	}
}

// admit reports the copies that were refused, and fails if the entry may be
// intact and yet could not be read: going on without it would lose its files.
func (f *found) admit(archive string, report *client.RecoverReport) error {
	for _, cause := range f.damaged {
		if f.entry == nil && (errors.Is(cause, journal.ErrNewer) || !errors.Is(cause, errRefused) && !errors.Is(cause, store.ErrUnreadable)) {
			return fmt.Errorf("%w; run `gemsctl recover` again once that is put right", cause)
		}
		report.Damaged = append(report.Damaged, cause.Error())
	}
	if f.entry != nil && f.entry.Archive != archive {
		report.Damaged, f.entry = append(report.Damaged, f.name.String()+" is refused: it belongs to another archive"), nil
	} else if f.entry == nil {
		report.Notes = append(report.Notes, fmt.Sprintf("No store has entry %d-%d intact, so what it recorded may be missing. Its data stays on the stores, listed as unknown.", f.name.Epoch, f.name.Seq))
	}
	return nil
}

func (f *found) apply(tx *metadb.Tx, void journal.Spans) journal.Spans {
	if void.Has(f.name.Version) {
		tx.Discard(f.name, f.size, f.entry)
	} else if tx.Apply(f.name, f.size, f.entry); len(f.entry.Replaces) > 0 {
		void = journal.Merge(void, f.entry.Replaces)
	}
	b, _ := tx.BlobNamed(f.name.Hash)
	for link := range f.damaged {
		tx.AdoptCopy(b.ID, link.ID, metadb.Corrupt, time.Time{})
	}
	f.entry = nil
	return void
}

// HashOf returns the hash in the name of a blob or an entry.
func HashOf(object string) (blob.Hash, bool) {
	if strings.HasPrefix(object, journal.Folder) {
		name, ok := journal.ParseName(object)
		return name.Hash, ok
	}
	return blob.ParseObjectName(object)
}

// Reopen ends a recovery: it lets the catalog change again, and starts the new epoch.
func (a *Archive) Reopen(ctx context.Context) error {
	err := a.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.RestartGrowth()
		tx.ChangeFacts(func(f *metadb.Facts) { f.Behind = "" })
	})
	if err != nil {
		return err
	}
	err = a.reconcile(ctx, client.Event{Action: "recovered", Reason: "the catalog was brought up to date from the stores"})
	v, viewErr := a.Fleet.View(ctx)
	if err = cmp.Or(viewErr, err); Fatal(ctx, err) {
		return err
	}
	return cmp.Or(err, a.succeed(ctx, v, v.Known))
}

// reconcile settles what entries from the stores have left at odds, and commits the event.
func (a *Archive) reconcile(ctx context.Context, event client.Event) error {
	return a.changing(ctx, func(w *writer) error {
		if err := w.emptyNamesakes(); err != nil {
			return err
		}
		if err := w.displaceLosers(); err != nil {
			return err
		}
		if err := w.applyRules(); err != nil {
			return err
		}
		return w.recordSetup(&event)
	})
}

// displaceLosers makes versions of all but the latest file at each path. That
// reads every path, so it is done only after entries have come from the stores.
func (w *writer) displaceLosers() error {
	var losers []metadb.Record
	var due bool
	if err := w.DB.View(w.ctx, func(r *metadb.Reader) {
		if due = r.Facts().Unreconciled; !due {
			return
		}
		contested := r.Contested()
		for i := 1; i < len(contested); i++ {
			if f := contested[i]; f.Path == contested[i-1].Path {
				f.Shelf, f.Retired = client.Version, w.Now().UTC()
				losers = append(losers, f)
			}
		}
		r.Locate(losers)
	}); err != nil || !due {
		return err
	}
	for chunk := range slices.Chunk(losers, batchFiles) {
		if err := w.commitAll(chunk, client.Event{Action: "displaced", Path: commonFolder(chunk), Reason: "a later file has the same path"}); err != nil {
			return err
		}
	}
	return w.ChangeFacts(w.ctx, func(f *metadb.Facts) { f.Unreconciled = false })
}
