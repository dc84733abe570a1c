package metadb

import (
	"maps"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
)

// The table folders sums the live files and links that lie directly in each folder.
// Its key ends in a slash, so all that is below a folder is one range of rows.

// Sum is some files and links.
type Sum struct{ Files, Bytes int64 }

func (s Sum) plus(more Sum) Sum { return Sum{s.Files + more.Files, s.Bytes + more.Bytes} }

// Itself is the child that stands for the files directly in a folder.
const Itself client.Path = "."

// countInFolder notes that a live file or link has come or gone.
func (tx *Tx) countInFolder(path client.Path, change Sum) {
	prefix := path[:len(path)-len(path.Base())]
	tx.folders[prefix] = tx.folders[prefix].plus(change)
}

func (tx *Tx) settleFolders() {
	var args []any
	var shrunk []client.Path
	for _, prefix := range slices.Sorted(maps.Keys(tx.folders)) {
		if change := tx.folders[prefix]; change != (Sum{}) {
			if args = append(args, string(prefix), change.Files, change.Bytes); change.Files < 0 {
				shrunk = append(shrunk, prefix)
			}
		}
	}
	for chunk := range slices.Chunk(args, 3*chunkRows) {
		tx.exec(`INSERT OR FAIL INTO folders VALUES `+placeholders("(?,?,?)", len(chunk)/3)+`
			ON CONFLICT DO UPDATE SET files = files + excluded.files, bytes = bytes + excluded.bytes`, chunk...)
	}
	inChunks(shrunk, pathArg, func(marks string, args []any) {
		tx.exec(`DELETE FROM folders WHERE prefix IN (`+marks+`) AND files = 0`, args...)
	})
	clear(tx.folders)
}

func (r *Reader) sum(query string, args ...any) (s Sum) {
	r.each(query, args, func() {}, &s.Files, &s.Bytes)
	return s
}

func (r *Reader) sumFolders(from, to client.Path) Sum {
	return r.sum(`SELECT coalesce(sum(files), 0), coalesce(sum(bytes), 0) FROM folders WHERE prefix >= ? AND prefix < ?`, from, to)
}

const sumFiles = `SELECT count(*), coalesce(sum(size), 0) FROM files WHERE `

// sumAt is the live file or link at a path, if there is one.
func (r *Reader) sumAt(path client.Path) Sum {
	return r.sum(sumFiles+`path = ? AND shelf = 0 AND kind != 2`, path)
}

func (r *Reader) sumUnder(path client.Path) Sum {
	return r.sumAt(path).plus(r.sumFolders(inside(path)))
}

// LiveByChild sums the live files at or below a path, by its subfolders.
func (r *Reader) LiveByChild(folder client.Path) map[client.Path]Sum {
	sums := map[client.Path]Sum{}
	prefix, end := inside(folder)
	// No path holds a NUL.
	from := prefix + "\x01"
	if own := r.sumAt(folder).plus(r.sumFolders(prefix, from)); own.Files > 0 {
		sums[Itself] = own
	}
	for {
		below := scalar[string](r, `SELECT prefix FROM folders WHERE prefix >= ? AND prefix < ? ORDER BY prefix LIMIT 1`, from, end)
		if below == "" {
			return sums
		}
		child, _, _ := strings.Cut(below[len(prefix):], "/")
		first, past := inside(prefix + client.Path(child))
		sums[client.Path(child)], from = r.sumFolders(first, past), past
	}
}

// LiveUnder sums the live files at or below a path, and those of them that are evicted.
func (r *Reader) LiveUnder(path client.Path) (all, gone Sum) {
	from, to := inside(path)
	return r.sumUnder(path), r.sum(sumFiles+evicted+` AND +shelf = 0 AND (+path = ? OR +path >= ? AND +path < ?)`, path, from, to)
}
