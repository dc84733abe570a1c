package metadb

import (
	"bytes"
	"hash/crc32"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/journal"
)

// Files with no metadata are in no index of sizes, times or names, which would slow
// put. Each block of ids has a summary instead, so that a search skips most blocks.

// blockBits sets how many ids share a row of spans, and one of span_names.
const blockBits = 8

// widenSpans notes the sizes, times and names of inserted files that have no metadata.
// metas is what internMetas gave for them, or nil.
func (tx *Tx) widenSpans(files []journal.File, metas []int64) {
	type span struct{ low, high [3]int64 }
	spans, names := map[client.FileID]*span{}, blockNames{}
	for i := range files {
		f := &files[i]
		if metas != nil && metas[i] != 0 || f.Kind == client.KindFolder {
			continue
		}
		names.add(f.ID, f.Path)
		point := [3]int64{f.Size, f.MTime.Unix(), nanos(f.Added)}
		s := spans[f.ID>>blockBits]
		if s == nil {
			s = &span{point, point}
			spans[f.ID>>blockBits] = s
		}
		for j, n := range point {
			s.low[j], s.high[j] = min(s.low[j], n), max(s.high[j], n)
		}
	}
	for block, s := range spans {
		tx.exec(`INSERT INTO spans VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET
			min_size = min(min_size, ?2), max_size = max(max_size, ?3), min_mtime = min(min_mtime, ?4),
			max_mtime = max(max_mtime, ?5), min_added = min(min_added, ?6), max_added = max(max_added, ?7)`,
			int64(block), s.low[0], s.high[0], s.low[1], s.high[1], s.low[2], s.high[2])
	}
	tx.noteNames(names)
}

// nameHash is short, since a false hit costs only the reading of one block. Catalogs hold it, so it cannot change.
func nameHash(name string) [3]byte {
	sum := crc32.ChecksumIEEE([]byte(name))
	return [3]byte{byte(sum), byte(sum >> 8), byte(sum >> 16)}
}

// blockNames has the hashes of some files' names, by block.
type blockNames map[client.FileID][][3]byte

func (n blockNames) add(id client.FileID, path client.Path) {
	n[id>>blockBits] = append(n[id>>blockBits], nameHash(path.Base()))
}

// noteNames adds the hashes that a block lacks, so that rewriting its records does not make it grow.
func (tx *Tx) noteNames(names blockNames) {
	for block, hashes := range names {
		old := scalar[[]byte](tx.Reader, `SELECT hashes FROM span_names WHERE block = ?`, int64(block))
		all := old
		for _, hash := range hashes {
			if !bytes.Contains(old, hash[:]) {
				all = append(all, hash[:]...)
			}
		}
		if len(all) > len(old) {
			tx.exec(`REPLACE INTO span_names VALUES (?, ?)`, int64(block), all)
		}
	}
}
