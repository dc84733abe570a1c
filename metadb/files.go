package metadb

import (
	"cmp"
	"database/sql"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

// The catalog stores a kind or a shelf as its place in these lists.
var (
	kinds   = []client.Kind{client.KindFile, client.KindLink, client.KindFolder}
	shelves = []client.Shelf{client.Live, client.Trash, client.Version, client.Recipes}
)

// Unit is what a file's safety depends on. It is the BlobID of a file with one
// extent, negative for a file with several, and zero for one with none,
// unless that is Evicted.
type Unit int64

// Record is a file as the catalog has it. Its Extents are filled in by Locate.
type Record struct {
	journal.File
	Rule  string
	Entry BlobID
	Unit  Unit
	start int64
}

// Demand is what the record wants of its blobs.
func (r Record) Demand() policies.Demand { return demandOf(r.Rule, &r.File) }

func demandOf(rule string, f *journal.File) policies.Demand {
	return policies.Demand{Rule: rule, Copies: f.Copies, Floor: f.Floor, Derived: f.Made.Proof.Holds(), At: policies.ListSites(f.Sites)}
}

func fileArg(id client.FileID) any { return int64(id) }
func pathArg(p client.Path) any    { return string(p) }

func (r *Reader) records(into []Record, where string, args ...any) []Record {
	var f Record
	var kind, shelf, mode, uid, gid, seconds, nanoseconds, added, retired int64
	var hash, target, rare sql.RawBytes
	var wanted counts
	r.each(`SELECT id, path, kind, shelf, size, sha256, mode, uid, gid, mtime, mtime_ns, target, rule, copies, added, retired, entry, unit, start,
		`+metaText+`, extra FROM files WHERE `+where, args, func() {
		copy(f.SHA256[:], hash)
		f.Kind, f.Shelf, f.Target, f.Copies = kinds[kind], shelves[shelf], client.Path(target), wanted.Copies
		var x extra
		if len(rare) > 0 {
			x = decode[extra](r, string(rare))
		}
		f.Made, f.Pinned, f.Recipe, f.Floor, f.Evicted = x.Made, x.Pinned, x.Recipe, wanted.Floor, f.Unit == Evicted
		if f.Sites = nil; wanted.At != "" {
			f.Sites = slices.Collect(wanted.At.All())
		}
		f.Mode, f.UID, f.GID = uint32(mode), uint32(uid), uint32(gid)
		f.MTime, f.Added, f.Retired = time.Unix(seconds, nanoseconds).UTC(), moment(added), moment(retired)
		into = append(into, f)
	}, (*int64)(&f.ID), (*string)(&f.Path), &kind, &shelf, &f.Size, &hash, &mode, &uid, &gid, &seconds, &nanoseconds, &target,
		&f.Rule, &wanted, &added, &retired, (*int64)(&f.Entry), (*int64)(&f.Unit), &f.start, (*string)(&f.Meta), &rare)
	return into
}

// Locate fills in the records' extents, and returns the blobs that they name.
func (r *Reader) Locate(records []Record) map[blob.Hash]Blob {
	blobs, byUnit := map[blob.Hash]Blob{}, map[Unit]blob.Hash{}
	for i := range records {
		f := &records[i]
		f.Extents = nil
		switch {
		case f.Unit > 0:
			hash, seen := byUnit[f.Unit]
			if !seen {
				b, _ := r.Blob(BlobID(f.Unit))
				hash, byUnit[f.Unit], blobs[b.Hash] = b.Hash, b.Hash, b
			}
			f.Extents = []journal.Extent{{Blob: hash, Offset: f.start, Length: f.Size}}
		case f.Unit < 0:
			for _, id := range column[BlobID](r, `SELECT blob FROM segments WHERE file = ? ORDER BY position`, f.ID) {
				b, _ := r.Blob(id)
				blobs[b.Hash] = b
				f.Extents = append(f.Extents, journal.Extent{Blob: b.Hash, Length: b.Size})
			}
		}
	}
	return blobs
}

// Records finds records by id, in order of id.
func (r *Reader) Records(ids []client.FileID) []Record {
	records := make([]Record, 0, len(ids))
	inChunks(ids, fileArg, func(marks string, args []any) { records = r.records(records, `id IN (`+marks+`)`, args...) })
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.ID, b.ID) })
	return records
}

// LiveAt finds the live records at these paths.
func (r *Reader) LiveAt(paths []client.Path) map[client.Path]*Record {
	var records []Record
	inChunks(paths, pathArg, func(marks string, args []any) {
		records = r.records(records, `path IN (`+marks+`) AND shelf = 0`, args...)
	})
	found := make(map[client.Path]*Record, len(records))
	for i := range records {
		found[records[i].Path] = &records[i]
	}
	return found
}

// Occupied picks out the paths that have something live below them.
func (r *Reader) Occupied(paths []client.Path) map[client.Path]bool {
	occupied := map[client.Path]bool{}
	inChunks(paths, pathArg, func(marks string, args []any) {
		for _, p := range column[client.Path](r, `SELECT column1 FROM (VALUES `+marks+`) WHERE EXISTS
			(SELECT 1 FROM files WHERE path > column1 || '/' AND path < column1 || '0' AND shelf = 0)`, args...) {
			occupied[p] = true
		}
	})
	return occupied
}

// InEntry lists the records that an entry holds the latest state of.
func (r *Reader) InEntry(entry BlobID) []Record { return r.records(nil, `entry = ?`, entry) }

// InPack lists the records that are members of a pack.
func (r *Reader) InPack(pack BlobID) []Record {
	return r.records(nil, `unit = ? AND unit > 0 AND start > 0 ORDER BY start`, pack)
}

// Using lists some of the records that need a blob.
func (r *Reader) Using(id BlobID, limit int) []Record {
	return r.records(r.records(nil, `unit = ? AND unit > 0 LIMIT ?`, id, limit),
		`id IN (SELECT file FROM segments WHERE blob = ?) LIMIT ?`, id, limit)
}

// Expired returns a page of the records that left the live shelf for this one
// no later than a time, and that no evicted file is made from.
func (r *Reader) Expired(shelf client.Shelf, by time.Time, limit int) []client.FileID {
	return column[client.FileID](r, `SELECT id FROM files WHERE shelf = ? AND shelf > 0 AND retired <= ? AND id NOT IN (`+held+`) LIMIT ?`, slices.Index(shelves, shelf), nanos(by), limit)
}

// Misruled looks at a page of records, and returns those whose rule is not the
// one that ruleOf gives, and the last id that it saw.
func (r *Reader) Misruled(after client.FileID, limit int, ruleOf func(client.Path, client.Kind) string) (ids []client.FileID, last client.FileID) {
	var path client.Path
	var kind int
	var rule string
	r.each(`SELECT id, path, kind, rule FROM files WHERE id > ? ORDER BY id LIMIT ?`, []any{after, limit}, func() {
		if ruleOf(path, kinds[kind]) != rule {
			ids = append(ids, last)
		}
	}, (*int64)(&last), (*string)(&path), &kind, &rule)
	return ids, last
}

// Contested lists the live records that share their path with another, the
// latest of each path first. Only a partial or forked journal leads to that.
func (r *Reader) Contested() []Record {
	return r.records(nil, `shelf = 0 AND path IN (SELECT path FROM files GROUP BY path HAVING count(*) > 1)
		AND EXISTS (SELECT 1 FROM files o WHERE o.path = files.path AND o.shelf = 0 AND o.id != files.id) ORDER BY path, added DESC, id DESC`)
}

// Unheld picks out the records that no evicted file is made from.
func (r *Reader) Unheld(ids []client.FileID) []client.FileID {
	return column[client.FileID](r, `SELECT value FROM json_each(?) WHERE value NOT IN (`+held+`)`, r.encodeIDs(ids))
}

// VersionedAt lists every record, on any shelf, at those of the paths that have earlier versions.
func (r *Reader) VersionedAt(paths []client.Path) []Record {
	var records []Record
	if scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM files WHERE shelf = 2 AND shelf > 0)`) {
		inChunks(paths, pathArg, func(marks string, args []any) {
			records = r.records(records, `path IN (SELECT path FROM files WHERE path IN (`+marks+`) AND +shelf = 2) AND +shelf < 3`, args...)
		})
	}
	return records
}
