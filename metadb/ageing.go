package metadb

import (
	"time"

	"github.com/gems-archive/gems/policies"
)

// stayingData selects a store's good copies of data that are not leaving yet.
const stayingData = `store = ? AND state = 'good' AND NOT leaving AND blob NOT IN (SELECT blob FROM entries)`

// Undated lists the copies of data on a store whose time of writing is not known.
func (r *Reader) Undated(store policies.StoreID) []Copy {
	return r.copies(stayingData+` AND written = 0`, store)
}

// DateCopy records when a copy was written. Rereading it never makes it younger.
func (tx *Tx) DateCopy(c Copy, written time.Time) {
	tx.exec(`UPDATE copies SET written = ? WHERE blob = ? AND store = ? AND state = 'good'`, nanos(written), c.Blob, c.Store)
}

// WrittenBefore lists the copies of data on a store that are older than a time and not leaving yet.
func (r *Reader) WrittenBefore(store policies.StoreID, before time.Time) []Copy {
	return r.copies(stayingData+` AND written != 0 AND written < ?`, store, nanos(before))
}

// HasCopyBefore reports whether a group has a copy on a store that was written before a time.
func (r *Reader) HasCopyBefore(group GroupID, store policies.StoreID, before time.Time) bool {
	return scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM blobs b CROSS JOIN copies c ON c.blob = b.id AND c.store = ? WHERE b.grp = ? AND c.written != 0 AND c.written < ?)`,
		store, group, nanos(before))
}
