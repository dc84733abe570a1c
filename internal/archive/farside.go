package archive

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// One in sampleEvery of the copies that a store hashes itself is reread as well.
const sampleEvery = 32

func objectOf(b metadb.Blob, digest transfer.Digest) transfer.Object {
	return transfer.Object{Name: b.Object(), Size: b.Size, Hash: b.Hash, Digest: digest}
}

// digests holds the digests of good copies until a transaction records those
// copies. Losing one costs a reread.
type digests struct{ pending sync.Map }

type copyKey struct {
	blob  metadb.BlobID
	store policies.StoreID
}

func (d *digests) learnDigest(id metadb.BlobID, store policies.StoreID, digest transfer.Digest) {
	if digest != nil {
		d.pending.Store(copyKey{id, store}, digest)
	}
}

// RecordDigest writes what has been learnt of a copy's digest to the catalog.
func (d *digests) RecordDigest(tx *metadb.Tx, id metadb.BlobID, store policies.StoreID) {
	if digest, ok := d.pending.LoadAndDelete(copyKey{id, store}); ok {
		tx.SetDigest(id, store, digest.(transfer.Digest))
	}
}

// attestation is one round of asking a store for the hashes of its copies.
type attestation struct {
	digests map[metadb.BlobID]transfer.Digest
	sampled map[metadb.BlobID]bool
}

// attestationOf returns nil if the store's copies must all be reread.
func (a *Archive) attestationOf(ctx context.Context, link *transfer.Link, blobs []metadb.Blob) (round *attestation) {
	if !link.Hashes() {
		return nil
	}
	if a.DB.View(ctx, func(r *metadb.Reader) {
		if r.HashesFalsely(link.ID) {
			return
		}
		round = &attestation{digests: map[metadb.BlobID]transfer.Digest{}, sampled: map[metadb.BlobID]bool{}}
		for place, i := range rand.Perm(len(blobs)) {
			// The store's word does not clear a copy that was found damaged.
			b := blobs[i]
			round.digests[b.ID], round.sampled[b.ID] = r.Digest(b.ID, link.ID), place%sampleEvery == 0 || !b.Good.Has(link.ID)
		}
	}) != nil {
		return nil
	}
	return round
}

// attest checks one copy of a round, and reports whether the store's word was taken.
func (a *Archive) attest(ctx context.Context, link *transfer.Link, b metadb.Blob, round *attestation) (remote bool, err error) {
	t, err := link.Attest(ctx, objectOf(b, round.digests[b.ID]), func() (transfer.Digest, error) { return a.reread(ctx, link, b) }, round.sampled[b.ID])
	if t.False {
		const reason = "its own hash of a copy was false, so its copies are reread from now on"
		a.Log.Warn().Str("store", link.Name).Str("object", b.Object()).Msg(reason)
		if err := a.DB.Update(ctx, func(tx *metadb.Tx) {
			if tx.DistrustHashes(link.ID) {
				tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "distrusted", Blob: b.Hash, Store: link.Name, Reason: reason}})
			}
		}); err != nil {
			a.Log.Error().Err(err).Msg("could not record a false hash")
		}
	}
	return t.Remote, err
}

// copyDirectly tries a direct route. After a failure it returns the blob as the
// catalog has it then, since the source's copy may have been blamed.
func (a *Archive) copyDirectly(ctx context.Context, route *transfer.Route, b metadb.Blob, target *transfer.Link, pace transfer.Pace) (metadb.Blob, error) {
	order := transfer.DirectCopy{Object: objectOf(b, nil), Reread: true, Pace: pace, Excused: func() bool {
		findings, _ := a.Check(ctx, route.Source, []metadb.Blob{b}, Reread)
		return findings[0].State != metadb.Good
	}}
	// Without the catalog's help, the copy is reread.
	_ = a.DB.View(ctx, func(r *metadb.Reader) {
		order.Digest, order.Reread = r.Digest(b.ID, route.Source.ID), r.HashesFalsely(target.ID)
	})
	digest, err := route.Copy(ctx, order)
	if err == nil {
		a.learnDigest(b.ID, target.ID, digest)
		return b, nil
	}
	a.Log.Info().Str("from", route.Source.Name).Str("store", target.Name).Err(err).Msg("no direct copy; streaming instead")
	_ = a.DB.View(ctx, func(r *metadb.Reader) { b, _ = r.Blob(b.ID) })
	return b, err
}

// Copy goes straight from store to store where that is quicker, and otherwise
// through this host.
func (m byteMover) Copy(ctx context.Context, v *fleet.View, job CopyJob) (d Delivery, err error) {
	b, target, pace := job.Blob, v.Member(job.Target).Link, job.Pace
	route := target.RouteFrom(v.Links(b.Good.Intersect(v.Reachable).Without(v.Paused)), b.Size, pace)
	began := time.Now()
	if route != nil {
		// Checking the copy may take a buffer.
		release, err := m.work.Reserve(ctx, b.Size)
		if err != nil {
			return d, err
		}
		if d.Began = route.Take(); d.Began {
			b, err = m.copyDirectly(ctx, route, b, target, pace)
		}
		if release(); d.Began && err == nil {
			return Delivery{Began: true, Way: "copied directly from " + route.Source.Name}, nil
		}
		began = time.Now()
	}
	streamed, err := m.stream(ctx, v, b, target, pace)
	if route != nil && err == nil {
		route.Streamed(b.Size, time.Since(began))
	}
	// A direct copy of a blob that has no good source has not got past its check.
	d.Began = streamed || d.Began && !errors.Is(err, transfer.ErrNoSource)
	return d, err
}
