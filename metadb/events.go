package metadb

import (
	"database/sql"
	"slices"

	"github.com/gems-archive/gems/client"
)

// MaxEvents bounds the log. The oldest events make way.
const MaxEvents = 200_000

// Event is a line of the log. One about a folder touched only the records with
// ids from First to Last.
type Event struct {
	client.Event
	First, Last client.FileID
}

// Log adds an event, dated now.
func (tx *Tx) Log(e Event) {
	var path, hash any
	if e.Last != 0 {
		path = string(e.Path)
	}
	if !e.Blob.IsZero() {
		hash = e.Blob[:]
	}
	id := scalar[int64](tx.Reader, `INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`,
		nanos(tx.now), e.Actor, e.Action, path, e.First, e.Last, hash, e.Store, e.Reason)
	if id > MaxEvents {
		tx.exec(`DELETE FROM events WHERE id <= ?`, id-MaxEvents)
	}
}

// Events returns the last events that touched a path, what lies below it or the
// blobs of either, oldest first.
func (r *Reader) Events(path client.Path, limit int) []client.Event {
	from, to := inside(path)
	var events []client.Event
	var e client.Event
	var when int64
	var at, hash sql.RawBytes
	r.each(`WITH mine AS MATERIALIZED (SELECT id, unit FROM files WHERE ?1 != '' AND (path = ?1 OR path >= ?2 AND path < ?3)),
			bounds AS MATERIALIZED (SELECT min(id) AS low, max(id) AS high FROM mine)
		SELECT time, actor, action, path, blob, store, reason FROM events e
		WHERE ?1 = '' OR e.path = ?1 OR e.path >= ?2 AND e.path < ?3
			OR e.path IS NOT NULL AND iif(EXISTS (SELECT 1 FROM mine),
				EXISTS (SELECT 1 FROM files f WHERE f.id BETWEEN max(first_file, (SELECT low FROM bounds)) AND min(last_file, (SELECT high FROM bounds))
					AND +f.id IN (SELECT id FROM mine)
					AND (e.path = '' OR action = 'added' OR f.path >= e.path || '/' AND f.path < e.path || '0')),
				?1 >= e.path || '/' AND ?1 < e.path || '0')
			OR e.blob IN (SELECT hash FROM blobs WHERE id IN (SELECT unit FROM mine UNION SELECT blob FROM segments WHERE file IN (SELECT id FROM mine)))
		ORDER BY e.id DESC LIMIT ?4`, []any{path, from, to, limit}, func() {
		e.Time, e.Path, e.Blob = moment(when), client.Path(at), client.Hash{}
		copy(e.Blob[:], hash)
		events = append(events, e)
	}, &when, &e.Actor, &e.Action, &at, &hash, &e.Store, &e.Reason)
	slices.Reverse(events)
	return events
}
