package metadb

import (
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
)

// EntryState is where a journal entry stands in its life.
type EntryState string

// The states of an entry.
const (
	// Intended entries were being written, and have not changed the catalog.
	Intended EntryState = "intended"
	Current  EntryState = "current"
	// Stale entries hold records that later ones have superseded.
	Stale EntryState = "stale"
	// Replaced entries are void, and wait for gc.
	Replaced EntryState = "replaced"
)

// Entry is a journal entry that the catalog knows.
type Entry struct {
	Blob
	Rule     string
	State    EntryState
	Replaces journal.Spans
}

// Entries lists the entries in the given states, oldest first.
func (r *Reader) Entries(states ...EntryState) []Entry {
	wanted := r.encode(states)
	const where = `e.state IN (SELECT value FROM json_each(?)) ORDER BY e.epoch, e.seq, e.blob`
	blobs := r.blobs(where, wanted)
	entries := make([]Entry, 0, len(blobs))
	var e Entry
	var replaces string
	r.each(`SELECT rule, state, replaces FROM entries e WHERE `+where, []any{wanted}, func() {
		e.Blob, e.Replaces = blobs[len(entries)], decode[journal.Spans](r, replaces)
		entries = append(entries, e)
	}, &e.Rule, &e.State, &replaces)
	return entries
}

// EntryHashes is the set of every entry that the catalog knows.
func (r *Reader) EntryHashes() map[blob.Hash]bool {
	known := map[blob.Hash]bool{}
	for _, hash := range column[[]byte](r, `SELECT b.hash FROM entries e CROSS JOIN blobs b ON b.id = e.blob`) {
		known[blob.Hash(hash)] = true
	}
	return known
}

// Replaced is every version that an entry in force has made void.
func (r *Reader) Replaced() journal.Spans {
	var sets []journal.Spans
	for _, text := range column[string](r, `SELECT replaces FROM entries WHERE state IN ('current', 'stale') AND replaces != '[]'`) {
		sets = append(sets, decode[journal.Spans](r, text))
	}
	return journal.Merge(sets...)
}

// Removals lists the removals that an entry carries.
func (r *Reader) Removals(entry BlobID) []client.FileID {
	return column[client.FileID](r, `SELECT id FROM removals WHERE entry = ?`, entry)
}

// IntendEntry registers an entry before it is written or applied.
func (tx *Tx) IntendEntry(name journal.Name, size int64, rule string) Blob {
	b := tx.Stage(name.Hash, size)
	b.Version, b.Journal = name.Version, true
	tx.exec(`INSERT INTO entries (blob, epoch, seq, rule, state) VALUES (?, ?, ?, ?, 'intended') ON CONFLICT DO NOTHING`, b.ID, name.Epoch, name.Seq, rule)
	tx.redemand(b.ID)
	return b
}

// IsReplaced reports whether an entry is void.
func (r *Reader) IsReplaced(entry BlobID) bool {
	return scalar[bool](r, `SELECT state = 'replaced' FROM entries WHERE blob = ?`, entry)
}

// ExpireRemovals lets go of the removals once no store can still have a record
// that they cancel. The entries that carried them become stale.
func (tx *Tx) ExpireRemovals() {
	if !scalar[bool](tx.Reader, `SELECT EXISTS (SELECT 1 FROM entries WHERE state != 'current')`) {
		tx.exec(`UPDATE entries SET state = 'stale' WHERE blob IN (SELECT entry FROM removals)`)
		tx.exec(`DELETE FROM removals`)
	}
}

func (tx *Tx) markStale(entry BlobID) {
	tx.exec(`UPDATE entries SET state = 'stale' WHERE blob = ? AND state = 'current'`, entry)
}
