package metadb

import (
	"bytes"
	"slices"

	"github.com/gems-archive/gems/internal/blob"
)

// Hashes fall anywhere in an index, so in a large one each new file would rewrite
// a page of its own. They enter a small index instead, and a sweep goes round it
// and moves them to the large one, many to a page.
const (
	// sweepLap is how many files take the sweep round once. The small index holds about half as many.
	sweepLap = 1 << 18
	// prefixBytes is how much of a hash is indexed.
	prefixBytes = 6
)

// indexContents enters the members of packs that an entry has just recorded.
func (tx *Tx) indexContents(entry BlobID) {
	added := tx.exec(`INSERT OR IGNORE INTO fresh_contents SELECT substr(sha256, 1, 6), id FROM files WHERE entry = ? AND start > 0 ORDER BY 1`, entry)
	if added == 0 {
		return
	}
	from := scalar[int64](tx.Reader, `SELECT position FROM content_sweep`)
	to := min(from+added, sweepLap)
	const passed = ` FROM fresh_contents WHERE prefix >= ? AND prefix < ?`
	tx.exec(`INSERT OR IGNORE INTO contents SELECT prefix, file`+passed, prefixAt(from), prefixAt(to))
	tx.exec(`DELETE`+passed, prefixAt(from), prefixAt(to))
	tx.exec(`UPDATE content_sweep SET position = ?`, to%sweepLap)
}

// prefixAt spreads the sweep's positions evenly over the prefixes. The end of a lap lies past them all.
func prefixAt(position int64) []byte {
	if position == sweepLap {
		return bytes.Repeat([]byte{0xff}, prefixBytes+1)
	}
	at := position * (1 << 24 / sweepLap)
	return []byte{byte(at >> 16), byte(at >> 8), byte(at)}
}

// Packed lists one record for each pack that holds one of these contents.
func (r *Reader) Packed(hashes []blob.Hash) []Record {
	// In order, neighbours share the pages that they read.
	hashes = slices.SortedFunc(slices.Values(hashes), func(a, b blob.Hash) int { return bytes.Compare(a[:], b[:]) })
	var records []Record
	inChunks(hashes, func(h blob.Hash) any { return h[:prefixBytes] }, func(marks string, args []any) {
		records = r.records(records, `id IN (WITH wanted(prefix) AS MATERIALIZED (VALUES `+marks+`) SELECT min(id) FROM files WHERE id IN (
			SELECT file FROM wanted CROSS JOIN contents USING (prefix) UNION ALL SELECT file FROM wanted CROSS JOIN fresh_contents USING (prefix))
			GROUP BY sha256, unit)`, args...)
	})
	return records
}
