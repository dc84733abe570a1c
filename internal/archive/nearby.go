package archive

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/desk"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// nearbyBlobs is how many blobs one reader has copied and read at a time.
	nearbyBlobs = 4
	// A pack is copied for a reader who wants at least one part in worthCopying of
	// it, or if it is no larger than tinyBlob. Otherwise its members are read by range.
	worthCopying, tinyBlob = 4, 256 << 10
	// After giveUpAfter copies in a row have failed, the rest are not tried.
	giveUpAfter = 3
)

// wantedBlob is a blob and the reads that a client wants of it.
type wantedBlob struct {
	metadb.Blob
	errands []errand
	bytes   int64
}

// reading is one run of Deliver.
type reading struct {
	*Archive
	node  desk.Remote
	store policies.StoreID
	// failures counts the latest copies, if they all failed.
	failures atomic.Int32
}

// Deliver has a node send its client what it can of a batch of files, after
// copying the blobs there. What it leaves out is no error, since Fetch follows.
// With swarming, readers of one site take turns so that they can serve each other.
func (a *Archive) Deliver(ctx context.Context, req client.FetchRequest, node desk.Remote, swarming bool) error {
	var v *fleet.View
	var errands []errand
	var behind bool
	if err := a.DB.View(ctx, func(r *metadb.Reader) {
		ids, have := wishes(req.Files)
		records := r.Records(ids)
		blobs := r.Locate(records)
		v, errands, behind = a.Fleet.ViewIn(r), planErrands(records, blobs, have), r.Facts().Behind != ""
	}); err != nil {
		return err
	}
	m, err := storeOf(v, node.Node)
	if err != nil {
		return err
	}
	if err := node.Open(ctx, nil); err != nil {
		return err
	}
	var wanted []*wantedBlob
	for _, w := range byBlob(errands) {
		worth := w.Size <= max(tinyBlob, worthCopying*w.bytes)
		if w.Good.Has(m.ID) || worth && !behind && v.TakesSpare(w.Holding, w.Size, m.ID) {
			wanted = append(wanted, w)
		}
	}
	r := &reading{Archive: a, node: node, store: m.ID}
	seat := a.swarms.join(v, m.ID, wanted, swarming)
	defer seat.leave()
	workers, working := errgroup.WithContext(ctx)
	for range min(nearbyBlobs, len(wanted)) {
		workers.Go(func() error {
			for t := seat.take(working); t != nil; t = seat.take(working) {
				if err := r.deliver(working, t); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return errors.Join(workers.Wait(), ctx.Err(), node.Close(ctx))
}

// byBlob gathers errands, which come blob by blob.
func byBlob(errands []errand) (blobs []*wantedBlob) {
	for _, e := range errands {
		if len(blobs) == 0 || blobs[len(blobs)-1].ID != e.blob.ID {
			blobs = append(blobs, &wantedBlob{Blob: e.blob})
		}
		w := blobs[len(blobs)-1]
		if w.errands = append(w.errands, e); len(e.members) == 0 {
			w.bytes += w.Size
		}
		for _, m := range e.members {
			w.bytes += m.Length + memberOverhead
		}
	}
	return blobs
}

// memberOverhead is about what its header and padding add to a member of a pack.
const memberOverhead = 768

func (r *reading) deliver(ctx context.Context, t *swarmTurn) error {
	defer r.Locks.Share(t.Hash)()
	here, err := r.bring(ctx, t)
	if t.end(here); !here {
		return err
	}
	for _, e := range t.errands {
		order := desk.Errand{Blob: t.Hash, Size: t.Size, Members: e.members, Pieces: map[int64][]desk.Piece{}}
		want := func(offset int64) {
			for _, p := range e.pieces[offset] {
				order.Pieces[offset] = append(order.Pieces[offset], desk.Piece{File: p.ID, Offset: p.Offset})
			}
		}
		if len(e.members) == 0 {
			want(0)
		}
		for _, m := range e.members {
			want(m.Offset)
		}
		if err := r.node.Hand(ctx, order); errors.Is(err, desk.ErrUnread) {
			return r.doubt(ctx, t.Blob)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// bring reports whether the node has the blob, after copying it there if need be.
func (r *reading) bring(ctx context.Context, t *swarmTurn) (bool, error) {
	held := func() (bool, error) {
		return metadb.Get(ctx, r.DB, func(catalog *metadb.Reader) bool {
			b, _ := catalog.Blob(t.ID)
			return b.Good.Has(r.store)
		})
	}
	if here, err := held(); here || err != nil || r.failures.Load() >= giveUpAfter {
		return here, err
	}
	switch err := r.Copy(ctx, CopyJob{Blob: t.Blob, Target: r.store, Readers: t.readers}); {
	case err == nil:
		r.failures.Store(0)
		return true, nil
	case Fatal(ctx, err):
		return false, err
	case !errors.Is(err, ErrNotNeeded):
		r.failures.Add(1)
		r.Log.Info().Str("node", r.node.Node).Err(err).Msg("a blob was not copied to its reader's node")
	}
	return held()
}

// doubt rereads a copy that its node could not read, so that the catalog learns of it.
func (r *reading) doubt(ctx context.Context, b metadb.Blob) error {
	v, err := r.Fleet.View(ctx)
	if err == nil {
		_, err = r.Confirm(ctx, v, b, policies.Only(r.store), Reread)
	}
	return err
}
