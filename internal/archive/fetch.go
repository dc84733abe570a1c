package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

// rangeGap is how much of a pack is read in vain rather than asking twice.
const rangeGap = 512 << 10

// errand is one read: a whole blob, or a run of a pack's members.
type errand struct {
	blob metadb.Blob
	// members is empty for a whole blob.
	members []blob.Member
	// pieces has the files that want the bytes at each offset of the blob.
	pieces map[int64][]client.Piece
}

// Fetch delivers the verified bytes of a batch of files.
func (a *Archive) Fetch(ctx context.Context, req client.FetchRequest, sink client.Sink) error {
	// gc may rewrite a pack meanwhile, so a member that is lost is looked up again.
	var mu sync.Mutex
	var again []client.Wanted
	err := a.fetch(ctx, req.Files, sink, func(e errand, pieces []client.Piece) error {
		if len(e.members) == 0 {
			return sink(pieces)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, p := range pieces {
			again = append(again, client.Wanted{ID: p.ID})
		}
		return nil
	})
	if err != nil || len(again) == 0 {
		return err
	}
	return a.fetch(ctx, again, sink, func(_ errand, pieces []client.Piece) error { return sink(pieces) })
}

// wishes lists the wanted files, and in order the offsets that each has already.
func wishes(wanted []client.Wanted) ([]client.FileID, map[client.FileID][]int64) {
	ids, have := make([]client.FileID, len(wanted)), map[client.FileID][]int64{}
	for i, w := range wanted {
		ids[i], have[w.ID] = w.ID, slices.Sorted(slices.Values(w.Have))
	}
	return ids, have
}

func (a *Archive) fetch(ctx context.Context, wanted []client.Wanted, sink client.Sink, lost func(errand, []client.Piece) error) error {
	ids, have := wishes(wanted)
	var records []metadb.Record
	var blobs map[blob.Hash]metadb.Blob
	if err := a.DB.View(ctx, func(r *metadb.Reader) {
		records = r.Records(ids)
		blobs = r.Locate(records)
	}); err != nil {
		return err
	}
	errands := planErrands(records, blobs, have)
	for _, f := range records {
		if f.Evicted {
			if err := sink(evictedPieces(f, have[f.ID])); err != nil {
				return err
			}
		}
		delete(have, f.ID)
	}
	for id := range have {
		if err := sink([]client.Piece{{ID: id, Lost: "it was removed from the archive meanwhile"}}); err != nil {
			return err
		}
	}
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	waiting, allTaken := context.WithCancel(ctx)
	defer allTaken()
	for worker := range min(readBlobs, len(errands)) {
		group.Go(func() error {
			// The first worker needs no share of the budget, so that a client which
			// has stopped reading cannot hold up the others.
			if worker > 0 {
				release, full := a.reads.Reserve(waiting, blob.TargetSize)
				if full != nil {
					return ctx.Err()
				}
				defer release()
			}
			defer allTaken()
			for i := int(next.Add(1)) - 1; i < len(errands); i = int(next.Add(1)) - 1 {
				if err := a.run(ctx, errands[i], sink, lost); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// evictedPieces reports as lost the extents that a file would have if it were stored.
func evictedPieces(f metadb.Record, have []int64) (pieces []client.Piece) {
	for at := int64(0); at < f.Size; at += blob.TargetSize {
		if _, has := slices.BinarySearch(have, at); !has {
			pieces = append(pieces, client.Piece{ID: f.ID, Offset: at, Lost: "it is evicted"})
		}
	}
	return pieces
}

// planErrands turns files into reads, in the order of the files.
func planErrands(records []metadb.Record, blobs map[blob.Hash]metadb.Blob, have map[client.FileID][]int64) []errand {
	var order []blob.Hash
	pieces, members := map[blob.Hash]map[int64][]client.Piece{}, map[blob.Hash]map[int64]blob.Member{}
	for _, f := range records {
		var at int64
		for _, x := range f.Extents {
			if _, has := slices.BinarySearch(have[f.ID], at); !has {
				if pieces[x.Blob] == nil {
					order = append(order, x.Blob)
					pieces[x.Blob], members[x.Blob] = map[int64][]client.Piece{}, map[int64]blob.Member{}
				}
				pieces[x.Blob][x.Offset] = append(pieces[x.Blob][x.Offset], client.Piece{ID: f.ID, Offset: at})
				if x.Packed() {
					members[x.Blob][x.Offset] = blob.Member{Hash: f.SHA256, Offset: x.Offset, Length: x.Length}
				}
			}
			at += x.Length
		}
	}
	var errands []errand
	for _, hash := range order {
		e := errand{blob: blobs[hash], pieces: pieces[hash]}
		if len(e.pieces[0]) > 0 {
			errands = append(errands, e)
		}
		sorted := slices.SortedFunc(maps.Values(members[hash]), func(a, b blob.Member) int { return cmp.Compare(a.Offset, b.Offset) })
		for len(sorted) > 0 {
			n := 1
			for n < len(sorted) && sorted[n].Offset-sorted[n-1].Offset-sorted[n-1].Length < rangeGap {
				n++
			}
			e.members, sorted = sorted[:n], sorted[n:]
			errands = append(errands, e)
		}
	}
	return errands
}

// run does one errand. Stores that seemed unreachable are tried last, since the
// bytes are checked whoever gives them.
func (a *Archive) run(ctx context.Context, e errand, sink client.Sink, lost func(errand, []client.Piece) error) error {
	defer a.Locks.Share(e.blob.Hash)()
	v, err := a.Fleet.View(ctx)
	if err != nil {
		return err
	}
	var missing []blob.Member
	var cause error
	if len(e.members) == 0 {
		var buffer *blob.Buffer
		if buffer, cause = a.readWhole(ctx, v, e.blob, v.Known); cause == nil {
			defer buffer.Release()
			return sink(e.deliveries(nil, 0, client.Piece{Data: buffer.Data}))
		}
		missing = []blob.Member{{}}
	} else {
		missing, cause = a.readMembers(ctx, v, e, func(pieces []client.Piece) {
			if err == nil && len(pieces) > 0 {
				err = sink(pieces)
			}
		})
	}
	if err = cmp.Or(err, ctx.Err()); err != nil || cause == nil {
		return err
	}
	if v, err = a.Fleet.View(ctx); err != nil {
		return err
	}
	var pieces []client.Piece
	reason := whyLost(v, e.blob, cause)
	if elsewhere := v.MayBeOn(e.blob.Good); elsewhere != "" {
		reason += "; " + elsewhere
	}
	for _, m := range missing {
		pieces = e.deliveries(pieces, m.Offset, client.Piece{Lost: reason})
	}
	return lost(e, pieces)
}

// whyLost keeps an unmounted disk, which has "no such object", from reading as lost data.
func whyLost(v *fleet.View, b metadb.Blob, cause error) string {
	var reasons []string
	for id := range b.Good.Without(v.Reachable).All() {
		reasons = append(reasons, v.Member(id).Name+" is unreachable: "+v.Member(id).DownReason)
	}
	if len(reasons) == 0 {
		return cause.Error()
	}
	if b.Good.Overlaps(v.Reachable) {
		reasons = append(reasons, cause.Error())
	}
	return "no good copy is in reach (" + strings.Join(reasons, "; ") + ")"
}

func (a *Archive) readMembers(ctx context.Context, v *fleet.View, e errand, deliver func([]client.Piece)) ([]blob.Member, error) {
	return a.sources(ctx, v, e.blob, v.Known).FetchMembers(ctx, e.blob.Object(), e.members, func(members []blob.Member, data [][]byte) {
		pieces := make([]client.Piece, 0, len(members))
		for i, m := range members {
			pieces = e.deliveries(pieces, m.Offset, client.Piece{Data: data[i]})
		}
		deliver(pieces)
	})
}

// deliveries appends a piece for each file that wants what is at an offset.
func (e errand) deliveries(pieces []client.Piece, offset int64, what client.Piece) []client.Piece {
	for _, p := range e.pieces[offset] {
		p.Data, p.Lost = what.Data, what.Lost
		pieces = append(pieces, p)
	}
	return pieces
}
