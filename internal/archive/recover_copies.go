package archive

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

// sighting is a copy that a store has listed. It is small, because every copy has one.
type sighting struct {
	blob metadb.BlobID
	// written is in nanoseconds since 1970.
	written int64
}

func inBlobOrder(a, b sighting) int { return cmp.Compare(a.blob, b.blob) }

// sightings are the copies in one state on one store, in order of blob.
type sightings struct {
	link   *transfer.Link
	state  metadb.CopyState
	copies []sighting
}

func (s sightings) has(id metadb.BlobID) bool {
	_, found := slices.BinarySearchFunc(s.copies, sighting{blob: id}, inBlobOrder)
	return found
}

// AdoptAll is Adopt for every store in reach.
func (a *Archive) AdoptAll(ctx context.Context, v *fleet.View) error {
	return a.Adopt(ctx, v.Links(v.Reachable)...)
}

// Adopt lists some stores and records the copies of known blobs that they have, going
// by name and size, and those that they lack. Then each that answered counts as read.
func (a *Archive) Adopt(ctx context.Context, links ...*transfer.Link) error {
	known, err := metadb.Get(ctx, a.DB, (*metadb.Reader).AllBlobs)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var seen []sightings
	unlisted := map[*transfer.Link][]metadb.BlobID{}
	var stores errgroup.Group
	for _, link := range links {
		stores.Go(func() error {
			good, corrupt, whole := a.sight(ctx, link, known)
			if !whole {
				return ctx.Err()
			}
			ids, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) []metadb.BlobID {
				return r.GoodCopiesExcept(link.ID, func(id metadb.BlobID) bool { return good.has(id) || corrupt.has(id) })
			})
			mu.Lock()
			defer mu.Unlock()
			seen, unlisted[link] = append(seen, good, corrupt), ids
			return err
		})
	}
	if err := stores.Wait(); err != nil {
		return err
	}
	if err := a.recordSightings(ctx, seen); err != nil {
		return err
	}
	for link, ids := range unlisted {
		stores.Go(func() error { return a.finishReading(ctx, link, ids) })
	}
	return stores.Wait()
}

// sight lists a store. The listing is whole if it ended, and the right store gave it.
func (a *Archive) sight(ctx context.Context, link *transfer.Link, known metadb.Inventory) (good, corrupt sightings, whole bool) {
	began := a.Now()
	err := a.List(ctx, link, "", func() {
		good, corrupt = sightings{link: link, state: metadb.Good}, sightings{link: link, state: metadb.Corrupt}
	}, func(o store.Object) {
		row := known.Find(o.Name)
		if row == nil {
			return
		}
		s := sighting{blob: row.Blob}
		if !o.Modified.IsZero() {
			s.written = slices.MinFunc([]time.Time{o.Modified, began}, time.Time.Compare).UnixNano()
		}
		if o.Size == row.Size {
			good.copies = append(good.copies, s)
		} else {
			corrupt.copies = append(corrupt.copies, s)
		}
	})
	slices.SortFunc(good.copies, inBlobOrder)
	slices.SortFunc(corrupt.copies, inBlobOrder)
	return good, corrupt, err == nil && a.Fleet.Confirm(ctx, link)
}

// recordSightings goes through the blobs in the catalog's own order, and takes all copies
// of one together. So a transaction rewrites few pages, and a blob changes its group once.
func (a *Archive) recordSightings(ctx context.Context, seen []sightings) error {
	for {
		if seen = slices.DeleteFunc(seen, func(s sightings) bool { return len(s.copies) == 0 }); len(seen) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		last, share := metadb.BlobID(math.MaxInt64), batchFiles/len(seen)
		for _, s := range seen {
			if len(s.copies) > share {
				last = min(last, s.copies[share].blob)
			}
		}
		if err := a.DB.Update(ctx, func(tx *metadb.Tx) {
			for i := range seen {
				for s := &seen[i]; len(s.copies) > 0 && s.copies[0].blob <= last; s.copies = s.copies[1:] {
					tx.AdoptCopy(s.copies[0].blob, s.link.ID, s.state, time.Unix(0, s.copies[0].written))
				}
			}
		}); err != nil {
			return err
		}
	}
}

// finishReading asks a store about the good copies that it did not list, since a listing proves nothing.
func (a *Archive) finishReading(ctx context.Context, link *transfer.Link, unlisted []metadb.BlobID) error {
	for chunk := range slices.Chunk(unlisted, batchFiles) {
		var blobs []metadb.Blob
		err := a.DB.View(ctx, func(r *metadb.Reader) {
			for _, id := range chunk {
				if b, known := r.Blob(id); known {
					blobs = append(blobs, b)
				}
			}
		})
		if err == nil {
			_, err = a.Check(ctx, link, blobs, Exists)
		}
		if err != nil {
			return err
		}
	}
	return a.DB.Update(ctx, func(tx *metadb.Tx) { tx.ChangeStore(link.ID, func(s *metadb.Store) { s.Unread = false }) })
}
