package sim

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	archiveID = "simulated"
	entrySize = 1000
)

// open makes an empty archive on the scenario's stores. They are numbered in its order.
func (r *run) open(ctx context.Context, db *metadb.DB) error {
	var disks []*disk
	stores := fleet.New(db, func(config.Store) (store.Store, error) {
		disks = append(disks, &disk{world: &r.world, id: policies.StoreID(len(disks)), small: map[string][]byte{}})
		return disks[len(disks)-1], nil
	}, r.clock, zerolog.Nop())
	r.archive = archive.New(db, stores, r.clock, zerolog.Nop(), func(catalog string) string { return catalog })
	if err := stores.Configure(&r.Config); err != nil {
		return err
	}
	r.archive.Mover = mover{r.archive, disks}
	if err := db.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeFacts(func(f *metadb.Facts) { f.Archive, f.Catalog = archiveID, archiveID })
		for _, s := range r.Stores {
			tx.AddStore(metadb.Store{Name: s.Name, Marker: s.Name, Site: s.Site})
		}
	}); err != nil {
		return err
	}
	v, err := stores.View(ctx)
	if err != nil {
		return err
	}
	for _, m := range v.Members {
		err = cmp.Or(err, fleet.Mark(ctx, m.Link, archiveID, m.Marker))
	}
	r.layout, r.byName = v.World, map[string]*object{}
	return err
}

// named is the set of the stores with these names.
func (r *run) named(names []string) (set policies.Set) {
	for id, s := range r.Stores {
		if slices.Contains(names, s.Name) {
			set.Add(policies.StoreID(id))
		}
	}
	return set
}

// stock draws the files, and puts them on the stores and in the catalog.
func (r *run) stock(ctx context.Context) error {
	entries := map[string]*journal.Entry{}
	for range r.Datasets {
		order := r.shuffled(r.layout.Known)
		for _, kind := range r.Files {
			entry := cmp.Or(entries[kind.Rule], &journal.Entry{Header: journal.Header{Rule: kind.Rule}})
			entries[kind.Rule] = entry
			for range kind.Count {
				median := float64(kind.Size)
				size := int64(min(max(median*math.Exp(kind.Spread*r.random.NormFloat64()), 1), max(median, config.MaxSimulatedSize)))
				o := &object{files: max(kind.Packed, 1), need: r.layout.Need(policies.Demand{Rule: kind.Rule})}
				o.size, o.hash = size*o.files, r.nextHash()
				if err := r.place(o, kind, order); err != nil {
					return err
				}
				r.add(o, o.hash.ObjectName())
				if r.result.Files, r.result.Bytes = r.result.Files+o.files, r.result.Bytes+o.size; !o.need.Derivable {
					r.result.IrreplaceableFiles += o.files
				}
				entry.Files = append(entry.Files, journal.File{
					ID: client.FileID(len(r.objects)), Added: r.now, Extents: []journal.Extent{{Blob: o.hash, Length: o.size}},
					FileInfo: client.FileInfo{Path: client.Path(fmt.Sprint(len(r.objects))), Kind: client.KindFile, Size: size, SHA256: o.hash},
				})
			}
		}
	}
	return r.archive.DB.Update(ctx, func(tx *metadb.Tx) { r.enter(tx, entries) })
}

// enter records the blobs in the order in which they were drawn, and one journal entry for each rule.
func (r *run) enter(tx *metadb.Tx, entries map[string]*journal.Entry) {
	record := func(o *object) {
		b := tx.Stage(o.hash, o.size)
		for id := range o.present.All() {
			tx.SetCopy(b.ID, id, metadb.Good)
		}
	}
	for _, o := range r.objects {
		record(o)
	}
	for _, kind := range r.Files {
		if entry := entries[kind.Rule]; entry != nil {
			o := &object{hash: r.nextHash(), size: entrySize, present: r.layout.Need(policies.Demand{Rule: kind.Rule}).Allowed}
			name := journal.Name{Version: journal.Version{Epoch: 1, Seq: int64(len(r.objects))}, Hash: o.hash}
			r.add(o, name.String())
			tx.Apply(name, o.size, entry)
			record(o)
			delete(entries, kind.Rule)
		}
	}
}

func (r *run) nextHash() blob.Hash { return blob.Sum(fmt.Append(nil, len(r.objects))) }

func (r *run) add(o *object, name string) {
	o.name, r.byName[name], r.objects = name, o, append(r.objects, o)
}

// place chooses a new object's stores as a put would, if it preferred those
// that come first in its dataset's order.
func (r *run) place(o *object, kind config.FileKind, order []policies.StoreID) error {
	if o.present = r.named(kind.Stores); len(kind.Stores) == 0 {
		p := policies.Placement{Holding: policies.Holding{Demands: []policies.Demand{{Rule: kind.Rule, Copies: kind.Copies}}}, Size: o.size}
		for _, id := range order {
			if o.need.Allowed.Has(id) && p.Prefer.Len() < cmp.Or(kind.Copies, o.need.Copies) {
				p.Prefer.Add(id)
			}
		}
		for _, id := range r.layout.Targets(p) {
			o.present.Add(id)
		}
	}
	if o.present.Empty() {
		return kind.Fault("the stores have no room for these files; raise their capacity or lower the sizes")
	}
	for id := range o.present.All() {
		r.layout.Stores[id].Used += o.size
	}
	return nil
}

func (r *run) shuffled(set policies.Set) []policies.StoreID {
	ids := slices.Collect(set.All())
	r.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}
