package metadb

import (
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

// PoolLook is the last time that a pool's catalog was asked.
type PoolLook struct {
	At time.Time `json:"at"`
	// Failure is why the catalog gave no answer, and Refusal why a server could not join.
	Failure string `json:"failure,omitzero"`
	Refusal string `json:"refusal,omitzero"`
	// Vacated has the names that members had before they moved, which a catalog goes on listing.
	Vacated []string `json:"vacated,omitempty"`
}

// Pending is a journal entry that only volunteered stores have. It has changed nothing.
type Pending struct {
	Name    journal.Name
	Summary client.PendingEntry
	// Sizes has the size that each store lists it with.
	Sizes map[policies.StoreID]int64
}

// HeldEntries lists the entries that wait for approval, oldest first.
func (r *Reader) HeldEntries() []Pending {
	var all []Pending
	var object, summary string
	var store policies.StoreID
	var size int64
	r.each(`SELECT name, summary, store, size FROM pending_entries JOIN pending_copies USING (name) ORDER BY name`, nil, func() {
		if name, _ := journal.ParseName(object); len(all) == 0 || all[len(all)-1].Name != name {
			all = append(all, Pending{Name: name, Summary: decode[client.PendingEntry](r, summary), Sizes: map[policies.StoreID]int64{}})
		}
		all[len(all)-1].Sizes[store] = size
	}, &object, &summary, &store, &size)
	return all
}

// CountHeldEntries counts the entries that wait for approval.
func (r *Reader) CountHeldEntries() int64 {
	return scalar[int64](r, `SELECT count(*) FROM pending_entries`)
}

// HoldEntry records an entry as pending. recovered says that a recovery found it.
func (tx *Tx) HoldEntry(name journal.Name, e *journal.Entry, summary client.PendingEntry, recovered bool) {
	tx.exec(`INSERT INTO pending_entries VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, name.String(), tx.encode(summary), recovered)
	seen := map[blob.Hash]bool{}
	for _, f := range e.Files {
		for _, x := range f.Extents {
			if !seen[x.Blob] {
				seen[x.Blob] = true
				tx.exec(`INSERT INTO pending_blobs VALUES (?, ?) ON CONFLICT DO NOTHING`, x.Blob[:], name.String())
			}
		}
	}
}

// SightPending records that a store lists a pending entry.
func (tx *Tx) SightPending(name journal.Name, store policies.StoreID, size int64) {
	tx.exec(`INSERT INTO pending_copies SELECT p.name, s.id, ?3 FROM pending_entries p, stores s WHERE p.name = ?1 AND s.id = ?2
		ON CONFLICT DO UPDATE SET size = ?3`, name.String(), store, size)
}

// DropPending records that an entry no longer waits on a store. It is forgotten with its last copy.
func (tx *Tx) DropPending(name journal.Name, store policies.StoreID) {
	tx.exec(`DELETE FROM pending_copies WHERE name = ? AND store = ?`, name.String(), store)
}

// Described reports whether a pending entry uses a blob, and whether a recovery found such an entry.
func (r *Reader) Described(hash blob.Hash) (described, recovered bool) {
	found := column[bool](r, `SELECT recovered FROM pending_blobs JOIN pending_entries USING (name) WHERE hash = ? ORDER BY 1 DESC LIMIT 1`, hash[:])
	recovered, described = firstOf(found)
	return described, recovered
}
