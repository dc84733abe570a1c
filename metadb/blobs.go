package metadb

import (
	"math"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

// BlobID numbers a blob within one catalog. It is never reused.
type BlobID int64

// Blob is a data blob or a journal entry, and where its copies are.
type Blob struct {
	ID   BlobID
	Hash blob.Hash
	Size int64
	// Version is zero for data.
	Version journal.Version
	Group   GroupID
	policies.Holding
	// Rules lists every rule whose files a pack has held. It is empty for a segment.
	Rules []string
	// Staged is when a put began to write a blob that no file has used yet.
	Staged time.Time
}

// EntryName names a journal entry.
func (b Blob) EntryName() journal.Name { return journal.Name{Version: b.Version, Hash: b.Hash} }

// Object is the blob's name on a store.
func (b Blob) Object() string {
	if b.Version.Seq > 0 {
		return b.EntryName().String()
	}
	return b.Hash.ObjectName()
}

func (r *Reader) blobs(where string, args ...any) []Blob {
	var blobs []Blob
	var b Blob
	var hash []byte
	var holding, rules string
	var staged int64
	r.each(`SELECT b.id, b.hash, b.size, coalesce(e.epoch, 0), coalesce(e.seq, 0), coalesce(b.grp, 0), coalesce(g.holding, ''), b.rules, b.staged
		FROM blobs b LEFT JOIN groups g ON g.id = b.grp LEFT JOIN entries e ON e.blob = b.id WHERE `+where, args, func() {
		copy(b.Hash[:], hash)
		b.Holding, b.Rules, b.Staged = r.holding(holding), nil, moment(staged)
		if rules != "[]" {
			b.Rules = decode[[]string](r, rules)
		}
		blobs = append(blobs, b)
	}, &b.ID, &hash, &b.Size, &b.Version.Epoch, &b.Version.Seq, &b.Group, &holding, &rules, &staged)
	return blobs
}

// Blob finds a blob by id.
func (r *Reader) Blob(id BlobID) (Blob, bool) { return firstOf(r.blobs(`b.id = ?`, id)) }

// BlobNamed finds a blob by hash.
func (r *Reader) BlobNamed(hash blob.Hash) (Blob, bool) {
	return firstOf(r.blobs(`b.hash = ?`, hash[:]))
}

// BlobsIn returns a page of a group's blobs up to a size, in order of id.
func (r *Reader) BlobsIn(group GroupID, after BlobID, maxSize int64, limit int) []Blob {
	if maxSize >= blob.MaxSize {
		// The simulator's blobs stand for whole files, of any size.
		maxSize = math.MaxInt64
	}
	return r.blobs(`b.grp = ? AND b.id > ? AND b.size <= ? ORDER BY b.id LIMIT ?`, group, after, maxSize, limit)
}

// LargestIn returns a group's largest blobs, those of large files before packs.
func (r *Reader) LargestIn(group GroupID, limit int) []Blob {
	return r.blobs(`b.grp = ? ORDER BY b.rules != '[]', b.size DESC, b.id LIMIT ?`, group, limit)
}

// PacksWithDeadBytes lists the packs that files still use, but not all of.
func (r *Reader) PacksWithDeadBytes() []Blob { return r.blobs(`b.dead > 0 ORDER BY b.id`) }

// Stage registers a blob that is about to be written, if it is new.
func (tx *Tx) Stage(hash blob.Hash, size int64, rules ...string) Blob {
	b, known := tx.BlobNamed(hash)
	if !known {
		b = Blob{Hash: hash, Size: size}
		b.ID = scalar[BlobID](tx.Reader, `INSERT INTO blobs (hash, size, staged) VALUES (?, ?, ?) RETURNING id`, hash[:], size, nanos(tx.now))
		tx.recount(b.ID)
	}
	if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.Rules, rules)))); len(all) > len(b.Rules) {
		b.Rules = all
		tx.exec(`UPDATE blobs SET rules = ? WHERE id = ?`, tx.encode(all), b.ID)
	}
	return b
}

// DropBlob forgets a blob that nothing needs, once no store may have it.
func (tx *Tx) DropBlob(id BlobID) {
	tx.settle()
	if b, ok := tx.Blob(id); ok && len(b.Demands) == 0 && b.Present().Empty() {
		tx.exec(`DELETE FROM blobs WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM entries WHERE blob = ?1 AND state != 'replaced')`, id)
		tx.exec(`DELETE FROM groups WHERE id = ? AND blobs = 0`, b.Group)
	}
}
