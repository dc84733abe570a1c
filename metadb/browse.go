package metadb

import (
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
)

// Position is a place in the order of paths and then ids.
type Position struct {
	Path client.Path   `json:"path"`
	ID   client.FileID `json:"id"`
}

// Selection is a path and everything below it, on some shelves.
type Selection struct {
	Path client.Path
	// Shelves is ignored if At is set, which selects what was live then.
	Shelves []client.Shelf
	At      time.Time
}

// pastAll sorts after every path.
var pastAll = client.Path(slices.Repeat([]byte{0xff}, client.MaxPathLength+1))

// inside bounds the paths below a folder: "0" is the byte after "/".
func inside(folder client.Path) (from, to client.Path) {
	if folder == "" {
		return "", pastAll
	}
	return folder + "/", folder + "0"
}

func (s Selection) filter() (string, []any) {
	if !s.At.IsZero() {
		return `added <= ? AND (shelf = 0 OR retired > ?)`, []any{nanos(s.At), nanos(s.At)}
	}
	if slices.Equal(s.Shelves, []client.Shelf{client.Trash}) {
		// Spelled out, so that the index of the trash is used.
		return `shelf = 1`, nil
	}
	var mask int
	for _, shelf := range s.Shelves {
		mask |= 1 << slices.Index(shelves, shelf)
	}
	return `(1 << shelf) & ?`, []any{mask}
}

// Page returns the selected records that follow a position, in order.
func (r *Reader) Page(s Selection, after Position, limit int) []Record {
	filter, args := s.filter()
	var records []Record
	if s.Path != "" && after.Path <= s.Path {
		if after.Path < s.Path {
			after.ID = 0
		}
		records = r.records(records, filter+` AND path = ? AND id > ? ORDER BY id LIMIT ?`, append(args, s.Path, after.ID, limit)...)
	}
	from, to := inside(s.Path)
	return r.records(records, filter+` AND path >= ? AND path < ? AND (path > ? OR id > ?) ORDER BY path, id LIMIT ?`,
		append(args, max(from, after.Path), to, after.Path, after.ID, limit-len(records))...)
}

// Size sums the selected records.
func (r *Reader) Size(s Selection) int64 {
	if s.At.IsZero() && slices.Equal(s.Shelves, []client.Shelf{client.Live}) {
		return r.sumUnder(s.Path).Bytes
	}
	filter, args := s.filter()
	from, to := inside(s.Path)
	return scalar[int64](r, `SELECT coalesce(sum(size), 0) FROM files WHERE `+filter+` AND (path = ? OR path >= ? AND path < ?)`, append(args, s.Path, from, to)...)
}
