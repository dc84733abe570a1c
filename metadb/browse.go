package metadb

import (
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/policies"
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
	filter, args := s.filter()
	from, to := inside(s.Path)
	return scalar[int64](r, `SELECT coalesce(sum(size), 0) FROM files WHERE `+filter+` AND (path = ? OR path >= ? AND path < ?)`, append(args, s.Path, from, to)...)
}

// Expiry has the times up to which the trash and earlier versions have expired.
type Expiry struct{ Trash, Versions time.Time }

// Class is what a record's bytes are kept for.
type Class int

// The classes, the strongest claim first.
const (
	InUse Class = iota
	Retained
	Lapsed
)

const classOf = `CASE WHEN shelf = 0 THEN 0 WHEN shelf = 3 OR retired > iif(shelf = 1, ?1, ?2) OR id IN (` + held + `) THEN 1 ELSE 2 END`

// Share is the files of one folder, demand, class and unit.
type Share struct {
	// Child is the name in the folder, or empty for what lies outside it.
	Child        client.Path
	Demand       policies.Demand
	Class        Class
	Unit         Unit
	Files, Bytes int64
}

// Shares sums every file, by the folder's subfolders. Files directly in the
// folder have the child ".".
func (r *Reader) Shares(folder client.Path, e Expiry) []Share {
	from, to := inside(folder)
	var shares []Share
	var s Share
	r.each(`SELECT CASE WHEN path = ?5 THEN '.' WHEN path < ?3 OR path >= ?4 THEN '' WHEN instr(rest, x'2f') = 0 THEN '.'
			ELSE substr(rest, 1, instr(rest, x'2f') - 1) END, rule, copies, `+classOf+`, unit, count(*), sum(size)
		FROM (SELECT *, substr(CAST(path AS BLOB), length(CAST(?3 AS BLOB)) + 1) AS rest FROM files WHERE kind != 2 AND shelf < 3) GROUP BY 1, 2, 3, 4, 5`,
		[]any{nanos(e.Trash), nanos(e.Versions), from, to, folder}, func() { shares = append(shares, s) },
		(*string)(&s.Child), &s.Demand.Rule, (*counts)(&s.Demand), &s.Class, &s.Unit, &s.Files, &s.Bytes)
	return shares
}

// Occupancy is how much of a data blob files use, and how much more the trash
// and earlier versions retain. The rest of it is reclaimable.
type Occupancy struct {
	Blob            BlobID
	Group           GroupID
	Size            int64
	InUse, Retained int64
}

// Occupancies covers every data blob that a record names.
func (r *Reader) Occupancies(e Expiry) []Occupancy {
	var all []Occupancy
	var o Occupancy
	r.each(`SELECT b.id, b.grp, b.size, min(b.size, sum(iif(class = 0, coalesce(bytes, b.size), 0)) + 1024 * max(class = 0)),
			min(b.size, sum(iif(class < 2, coalesce(bytes, b.size), 0)) + 1024 * max(class < 2))
		FROM (SELECT unit AS blob, min(`+classOf+`) AS class, iif(start > 0, `+footprint+`, NULL) AS bytes FROM files WHERE unit > 0 GROUP BY unit, start
			UNION ALL SELECT s.blob, min(`+classOf+`), NULL FROM segments s JOIN files f ON f.id = s.file GROUP BY s.blob)
		JOIN blobs b ON b.id = blob GROUP BY b.id`, []any{nanos(e.Trash), nanos(e.Versions)}, func() {
		o.Retained -= o.InUse
		all = append(all, o)
	}, &o.Blob, &o.Group, &o.Size, &o.InUse, &o.Retained)
	return all
}

// CountExpired counts the files and links that have expired.
func (r *Reader) CountExpired(e Expiry) int64 {
	return scalar[int64](r, `SELECT count(*) FROM files WHERE shelf > 0 AND kind != 2 AND `+classOf+` = 2`, nanos(e.Trash), nanos(e.Versions))
}
