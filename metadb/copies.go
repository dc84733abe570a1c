package metadb

import (
	"time"

	"github.com/gems-archive/gems/policies"
)

// CopyState is what is known of one copy.
type CopyState string

// The states of a copy. Only a good one counts.
const (
	Good       CopyState = "good"
	Missing    CopyState = "missing"
	Corrupt    CopyState = "corrupt"
	Unreadable CopyState = "unreadable"
	// Unsure is the intent to write or delete it.
	Unsure CopyState = "unsure"
)

// Copy is one blob on one store.
type Copy struct {
	Blob    BlobID
	Store   policies.StoreID
	State   CopyState
	Leaving bool
	// Spare is not in the journal, so after a recovery such a copy is ordinary surplus.
	Spare bool
	Size  int64
	// Verified is when its bytes were last written or found good.
	Verified time.Time
	// Cold is when it was last found in cold storage, unless it has been read or written since.
	Cold time.Time
}

func (r *Reader) copies(where string, args ...any) []Copy {
	var copies []Copy
	var c Copy
	var verified, cold int64
	r.each(`SELECT blob, store, state, leaving, spare, size, verified, cold FROM copies WHERE `+where, args, func() {
		c.Verified, c.Cold = moment(verified), moment(cold)
		copies = append(copies, c)
	}, &c.Blob, &c.Store, &c.State, &c.Leaving, &c.Spare, &c.Size, &verified, &cold)
	return copies
}

// Copies lists a blob's copies.
func (r *Reader) Copies(id BlobID) []Copy { return r.copies(`blob = ?`, id) }

// OldestCopies returns a page of a store's copies, those verified longest ago
// first. The next page starts after the last copy of this one.
func (r *Reader) OldestCopies(store policies.StoreID, after Copy, limit int) []Copy {
	return r.copies(`store = ? AND (verified, blob) > (?, ?) AND state != 'missing' ORDER BY verified, blob LIMIT ?`,
		store, nanos(after.Verified), after.Blob, limit)
}

// OldestGood finds the good copy on a store that has waited longest to be reread.
// A cold one cannot be, and so is not waiting.
func (r *Reader) OldestGood(store policies.StoreID) (Copy, bool) {
	return firstOf(r.copies(`store = ? AND state = 'good' AND cold = 0 ORDER BY verified LIMIT 1`, store))
}

const upsertCopy = `INSERT INTO copies (blob, store, state, size, verified)
	SELECT b.id, s.id, ?3, b.size, ?4 FROM blobs b, stores s WHERE b.id = ?1 AND s.id = ?2 ON CONFLICT DO `

// IntendCopy records that a copy is about to be written. A damaged one keeps
// its state until a good one has replaced it.
func (tx *Tx) IntendCopy(id BlobID, store policies.StoreID) {
	tx.exec(upsertCopy+`UPDATE SET state = ?3, spare = 0 WHERE state IN ('missing', 'unsure')`, id, store, Unsure, 0)
	tx.recount(id)
}

// IntendSpare is IntendCopy for a reader's sake. A copy that replaces one of the rule's is not spare.
func (tx *Tx) IntendSpare(b Blob, store policies.StoreID) {
	if tx.IntendCopy(b.ID, store); !b.Present().Union(b.Missing).Without(b.Spare).Has(store) {
		tx.exec(`UPDATE copies SET spare = 1 WHERE blob = ? AND store = ?`, b.ID, store)
	}
}

// SetCopy records a copy's state. A good one was verified just now.
func (tx *Tx) SetCopy(id BlobID, store policies.StoreID, state CopyState) {
	var verified time.Time
	if state == Good {
		verified = tx.now
	}
	tx.exec(upsertCopy+`UPDATE SET state = ?3, verified = iif(?3 = 'good', ?4, verified), cold = iif(?3 = 'unsure', cold, 0), leaving = leaving AND ?3 = 'good'`, id, store, state, nanos(verified))
	tx.recount(id)
}

// AdoptCopy records a copy that recover listed, as written at a time. One that
// is known to be damaged stays so.
func (tx *Tx) AdoptCopy(id BlobID, store policies.StoreID, state CopyState, written time.Time) {
	if tx.exec(upsertCopy+`UPDATE SET state = ?3 WHERE state IN ('missing', 'unsure') OR ?3 != 'good'`, id, store, state, nanos(written)) > 0 {
		tx.recount(id)
	}
}

// Finding is what a look at a copy showed.
type Finding struct {
	Blob  BlobID
	Store policies.StoreID
	State CopyState
	// Began is when the look began.
	Began time.Time
	// Cold says that the copy is in cold storage, and Remote that its store hashed it.
	Cold, Remote bool
}

// Observe records a finding, unless the copy has been rewritten or deleted since
// the look began. It returns the state before, and whether it recorded anything.
func (tx *Tx) Observe(f Finding) (CopyState, bool) {
	c, ok := firstOf(tx.copies(`blob = ? AND store = ?`, f.Blob, f.Store))
	if !ok || c.Verified.After(f.Began) && !c.Verified.After(tx.now) || c.State == Unsure {
		return c.State, false
	}
	if tx.SetCopy(f.Blob, f.Store, f.State); c.State == Good && f.State != Good {
		tx.damaged[f.Store] += c.Size
	}
	return c.State, true
}

// MarkCold records that a copy is in cold storage, which does not change its state.
func (tx *Tx) MarkCold(id BlobID, store policies.StoreID) {
	tx.exec(`UPDATE copies SET cold = ? WHERE blob = ? AND store = ?`, nanos(tx.now), id, store)
}

// ColdCopies counts a store's copies in cold storage.
func (r *Reader) ColdCopies(store policies.StoreID) int64 {
	return scalar[int64](r, `SELECT count(*) FROM copies INDEXED BY cold_copies WHERE store = ? AND cold != 0`, store)
}

// Digest is the hash of some stored bytes that were a good copy, or empty. The
// copy may have been written anew since, so only a match proves anything.
func (r *Reader) Digest(id BlobID, store policies.StoreID) []byte {
	digest, _ := firstOf(column[[]byte](r, `SELECT digest FROM copies WHERE blob = ? AND store = ?`, id, store))
	return digest
}

// SetDigest records the hash of a good copy's stored bytes.
func (tx *Tx) SetDigest(id BlobID, store policies.StoreID, digest []byte) {
	tx.exec(`UPDATE copies SET digest = ? WHERE blob = ? AND store = ?`, digest, id, store)
}

// HashesFalsely reports whether a store has been caught giving a false hash.
func (r *Reader) HashesFalsely(store policies.StoreID) bool {
	return scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM false_hashers WHERE store = ?)`, store)
}

// DistrustHashes records a false hash, and reports whether it was the store's
// first. Then all its copies are due, since its word is what verified them.
func (tx *Tx) DistrustHashes(store policies.StoreID) bool {
	if tx.HashesFalsely(store) {
		return false
	}
	tx.exec(`INSERT INTO false_hashers VALUES (?)`, store)
	tx.exec(`UPDATE copies SET verified = 0 WHERE store = ?`, store)
	return true
}

// DropCopy forgets a copy that is gone.
func (tx *Tx) DropCopy(id BlobID, store policies.StoreID) {
	tx.exec(`DELETE FROM copies WHERE blob = ? AND store = ?`, id, store)
	tx.recount(id)
}

// DropMissing forgets the missing copies of a group that no longer lacks them.
func (tx *Tx) DropMissing(group GroupID) {
	tx.recount(column[BlobID](tx.Reader, `DELETE FROM copies WHERE state = 'missing' AND blob IN (SELECT id FROM blobs WHERE grp = ?) RETURNING blob`, group)...)
}

// MarkLeaving asks for a good copy to be moved off its store.
func (tx *Tx) MarkLeaving(id BlobID, store policies.StoreID) {
	tx.exec(`UPDATE copies SET leaving = 1 WHERE blob = ? AND store = ? AND state = 'good'`, id, store)
	tx.recount(id)
}

// Stay takes back the leaving marks of a group.
func (tx *Tx) Stay(group GroupID) {
	tx.recount(column[BlobID](tx.Reader, `UPDATE copies SET leaving = 0 WHERE leaving AND blob IN (SELECT id FROM blobs WHERE grp = ?) RETURNING blob`, group)...)
}
