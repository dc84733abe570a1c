package metadb

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

func TestInventoriesAgreeWithTheCopies(t *testing.T) {
	db, random := inMemory(t), rand.New(rand.NewPCG(1, 0))
	for seq := range int64(200) {
		update(t, db, func(tx *Tx) {
			for len(tx.Stores()) < testStores {
				tx.AddStore(Store{})
			}
			changeAtRandom(tx, random, seq+1)
			tx.MarkCold(BlobID(random.IntN(20)), 0)
		})
		update(t, db, func(tx *Tx) { compareInventories(t, tx.Reader, policies.StoreID(seq%testStores)) })
	}
}

func compareInventories(t *testing.T, r *Reader, store policies.StoreID) {
	all, held := r.AllBlobs(), r.Inventory(store)
	var evenAndGood []BlobID
	for _, b := range r.blobs(`true ORDER BY b.id`) {
		if row := all.Find(b.Object()); row == nil || row.Blob != b.ID || row.Size != b.Size {
			t.Fatalf("%s is listed as %+v", b.Object(), row)
		}
		misnamed := journal.Name{Version: journal.Version{Epoch: 2, Seq: b.Version.Seq}, Hash: b.Hash}.String()
		if all.Find(misnamed) != nil || (all.Find(b.Hash.ObjectName()) != nil) == b.Journal {
			t.Fatalf("another name stands for %s", b.Object())
		}
		c, has := firstOf(r.copies(`blob = ? AND store = ?`, b.ID, store))
		if row := held.Find(b.Object()); has != (row != nil) || has && (row.Blob != b.ID || row.Size != c.Size || row.Good != (c.State == Good) || row.Cold == c.Cold.IsZero()) {
			t.Fatalf("%+v is listed as %+v", c, row)
		}
		if c.State == Good && b.ID%2 == 0 {
			evenAndGood = append(evenAndGood, b.ID)
		}
	}
	got := r.GoodCopiesExcept(store, func(id BlobID) bool { return id%2 == 1 })
	if slices.Sort(got); !slices.Equal(got, evenAndGood) {
		t.Fatalf("the good copies are %v, not %v", got, evenAndGood)
	}
}
