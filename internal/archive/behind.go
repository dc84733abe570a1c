package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// ErrBehind: the stores hold changes that the catalog lacks.
var ErrBehind = errors.New("the catalog is behind its stores")

func behind(facts metadb.Facts) error {
	return fmt.Errorf("%w: %s. It is an old backup, or another controller uses this archive. Nothing is changed until `gemsctl recover` has run", ErrBehind, facts.Behind)
}

// ListAll lists a folder on some stores at once. A store whose listing fails is
// left out, and becomes unreachable.
func (a *Archive) ListAll(ctx context.Context, links []*transfer.Link, folder string) map[*transfer.Link][]store.Object {
	return a.listWanted(ctx, links, folder, func(store.Object) bool { return true })
}

// listNewEntries lists the journal without the entries that the catalog has, which
// would take memory once for every store. It may have more by the time this returns.
func (a *Archive) listNewEntries(ctx context.Context, links []*transfer.Link) (map[*transfer.Link][]store.Object, error) {
	if len(links) == 0 {
		return nil, nil
	}
	known, err := metadb.Get(ctx, a.DB, (*metadb.Reader).EntryHashes)
	if err != nil {
		return nil, err
	}
	return a.listWanted(ctx, links, journal.Folder, func(o store.Object) bool {
		name, ok := journal.ParseName(o.Name)
		return ok && !known[name.Hash]
	}), nil
}

func (a *Archive) listWanted(ctx context.Context, links []*transfer.Link, folder string, wanted func(store.Object) bool) map[*transfer.Link][]store.Object {
	listings := map[*transfer.Link][]store.Object{}
	var mu sync.Mutex
	var lists sync.WaitGroup
	for _, link := range links {
		lists.Go(func() {
			var objects []store.Object
			visit := func(o store.Object) {
				if wanted(o) {
					objects = append(objects, o)
				}
			}
			if a.List(ctx, link, folder, func() { objects = nil }, visit) == nil {
				mu.Lock()
				defer mu.Unlock()
				listings[link] = objects
			}
		})
	}
	lists.Wait()
	return listings
}

// List lists a folder on a store, starting over once if that fails. A second
// failure makes the store unreachable.
func (a *Archive) List(ctx context.Context, link *transfer.Link, folder string, start func(), visit func(store.Object)) error {
	for attempt := 0; ; attempt++ {
		start()
		err := listInTime(ctx, link, folder, visit)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !a.Fleet.Judge(ctx, link, err).Passing || attempt > 0 {
			err = fmt.Errorf("listing it failed: %w", err)
			if v, _ := a.Fleet.View(ctx); v != nil && v.Reachable.Has(link.ID) {
				return errors.Join(err, a.Fleet.Down(ctx, link, err))
			}
			return err
		}
	}
}

// listInTime does not let a volunteer hold the archive up with a listing that never ends.
func listInTime(ctx context.Context, link *transfer.Link, folder string, visit func(store.Object)) error {
	if metadb.PoolOf(link.Name) == "" {
		return link.List(ctx, folder, visit)
	}
	limit := 20 * time.Second
	if folder == "" {
		limit = 10 * time.Minute
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took over %s", limit))
	defer cancel()
	return link.List(ctx, folder, visit)
}

// CheckJournal returns ErrBehind if a trusted store has an entry that the catalog has
// never seen. Entries that were replaced long ago are handed to gc instead.
func (a *Archive) CheckJournal(ctx context.Context, v *fleet.View) error {
	listings, err := a.listNewEntries(ctx, v.Links(v.Reachable.Without(v.Paused.Union(v.Volunteered))))
	if err != nil {
		return err
	}
	var facts metadb.Facts
	var known map[blob.Hash]bool
	if err := a.DB.View(ctx, func(r *metadb.Reader) { facts, known = r.Facts(), r.EntryHashes() }); err != nil {
		return err
	}
	for link, objects := range listings {
		for _, o := range objects {
			name, ok := journal.ParseName(o.Name)
			if _, refused := a.refused.Load(link.Name + o.Name); !ok || known[name.Hash] || refused || facts.Behind != "" {
				continue
			}
			if err := a.meetEntry(ctx, link, name, o.Size, &facts); err != nil {
				return err
			}
		}
	}
	if facts.Behind == "" {
		return cmp.Or(a.HoldEntries(ctx, v, false), ctx.Err())
	}
	// Whoever is ahead has to know that this controller is still running.
	a.Announce(ctx, v)
	return behind(facts)
}

func (a *Archive) meetEntry(ctx context.Context, link *transfer.Link, name journal.Name, size int64, facts *metadb.Facts) error {
	entry, _, cause := a.readEntry(ctx, []*transfer.Link{link}, name, size)
	if entry == nil && !errors.Is(cause, journal.ErrNewer) || entry != nil && entry.Archive != facts.Archive {
		if entry != nil || errors.Is(cause, errRefused) {
			a.refused.Store(link.Name+name.String(), true)
		} else if ctx.Err() == nil && !errors.Is(cause, store.ErrNotFound) && !errors.Is(cause, store.ErrUnreadable) {
			// It may be ahead of the catalog, and could not be asked.
			return a.Fleet.Down(ctx, link, cause)
		}
		return nil
	}
	return a.DB.Update(ctx, func(tx *metadb.Tx) {
		if entry != nil && tx.Replaced().Has(name.Version) {
			tx.Discard(name, size, entry)
			b, _ := tx.BlobNamed(name.Hash)
			tx.SetCopy(b.ID, link.ID, metadb.Good)
			// Its blobs may have come back too, and only a listing can tell.
			tx.ChangeStore(link.ID, func(s *metadb.Store) { s.Unread = true })
			return
		}
		facts.Behind = fmt.Sprintf("%s has entry %d-%d, which it has never seen", link.Name, name.Epoch, name.Seq)
		tx.ChangeFacts(func(f *metadb.Facts) { f.Behind = facts.Behind })
		tx.Log(metadb.Event{Event: client.Event{Actor: "auditor", Action: "stopped", Store: link.Name, Reason: "the catalog is behind: " + facts.Behind}})
	})
}

// errRefused: the object was read, and is not a valid entry.
var errRefused = errors.New("is refused")

// readEntry reads an entry from the first store that has it intact. The error
// names every copy that was passed over, even if a later one was good.
func (a *Archive) readEntry(ctx context.Context, links []*transfer.Link, name journal.Name, size int64) (*journal.Entry, policies.StoreID, error) {
	var causes error
	for _, link := range transfer.ByPromise(links) {
		entry, err := ReadEntry(ctx, link, name, size)
		if err != nil && !errors.Is(err, errRefused) && a.Fleet.Judge(ctx, link, err).Passing {
			entry, err = ReadEntry(ctx, link, name, size)
		}
		if err == nil {
			return entry, link.ID, causes
		}
		causes = errors.Join(causes, err)
	}
	return nil, 0, causes
}

// ReadEntry reads and checks one copy of an entry.
func ReadEntry(ctx context.Context, link *transfer.Link, name journal.Name, size int64) (*journal.Entry, error) {
	refuse := func(cause error) error { return fmt.Errorf("%s on %s %w: %w", name, link.Name, errRefused, cause) }
	if size > blob.MaxSize {
		return nil, refuse(fmt.Errorf("it has %d bytes and the limit is %d", size, blob.MaxSize))
	}
	buffer, err := link.Read(ctx, transfer.Whole(name.String(), size))
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", name, link.Name, err)
	}
	defer buffer.Release()
	if blob.Sum(buffer.Data) != name.Hash {
		return nil, refuse(transfer.ErrCorrupt)
	}
	entry, err := journal.Decode(name, buffer.Data)
	if err != nil {
		return nil, refuse(err)
	}
	return entry, nil
}
