package metadb

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/gems-archive/gems/client"
)

// metaText is the metadata of a row of files.
const metaText = `iif(files.meta = 0, '', (SELECT text FROM metas WHERE id = files.meta))`

// spellingBytes is how much of a value is indexed.
const spellingBytes = 96

func spelling(text string) string { return text[:min(len(text), spellingBytes)] }

func metaHash(m client.Meta) int64 {
	sum := sha256.Sum256([]byte(m))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// internMetas returns the id of each set, which it adds if it is new. No metadata is zero.
func (tx *Tx) internMetas(metas []client.Meta) []int64 {
	known := map[client.Meta]int64{"": 0}
	var distinct []client.Meta
	for _, m := range metas {
		if _, seen := known[m]; !seen {
			known[m], distinct = 0, append(distinct, m)
		}
	}
	var id int64
	var text client.Meta
	inChunks(distinct, func(m client.Meta) any { return metaHash(m) }, func(marks string, args []any) {
		tx.each(`SELECT id, text FROM metas WHERE hash IN (`+marks+`)`, args, func() { known[text] = id }, &id, (*string)(&text))
	})
	id = scalar[int64](tx.Reader, `SELECT coalesce(max(id), 0) FROM metas`)
	var sets, values []any
	for _, m := range distinct {
		if known[m] != 0 {
			continue
		}
		id++
		known[m], sets = id, append(sets, id, metaHash(m), string(m))
		for key, v := range m.All() {
			var magnitude any
			if n, ok := v.Magnitude(); ok {
				magnitude = n
			}
			values = append(values, key, spelling(v.Text), id, int64(v.Type), magnitude)
		}
	}
	tx.insertRows("metas", 3, sets)
	tx.insertRows("meta_values", 5, values)
	ids := make([]int64, len(metas))
	for i, m := range metas {
		ids[i] = known[m]
	}
	return ids
}

func (tx *Tx) insertRows(table string, columns int, args []any) {
	for chunk := range slices.Chunk(args, columns*chunkRows) {
		tx.exec(`INSERT OR FAIL INTO `+table+` VALUES `+placeholders("("+placeholders("?", columns)+")", len(chunk)/columns), chunk...)
	}
}

// releaseMetas drops those of the sets that no file uses, so that nothing stays of removed metadata.
func (tx *Tx) releaseMetas(ids []int64) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	inChunks(ids, func(id int64) any { return id }, func(marks string, args []any) {
		var id int64
		var text client.Meta
		var values []any
		tx.each(`DELETE FROM metas WHERE id IN (`+marks+`) AND NOT EXISTS (SELECT 1 FROM files WHERE meta = metas.id AND meta > 0) RETURNING id, text`, args, func() {
			for key, v := range text.All() {
				values = append(values, key, spelling(v.Text), id)
			}
		}, &id, (*string)(&text))
		// Given a list of rows, SQLite would search by key and spelling alone, and read every set that shares a value.
		for row := range slices.Chunk(values, 3) {
			tx.exec(`DELETE FROM meta_values WHERE key = ? AND spelling = ? AND meta = ?`, row...)
		}
	})
}
