package metadb

import (
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/policies"
)

// Most files are live, stored and nothing more. Those are summed in bulk, and
// only the rest, which indexes find, are looked at one by one.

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
	// Child is the name in the folder, Itself, or empty for what lies outside it.
	Child  client.Path
	Demand policies.Demand
	Class  Class
	Unit   Unit
	Sum
}

// Exceptions sums the files that are not live, are evicted, or have a blob in
// one of the groups, by the folder's subfolders.
func (r *Reader) Exceptions(folder client.Path, e Expiry, groups []GroupID) []Share {
	from, to := inside(folder)
	var shares []Share
	var s Share
	r.each(`WITH chosen AS (SELECT id FROM blobs WHERE grp IN (SELECT value FROM json_each(?6)))
		SELECT CASE WHEN path = ?5 THEN '.' WHEN path < ?3 OR path >= ?4 THEN '' WHEN instr(rest, x'2f') = 0 THEN '.'
			ELSE substr(rest, 1, instr(rest, x'2f') - 1) END, rule, copies, `+classOf+`, unit, count(*), sum(size)
		FROM (SELECT *, substr(CAST(path AS BLOB), length(CAST(?3 AS BLOB)) + 1) AS rest FROM files WHERE kind != 2 AND +shelf < 3 AND id IN (
			SELECT id FROM files WHERE shelf > 0 UNION ALL SELECT id FROM files WHERE `+evicted+`
			UNION ALL SELECT id FROM files WHERE unit IN chosen AND unit > 0 UNION ALL SELECT file FROM segments WHERE blob IN chosen))
		GROUP BY 1, 2, 3, 4, 5`,
		[]any{nanos(e.Trash), nanos(e.Versions), from, to, folder, r.encode(groups)}, func() { shares = append(shares, s) },
		(*string)(&s.Child), &s.Demand.Rule, (*counts)(&s.Demand), &s.Class, &s.Unit, &s.Files, &s.Bytes)
	return shares
}

// Occupancy is how much of some data blobs files use, and how much more the
// trash and earlier versions retain. The rest is reclaimable. Either every one
// of the blobs is wholly in use, or there is only one.
type Occupancy struct {
	Group           GroupID
	Blobs, Size     int64
	InUse, Retained int64
}

// Occupancies covers every data blob that a record names.
func (r *Reader) Occupancies(e Expiry) []Occupancy {
	var all []Occupancy
	var o Occupancy
	apart := map[GroupID]Occupancy{}
	r.each(`WITH doubted(id) AS MATERIALIZED (SELECT id FROM blobs WHERE dead > 0 UNION ALL SELECT unit FROM files WHERE shelf > 0
			UNION ALL SELECT blob FROM segments WHERE file IN (SELECT id FROM files WHERE shelf > 0))
		SELECT b.grp, 1, b.size, min(b.size, sum(iif(class = 0, coalesce(bytes, b.size), 0)) + 1024 * max(class = 0)),
			min(b.size, sum(iif(class < 2, coalesce(bytes, b.size), 0)) + 1024 * max(class < 2))
		FROM (SELECT unit AS blob, min(`+classOf+`) AS class, iif(start > 0, `+footprint+`, NULL) AS bytes FROM files
				WHERE unit IN doubted AND unit > 0 GROUP BY unit, start
			UNION ALL SELECT s.blob, min(`+classOf+`), NULL FROM segments s CROSS JOIN files f ON f.id = s.file WHERE s.blob IN doubted GROUP BY s.blob)
		JOIN blobs b ON b.id = blob GROUP BY b.id`, []any{nanos(e.Trash), nanos(e.Versions)}, func() {
		o.Retained -= o.InUse
		all, apart[o.Group] = append(all, o), Occupancy{Blobs: apart[o.Group].Blobs + 1, Size: apart[o.Group].Size + o.Size}
	}, &o.Group, &o.Blobs, &o.Size, &o.InUse, &o.Retained)
	for _, g := range r.Groups() {
		if blobs, size := g.Blobs-apart[g.ID].Blobs, g.Bytes-apart[g.ID].Size; !g.Journal && len(g.Demands) > 0 && blobs > 0 {
			all = append(all, Occupancy{Group: g.ID, Blobs: blobs, Size: size, InUse: size})
		}
	}
	return all
}

// CountExpired counts the files and links that have expired.
func (r *Reader) CountExpired(e Expiry) int64 {
	return scalar[int64](r, `SELECT count(*) FROM files WHERE shelf > 0 AND kind != 2 AND `+classOf+` = 2`, nanos(e.Trash), nanos(e.Versions))
}
