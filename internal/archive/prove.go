package archive

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Prove rereads the copies that a deletion will rely on, and returns those that are good.
func (a *Archive) Prove(ctx context.Context, v *fleet.View, blobs []metadb.Blob, reliedOn func(metadb.Blob) policies.Set) (map[metadb.BlobID]policies.Set, error) {
	proven := map[metadb.BlobID]policies.Set{}
	var mu sync.Mutex
	var stores errgroup.Group
	for _, link := range v.Links(v.Reachable) {
		var kept []metadb.Blob
		for _, b := range blobs {
			if reliedOn(b).Has(link.ID) {
				kept = append(kept, b)
			}
		}
		stores.Go(func() error {
			findings, err := a.Check(ctx, link, kept, Reread)
			// Bytes from an address that leads to another store prove nothing about this one.
			if err != nil || len(kept) == 0 || !a.Fleet.Confirm(ctx, link) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for _, f := range findings {
				if f.State == metadb.Good {
					proven[f.Blob] = proven[f.Blob].With(link.ID)
				}
			}
			return nil
		})
	}
	return proven, stores.Wait()
}
