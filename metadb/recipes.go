package metadb

import (
	"math"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
)

// Evicted is the Unit of evicted files.
const Evicted Unit = -math.MaxInt64

const (
	evictedUnit = `-9223372036854775807`
	// derived picks the records that a recipe made, by their index.
	derived = `recipe > 0`
	evicted = derived + ` AND unit = ` + evictedUnit
	// held lists what evicted files are made from, which has to stay whatever its shelf.
	held = `WITH direct AS (SELECT file FROM needs WHERE recipe IN (SELECT recipe FROM files WHERE ` + evicted + `))
		SELECT file FROM direct UNION SELECT file FROM needs WHERE recipe IN direct`
)

// extra is the part of a record that most records lack.
type extra struct {
	Made   journal.Made    `json:"made,omitzero"`
	Pinned bool            `json:"pinned,omitzero"`
	Recipe *journal.Recipe `json:"recipe,omitzero"`
}

func extraOf(f *journal.File) extra { return extra{f.Made, f.Pinned, f.Recipe} }

func (tx *Tx) indexRecipe(id client.FileID, recipe *journal.Recipe) {
	key := recipe.Key()
	tx.exec(`INSERT INTO recipes VALUES (?1, ?2, ?3 AND NOT EXISTS (SELECT 1 FROM approvals WHERE key = ?2))`, id, key[:], !recipe.IsFolder())
	inChunks(recipe.Needs(), fileArg, func(marks string, args []any) {
		tx.exec(`INSERT INTO needs SELECT ?, column1 FROM (VALUES `+marks+`)`, append([]any{id}, args...)...)
	})
}

func (tx *Tx) unindexRecipe(id client.FileID) {
	tx.exec(`DELETE FROM recipes WHERE id = ?`, id)
	tx.exec(`DELETE FROM needs WHERE recipe = ?`, id)
}

// HasRecipes reports whether there are any.
func (r *Reader) HasRecipes() bool { return scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM recipes)`) }

// Record finds a record by id.
func (r *Reader) Record(id client.FileID) (Record, bool) {
	return firstOf(r.records(nil, `id = ?`, id))
}

// RecipesWithKey lists the recipes that do the same, the latest first.
func (r *Reader) RecipesWithKey(key blob.Hash) []Record {
	return r.records(nil, `id IN (SELECT id FROM recipes WHERE key = ?) ORDER BY id DESC`, key[:])
}

// RecipesAfter returns a page of the recipes, in order of id.
func (r *Reader) RecipesAfter(after client.FileID, limit int) []Record {
	return r.records(nil, `id IN (SELECT id FROM recipes WHERE id > ? ORDER BY id LIMIT ?) ORDER BY id`, after, limit)
}

// RecipesUnder lists the recipes that made the live files at or below a path.
func (r *Reader) RecipesUnder(path client.Path) []client.FileID {
	from, to := inside(path)
	return column[client.FileID](r, `SELECT DISTINCT recipe FROM files WHERE `+derived+` AND shelf = 0 AND (path = ? OR path >= ? AND path < ?) ORDER BY 1`, path, from, to)
}

// MadeUnder lists the live files at or below a path that a recipe made, in order of path.
func (r *Reader) MadeUnder(path client.Path) []Record { return r.liveUnder(path, `recipe != 0`) }

// PinnedUnder lists the live records at or below a path that carry a pin.
func (r *Reader) PinnedUnder(path client.Path) []Record {
	return r.liveUnder(path, `extra ->> 'pinned'`)
}

func (r *Reader) liveUnder(path client.Path, condition string) []Record {
	from, to := inside(path)
	return r.records(nil, `extra IS NOT NULL AND path >= ?1 AND path < ?3 AND (path = ?1 OR path >= ?2) AND shelf = 0 AND `+condition+` ORDER BY path`, path, from, to)
}

// Products lists the records that a recipe made, on any shelf, oldest first.
func (r *Reader) Products(recipe client.FileID) []Record {
	return r.records(nil, derived+` AND recipe = ? ORDER BY id`, recipe)
}

// Consumers lists the recipes that read a record.
func (r *Reader) Consumers(id client.FileID) []client.FileID {
	return column[client.FileID](r, `SELECT recipe FROM needs WHERE file = ?`, id)
}

// Derivations lists every record that a recipe made or reads, and the recipes.
func (r *Reader) Derivations() []Record {
	return r.records(nil, `id IN (SELECT id FROM files WHERE `+derived+` UNION ALL SELECT file FROM needs UNION ALL SELECT id FROM recipes) ORDER BY id`)
}

// EvictedRecords lists the evicted records, on any shelf.
func (r *Reader) EvictedRecords() []Record { return r.records(nil, evicted) }

// EvictedUnder lists the live files of a rule that are evicted.
func (r *Reader) EvictedUnder(rule string, limit int) []Record {
	return r.records(nil, evicted+` AND shelf = 0 AND rule = ? LIMIT ?`, rule, limit)
}

// EvictedTotals sums up the evicted records.
func (r *Reader) EvictedTotals() []Total {
	return r.totals(`tallies WHERE unit = ` + evictedUnit + ` ORDER BY rule`)
}

// CountHeld counts the records at or below a path that evicted files are made from.
// Those that lie there too do not count as a reason, since they go with them.
func (r *Reader) CountHeld(path client.Path) int64 {
	from, to := inside(path)
	return scalar[int64](r, `WITH RECURSIVE kept(id) AS (
			SELECT id FROM files WHERE `+evicted+` AND NOT (path = ?1 OR path >= ?2 AND path < ?3)
			UNION SELECT recipe FROM files JOIN kept USING (id) WHERE unit = `+evictedUnit+`
			UNION SELECT file FROM needs JOIN kept ON recipe = kept.id)
		SELECT count(*) FROM kept CROSS JOIN files USING (id) WHERE shelf = 0 AND (path = ?1 OR path >= ?2 AND path < ?3)`, path, from, to)
}

// IdleFloors returns a page of the records whose floor no evicted file relies on any more.
func (r *Reader) IdleFloors(limit int) []Record {
	return r.records(nil, `copies & 65280 AND id NOT IN (`+held+`) LIMIT ?`, limit)
}

// IdleRecipes returns a page of the recipes that have no files left, and that no other reads.
func (r *Reader) IdleRecipes(limit int) []client.FileID {
	return column[client.FileID](r, `SELECT id FROM recipes r WHERE NOT EXISTS (SELECT 1 FROM files WHERE `+derived+` AND recipe = r.id)
		AND NOT EXISTS (SELECT 1 FROM needs WHERE file = r.id) LIMIT ?`, limit)
}

// MadeFrom lists the records that are made straight from one of these.
func (r *Reader) MadeFrom(ids []client.FileID) []Record {
	return r.records(nil, derived+` AND recipe IN (WITH direct AS (SELECT recipe FROM needs WHERE file IN (SELECT value FROM json_each(?)))
		SELECT recipe FROM direct UNION SELECT recipe FROM needs WHERE file IN direct)`, r.encodeIDs(ids))
}

func (r *Reader) encodeIDs(ids []client.FileID) string {
	numbers := make([]int64, len(ids))
	for i, id := range ids {
		numbers[i] = int64(id)
	}
	return r.encode(numbers)
}

// SharedContents is those that a recipe made, and that a record without one holds too.
// Evicting them would free nothing.
func (r *Reader) SharedContents() map[blob.Hash]bool {
	shared := map[blob.Hash]bool{}
	for _, hash := range column[[]byte](r, `SELECT sha256 FROM (SELECT id, sha256, unit, start FROM files WHERE `+derived+` AND unit NOT IN (0, `+evictedUnit+`) GROUP BY sha256) f
		WHERE EXISTS (SELECT 1 FROM files o WHERE o.unit = f.unit AND o.unit > 0 AND o.start = f.start AND o.recipe = 0)
			OR EXISTS (SELECT 1 FROM segments a JOIN segments b USING (blob) JOIN files o ON o.id = b.file
				WHERE a.file = f.id AND a.position = 0 AND o.recipe = 0 AND o.sha256 = f.sha256)`) {
		shared[blob.Hash(hash)] = true
	}
	return shared
}

// Pending lists the recipes that wait for approval.
func (r *Reader) Pending() []client.FileID {
	return column[client.FileID](r, `SELECT id FROM recipes WHERE pending ORDER BY id`)
}

// CountPending counts the recipes that wait for approval.
func (r *Reader) CountPending() int64 {
	return scalar[int64](r, `SELECT count(*) FROM recipes WHERE pending`)
}

// IsPending reports whether a recipe waits for approval.
func (r *Reader) IsPending(id client.FileID) bool {
	return scalar[bool](r, `SELECT pending FROM recipes WHERE id = ?`, id)
}

// ApproveKey lets the recipes with this key run, those to come too.
func (tx *Tx) ApproveKey(key blob.Hash) {
	tx.exec(`INSERT OR IGNORE INTO approvals VALUES (?)`, key[:])
	tx.exec(`UPDATE recipes SET pending = 0 WHERE key = ? AND pending`, key[:])
}

// Approve lets a recipe run.
func (tx *Tx) Approve(id client.FileID) {
	if key := scalar[[]byte](tx.Reader, `SELECT key FROM recipes WHERE id = ? AND pending`, id); key != nil {
		tx.ApproveKey(blob.Hash(key))
	}
}

// ForgetGone drops what the catalog noted about records that have left it.
func (tx *Tx) ForgetGone() {
	tx.exec(`DELETE FROM reads WHERE file NOT IN (SELECT id FROM files WHERE ` + derived + `)`)
	tx.exec(`DELETE FROM mishaps WHERE file NOT IN (SELECT id FROM files WHERE ` + derived + `)`)
}

// readMemory is how fast reads are forgotten. It also makes their sum a rate by the month.
const readMemory = 30 * 24 * time.Hour

func fade(rate float64, since, now time.Time) float64 {
	return rate * math.Exp(-max(now.Sub(since).Seconds(), 0)/readMemory.Seconds())
}

// Derived picks out the records that a recipe made.
func (r *Reader) Derived(ids []client.FileID) []client.FileID {
	if !r.HasRecipes() {
		return nil
	}
	return column[client.FileID](r, `SELECT id FROM files WHERE id IN (SELECT value FROM json_each(?)) AND +recipe > 0`, r.encodeIDs(ids))
}

// CountRead notes that a file was read.
func (tx *Tx) CountRead(id client.FileID) {
	var rate float64
	var since int64
	tx.each(`SELECT rate, time FROM reads WHERE file = ?`, []any{id}, func() {}, &rate, &since)
	tx.exec(`REPLACE INTO reads VALUES (?, ?, ?)`, id, fade(rate, moment(since), tx.now)+1, nanos(tx.now))
}

// ReadRates returns how often a month each file has been read of late.
func (r *Reader) ReadRates(now time.Time) map[client.FileID]float64 {
	rates := map[client.FileID]float64{}
	var id, since int64
	var rate float64
	r.each(`SELECT file, rate, time FROM reads`, nil, func() { rates[client.FileID(id)] = fade(rate, moment(since), now) }, &id, &rate, &since)
	return rates
}
