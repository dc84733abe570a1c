package metadb

import (
	"cmp"
	"database/sql"
	"hash/maphash"
	"slices"

	"github.com/gems-archive/gems/policies"
)

// Inventory is some blobs by their names on a store, to compare a listing with.
//
// A large archive's memory goes here, so a row has 96 bits of a hash in place of
// the name. The seeds are new each time, so no name can be made to collide, and
// two of a billion do by chance in one inventory out of 10^11.
type Inventory struct {
	Rows  []Listed
	seeds [2]maphash.Seed
}

// Listed is a row of an inventory. It takes 32 bytes.
type Listed struct {
	Blob       BlobID
	Size       int64
	high       uint64
	low        uint32
	Good, Cold bool
	// Seen is for whoever reads the listing.
	Seen bool
}

// Inventory returns what the catalog expects on a store.
func (r *Reader) Inventory(store policies.StoreID) Inventory {
	return r.inventory(scalar[int](r, `SELECT count(*) FROM copies WHERE store = ?`, store),
		`c.size, c.state = 'good', c.cold != 0 FROM copies c CROSS JOIN blobs b ON b.id = c.blob`, `c.store = ?`, store)
}

// AllBlobs returns every blob that a store could have. None is Good or Cold.
func (r *Reader) AllBlobs() Inventory {
	return r.inventory(scalar[int](r, `SELECT count(*) FROM blobs`), `b.size, false, false FROM blobs b`, `true`)
}

func (r *Reader) inventory(rows int, from, where string, args ...any) Inventory {
	v := Inventory{Rows: make([]Listed, 0, rows), seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
	var l Listed
	var b Blob
	var hash sql.RawBytes
	r.each(`SELECT b.id, b.hash, coalesce(e.epoch, 0), coalesce(e.seq, 0), `+from+` LEFT JOIN entries e ON e.blob = b.id WHERE `+where, args, func() {
		copy(b.Hash[:], hash)
		l.high, l.low = v.key(b.Object())
		v.Rows = append(v.Rows, l)
	}, (*int64)(&l.Blob), &hash, &b.Version.Epoch, &b.Version.Seq, &l.Size, &l.Good, &l.Cold)
	slices.SortFunc(v.Rows, byKey)
	return v
}

func (v Inventory) key(object string) (high uint64, low uint32) {
	return maphash.String(v.seeds[0], object), uint32(maphash.String(v.seeds[1], object))
}

func byKey(a, b Listed) int { return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low)) }

// Find returns the row of the object with exactly this name, or nil.
func (v Inventory) Find(object string) *Listed {
	if len(v.Rows) == 0 {
		return nil
	}
	var wanted Listed
	wanted.high, wanted.low = v.key(object)
	if i, found := slices.BinarySearchFunc(v.Rows, wanted, byKey); found {
		return &v.Rows[i]
	}
	return nil
}

// GoodCopiesExcept lists the blobs that have a good copy on a store, but for those that skip accepts.
func (r *Reader) GoodCopiesExcept(store policies.StoreID, skip func(BlobID) bool) (ids []BlobID) {
	var id BlobID
	r.each(`SELECT blob FROM copies WHERE store = ? AND state = 'good'`, []any{store}, func() {
		if !skip(id) {
			ids = append(ids, id)
		}
	}, (*int64)(&id))
	return ids
}
