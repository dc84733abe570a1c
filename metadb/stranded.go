package metadb

import (
	"time"

	"github.com/gems-archive/gems/client"
)

// Mishap is why a file's last trial or rebuild failed.
type Mishap struct {
	Reason string
	Time   time.Time
}

// Mishaps returns every mishap, by file.
func (r *Reader) Mishaps() map[client.FileID]Mishap {
	mishaps := map[client.FileID]Mishap{}
	var id, when int64
	var reason string
	r.each(`SELECT file, reason, time FROM mishaps`, nil, func() { mishaps[client.FileID(id)] = Mishap{reason, moment(when)} }, &id, &reason, &when)
	return mishaps
}

// SetMishap records why a file could not be rebuilt, or with no reason that it could.
func (tx *Tx) SetMishap(id client.FileID, reason string) {
	if reason == "" {
		tx.exec(`DELETE FROM mishaps WHERE file = ?`, id)
	} else {
		tx.exec(`REPLACE INTO mishaps VALUES (?, ?, ?)`, id, reason, nanos(tx.now))
	}
}

// unitsIn lists the units that have a blob in one of the groups of the first parameter.
const unitsIn = `WITH doomed AS (SELECT id FROM blobs WHERE grp IN (SELECT value FROM json_each(?1)))
	SELECT id FROM doomed UNION SELECT -file FROM segments WHERE blob IN doomed`

// DerivedIn lists the records with a recipe that have a blob in one of the groups,
// and that are live or needed by an evicted file.
func (r *Reader) DerivedIn(groups []GroupID) []Record {
	if len(groups) == 0 {
		return nil
	}
	return r.records(nil, derived+` AND +unit IN (`+unitsIn+`) AND (shelf = 0 OR id IN (`+held+`))`, r.encode(groups))
}

// Orphans lists the evicted records whose recipe, or one of whose inputs, the
// catalog lacks. Only a partial journal leads to that.
func (r *Reader) Orphans() []client.FileID {
	return column[client.FileID](r, `WITH lacking AS (SELECT recipe FROM needs WHERE NOT EXISTS (SELECT 1 FROM files WHERE id = file))
		SELECT id FROM files WHERE `+evicted+` AND (recipe NOT IN (SELECT id FROM recipes) OR recipe IN lacking
			OR recipe IN (SELECT recipe FROM needs WHERE file IN lacking))`)
}

// Obstacle is why an evicted file cannot be rebuilt. The worst comes first.
type Obstacle int

// The obstacles.
const (
	// InputLost: a stored file that it is made from has no good copy in reach.
	InputLost Obstacle = iota + 1
	// RebuildFailed: it has a Mishap, or a file that it is made from has.
	RebuildFailed
	// Unapproved: a recipe on the way waits for approval.
	Unapproved
)

// Stranded is an evicted record that cannot be rebuilt now.
type Stranded struct {
	Path     client.Path
	Rule     string
	Size     int64
	Live     bool
	Obstacle Obstacle
}

// Stranded finds them, given the groups that have no good copy in reach.
func (r *Reader) Stranded(lost []GroupID) map[client.FileID]Stranded {
	if len(lost) == 0 && !scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM mishaps) OR EXISTS (SELECT 1 FROM recipes WHERE pending)`) {
		return nil
	}
	stranded := map[client.FileID]Stranded{}
	var id int64
	var s Stranded
	r.each(`WITH RECURSIVE blocked(id, obstacle) AS (
			SELECT id, 1 FROM files WHERE ?1 != '[]' AND id IN (SELECT file FROM needs) AND shelf < 3 AND +unit IN (`+unitsIn+`)
			UNION SELECT file, 2 FROM mishaps CROSS JOIN files ON id = file WHERE unit = `+evictedUnit+`
			UNION SELECT id, 3 FROM recipes WHERE pending
			UNION SELECT recipe, obstacle FROM blocked CROSS JOIN needs ON file = blocked.id
			UNION SELECT files.id, obstacle FROM blocked CROSS JOIN files ON recipe = blocked.id WHERE `+evicted+`)
		SELECT id, path, rule, size, shelf = 0, min(obstacle) FROM blocked CROSS JOIN files USING (id) WHERE unit = `+evictedUnit+` GROUP BY id`,
		[]any{r.encode(lost)}, func() { stranded[client.FileID(id)] = s }, &id, (*string)(&s.Path), &s.Rule, &s.Size, &s.Live, &s.Obstacle)
	return stranded
}
