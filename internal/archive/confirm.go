package archive

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// A bucket is listed rather than asked about each of listFrom blobs or more,
	// if it has no more than listedPerAsked objects for each.
	listFrom, listedPerAsked = 16, 4
	// confirmBatch is how many copies are looked at between two transactions.
	confirmBatch = 256
)

// ConfirmAll is Confirm, for the good and reachable copies of many blobs.
func (a *Archive) ConfirmAll(ctx context.Context, v *fleet.View, blobs []metadb.Blob, depth Depth) (map[blob.Hash]policies.Set, error) {
	good := make(map[blob.Hash]policies.Set, len(blobs))
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for _, link := range v.Links(v.Reachable) {
		found := func(b metadb.Blob) {
			mu.Lock()
			defer mu.Unlock()
			good[b.Hash] = good[b.Hash].With(link.ID)
		}
		group.Go(func() error {
			held := slices.DeleteFunc(slices.Clone(blobs), func(b metadb.Blob) bool { return !b.Good.Has(link.ID) })
			if depth == Exists {
				held = unlisted(ctx, v.Member(link.ID), held, found)
			}
			for batch := range slices.Chunk(held, confirmBatch) {
				findings, err := a.Check(ctx, link, batch, depth)
				if err != nil {
					return err
				}
				for i, f := range findings {
					if f.State == metadb.Good {
						found(batch[i])
					}
				}
			}
			return nil
		})
	}
	return good, group.Wait()
}

// unlisted reports the blobs that a listing shows, where that is the cheaper way
// to ask, and returns the others.
func unlisted(ctx context.Context, m fleet.Member, blobs []metadb.Blob, found func(metadb.Blob)) []metadb.Blob {
	if m.Config.Kind != config.KindS3 || len(blobs) < listFrom || m.Files > int64(listedPerAsked*len(blobs)) {
		return blobs
	}
	sizes := map[string]int64{}
	// What a failed listing leaves out is asked for singly.
	_ = m.Link.List(ctx, blob.Folder, func(o store.Object) { sizes[o.Name] = o.Size })
	return slices.DeleteFunc(blobs, func(b metadb.Blob) bool {
		size, listed := sizes[b.Object()]
		if listed = listed && size == b.Size; listed {
			found(b)
		}
		return listed
	})
}
