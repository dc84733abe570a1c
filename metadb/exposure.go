package metadb

import "github.com/gems-archive/gems/client"

// BlobsUnder returns the blobs of the live files at or below a path, with their groups.
func (r *Reader) BlobsUnder(path client.Path) map[BlobID]GroupID {
	from, to := inside(path)
	blobs := map[BlobID]GroupID{}
	var id BlobID
	var group GroupID
	r.each(`WITH units AS (SELECT DISTINCT unit FROM files WHERE shelf = 0 AND (path = ? OR path >= ? AND path < ?))
		SELECT id, grp FROM blobs WHERE id IN (SELECT unit FROM units UNION SELECT blob FROM segments WHERE file IN (SELECT -unit FROM units))`,
		[]any{path, from, to}, func() { blobs[id] = group }, &id, &group)
	return blobs
}

// PathsIn returns a page of the live files that have a blob in one of the groups, in order of path.
func (r *Reader) PathsIn(groups []GroupID, after client.Path, limit int) []client.Path {
	return column[client.Path](r, `WITH doomed AS (SELECT id FROM blobs WHERE grp IN (SELECT value FROM json_each(?)))
		SELECT path FROM files WHERE path > ? AND shelf = 0 AND +unit IN (SELECT id FROM doomed UNION SELECT -file FROM segments WHERE blob IN doomed)
		ORDER BY path LIMIT ?`, r.encode(groups), after, limit)
}
