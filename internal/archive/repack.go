package archive

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Repacked is what Repack did.
type Repacked struct {
	// Packs counts those that no file uses any more.
	Packs, WrittenBytes int64
	// Stuck says why others are still in use.
	Stuck []string
}

// A round of Repack holds this much of the catalog and writes this much data.
const (
	repackFiles = 2 * batchFiles
	repackBytes = 16 * blob.TargetSize
)

// Repack moves the files of some packs into new ones, one rule to a pack and
// without dead bytes. It takes each member from whichever copy has it intact. A
// file moves only if it is no less safe afterwards. The old packs are left to gc.
func (a *Archive) Repack(ctx context.Context, packs []metadb.Blob, why string) (result Repacked, err error) {
	a.repacking.Lock()
	defer a.repacking.Unlock()
	old := map[metadb.BlobID]bool{}
	for _, b := range packs {
		old[b.ID] = true
	}
	var written atomic.Int64
	for len(packs) > 0 && err == nil {
		r := repacking{places: map[client.FileID]*place{}, stuck: map[metadb.Unit]string{}}
		var v *fleet.View
		if err = a.DB.View(ctx, func(reader *metadb.Reader) {
			for bytes := int64(0); len(packs) > 0 && len(r.records) < repackFiles && bytes < repackBytes; packs = packs[1:] {
				r.records, bytes = append(r.records, reader.InPack(packs[0].ID)...), bytes+packs[0].Size
			}
			v, r.packs = a.Fleet.ViewIn(reader), reader.Locate(r.records)
		}); err != nil {
			break
		}
		err = a.writing(ctx, client.NoProgress, func(w *writer) error {
			w.written = &written
			r.packer = w.newPacker(v, func(b metadb.Blob, d policies.Demand) bool {
				return !old[b.ID] && v.Meets(v.Need(d), b.Good.Intersect(v.Reachable))
			})
			return r.run(why)
		})
		if err == nil {
			result.Packs += int64(len(r.packs) - len(r.stuck))
			result.Stuck = slices.AppendSeq(result.Stuck, maps.Values(r.stuck))
		}
	}
	slices.Sort(result.Stuck)
	result.Stuck, result.WrittenBytes = slices.Compact(result.Stuck), written.Load()
	return result, err
}

type repacking struct {
	*packer
	records []metadb.Record
	packs   map[blob.Hash]metadb.Blob
	places  map[client.FileID]*place
	stuck   map[metadb.Unit]string
}

func (r *repacking) run(why string) error {
	byDemand := map[policies.Demand][]metadb.Record{}
	for _, f := range r.records {
		byDemand[f.Demand()] = append(byDemand[f.Demand()], f)
	}
	// Content that several demands share goes with the one that wants most copies.
	for _, demand := range slices.SortedFunc(maps.Keys(byDemand), func(a, b policies.Demand) int {
		return cmp.Or(r.view.Need(b).Copies-r.view.Need(a).Copies, cmp.Compare(a.Rule, b.Rule))
	}) {
		r.gather(demand, byDemand[demand])
	}
	r.seal()
	if err := cmp.Or(r.settle(), r.ctx.Err()); err != nil {
		return err
	}
	return r.exclusively(r.ctx, func() error { return r.relocate(why) })
}

// gather reads the members of one demand, a few packs ahead, into new packs.
func (r *repacking) gather(demand policies.Demand, records []metadb.Record) {
	files := map[client.FileID]metadb.Record{}
	for _, f := range records {
		files[f.ID] = f
	}
	var lost []metadb.Record
	errands := planErrands(records, r.packs, nil)
	turns := make([]chan struct{}, len(errands)+1)
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])
	for i, e := range errands {
		const ahead = 3
		<-turns[max(i+1-ahead, 0)]
		go func() {
			defer close(turns[i+1])
			missing, cause := r.readMembers(r.ctx, r.view, e, func(pieces []client.Piece) {
				<-turns[i]
				for _, p := range pieces {
					copy(r.slot(demand, int64(len(p.Data))), p.Data)
					r.places[p.ID] = r.add(files[p.ID].SHA256, int64(len(p.Data)))
				}
			})
			<-turns[i]
			for _, m := range missing {
				for _, p := range e.pieces[m.Offset] {
					lost = append(lost, files[p.ID])
					r.stuck[files[p.ID].Unit] = fmt.Sprintf("%q: %v", files[p.ID].Path, cause)
				}
			}
		}()
	}
	<-turns[len(errands)]
	r.relink(demand, lost)
}

// relink points lost files at the same content elsewhere, if the archive has it.
func (r *repacking) relink(demand policies.Demand, lost []metadb.Record) {
	hashes := make([]blob.Hash, len(lost))
	for i, f := range lost {
		hashes[i] = f.SHA256
	}
	elsewhere := r.existing(demand, hashes)
	for _, f := range lost {
		if at, ok := elsewhere[f.SHA256]; ok {
			r.places[f.ID] = &at
		}
	}
}

// relocate commits the new places of the files that still are as they were read.
func (r *repacking) relocate(why string) error {
	before := map[client.FileID]metadb.Record{}
	for _, f := range r.records {
		before[f.ID] = f
	}
	var moved []metadb.Record
	if err := r.DB.View(r.ctx, func(reader *metadb.Reader) {
		v, fresh := r.Fleet.ViewIn(reader), map[blob.Hash]metadb.Blob{}
		for _, f := range reader.Records(slices.Collect(maps.Keys(r.places))) {
			x, err := r.places[f.ID].extent()
			if _, known := fresh[x.Blob]; !known {
				fresh[x.Blob], _ = reader.BlobNamed(x.Blob)
			}
			was, need := before[f.ID], v.Need(f.Demand())
			had, has := r.packs[was.Extents[0].Blob].Good.Intersect(v.Reachable), fresh[x.Blob].Good.Intersect(v.Reachable)
			switch {
			case f.Unit != was.Unit || f.Demand() != was.Demand() || x == was.Extents[0]:
			case err != nil || !v.Meets(need, has) && (has.Len() < had.Len() || v.Sites(has) < min(v.Sites(had), need.Sites)):
				r.stuck[f.Unit] = "a rewritten pack would have too few copies: " + v.Obstacles(policies.Holding{Demands: []policies.Demand{f.Demand()}, Good: has})
			default:
				f.Extents = []journal.Extent{x}
				moved = append(moved, f)
			}
		}
	}); err != nil || len(moved) == 0 {
		return err
	}
	return r.commitAll(moved, client.Event{Action: "repacked", Path: commonFolder(moved), Reason: why})
}
