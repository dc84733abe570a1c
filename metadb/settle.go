package metadb

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/policies"
)

// Tx is a transaction that writes. Groups and totals are brought up to date
// once, when it ends, so that a thousand files in one pack cost one update.
type Tx struct {
	*Reader
	now time.Time
	// dirty holds the blobs to regroup: true if their files changed, and not only their copies.
	dirty   map[BlobID]bool
	deltas  map[tallyKey]tally
	folders map[client.Path]Sum
	boosts  map[BlobID]bool
	// damaged has the bytes that each store was found to have lost.
	damaged map[policies.StoreID]int64
	// metas has the sets of metadata that removed records used.
	metas map[int64]bool
}

type tallyKey struct {
	unit   Unit
	demand policies.Demand
	shelf  int
}

type tally struct{ files, bytes int64 }

func newTx(r *Reader, now time.Time) *Tx {
	return &Tx{
		Reader: r, now: now, dirty: map[BlobID]bool{}, deltas: map[tallyKey]tally{}, folders: map[client.Path]Sum{},
		boosts: map[BlobID]bool{}, damaged: map[policies.StoreID]int64{}, metas: map[int64]bool{},
	}
}

func (tx *Tx) recount(ids ...BlobID) {
	for _, id := range ids {
		if !tx.dirty[id] {
			tx.dirty[id] = false
		}
	}
}

func (tx *Tx) redemand(ids ...BlobID) {
	for _, id := range ids {
		tx.dirty[id] = true
	}
}

func (tx *Tx) count(key tallyKey, path client.Path, files, bytes int64) {
	t := tx.deltas[key]
	tx.deltas[key] = tally{t.files + files, t.bytes + bytes}
	if shelves[key.shelf] == client.Live {
		tx.countInFolder(path, Sum{files, bytes})
	}
}

func (tx *Tx) settle() {
	reshape := map[Unit]bool{}
	for key, delta := range tx.deltas {
		tx.exec(`INSERT INTO tallies (unit, rule, copies, shelf, files, bytes) VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET files = files + excluded.files, bytes = bytes + excluded.bytes`,
			key.unit, key.demand.Rule, packCounts(key.demand), key.shelf, delta.files, delta.bytes)
		reshape[key.unit] = true
	}
	for unit := range reshape {
		tx.exec(`DELETE FROM tallies WHERE unit = ? AND files = 0`, unit)
		if unit > 0 {
			tx.redemand(BlobID(unit))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(tx.dirty)) {
		if tx.regroup(id, tx.dirty[id]) {
			reshape[Unit(id)] = true
			for _, unit := range column[Unit](tx.Reader, `SELECT -file FROM segments WHERE blob = ?`, id) {
				reshape[unit] = true
			}
		}
	}
	for unit := range reshape {
		query := `SELECT grp FROM blobs WHERE id = ?`
		if unit < 0 {
			query = `SELECT DISTINCT b.grp FROM segments s JOIN blobs b ON b.id = s.blob WHERE s.file = -? ORDER BY 1`
		}
		shape := tx.encode(column[GroupID](tx.Reader, query, unit))
		tx.exec(`UPDATE tallies SET shape = ?1 WHERE unit = ?2 AND shape != ?1`, shape, unit)
	}
	if len(tx.dirty) > 0 {
		tx.exec(`DELETE FROM groups WHERE blobs = 0`)
	}
	for id, bytes := range tx.damaged {
		tx.ChangeStore(id, func(s *Store) { s.History.Damaged += bytes })
	}
	tx.settleFolders()
	tx.releaseMetas(slices.Collect(maps.Keys(tx.metas)))
	clear(tx.metas)
	clear(tx.damaged)
	clear(tx.deltas)
	clear(tx.dirty)
}

// regroup puts a blob into the group that fits it now, and reports whether it moved.
func (tx *Tx) regroup(id BlobID, filesChanged bool) bool {
	b, ok := tx.Blob(id)
	if !ok {
		return false
	}
	h := policies.Holding{Demands: b.Demands, Fence: b.Fence, Journal: b.Version.Seq > 0, Grain: b.Grain, Boosted: b.Boosted}
	if boosted, set := tx.boosts[id]; set {
		h.Boosted = boosted
	}
	if filesChanged && h.Journal {
		h.Demands = tx.demands(`SELECT rule, 0 FROM entries WHERE blob = ? AND state IN ('current', 'stale')`, id)
	} else if filesChanged {
		h.Demands, h.Fence = tx.dataDemands(b)
		grain := scalar[int64](tx.Reader, `SELECT coalesce(sum(bytes) / sum(files), 0) FROM tallies
			WHERE unit = ?1 OR unit IN (SELECT -file FROM segments WHERE blob = ?1)`, id)
		tx.exec(`UPDATE blobs SET grain = ?1 WHERE id = ?2 AND grain != ?1`, grain, id)
		h.Grain = bits.Len64(uint64(grain))
	}
	sets := map[CopyState]*policies.Set{Good: &h.Good, Missing: &h.Missing, Corrupt: &h.Corrupt, Unreadable: &h.Unreadable, Unsure: &h.Unsure}
	for _, c := range tx.Copies(id) {
		sets[c.State].Add(c.Store)
		if c.Leaving {
			h.Leaving.Add(c.Store)
		}
		if c.Spare {
			h.Spare.Add(c.Store)
		}
	}
	holding := tx.encode(h)
	group := scalar[GroupID](tx.Reader, `SELECT id FROM groups WHERE holding = ?`, holding)
	if group == 0 {
		group = scalar[GroupID](tx.Reader, `INSERT INTO groups (holding, since) VALUES (?, ?) RETURNING id`, holding, nanos(tx.now))
	}
	return group != b.Group && tx.exec(`UPDATE blobs SET grp = ? WHERE id = ?`, group, id) > 0
}

// dataDemands works out what a data blob's files want. A pack is fenced by all
// its files' rules and, while it has dead bytes, by those of its former files.
func (tx *Tx) dataDemands(b Blob) (demands []policies.Demand, fence []string) {
	demands = tx.demands(`SELECT rule, copies FROM tallies WHERE unit = ?1
		UNION SELECT f.rule, f.copies FROM segments s JOIN files f ON f.id = s.file WHERE s.blob = ?1 ORDER BY 1, 2`, b.ID)
	var dead int64
	if len(demands) > 0 && len(b.Rules) > 0 && !tx.usedWhole(b.ID) {
		dead = b.Size - blob.PackTrailer - scalar[int64](tx.Reader, `SELECT coalesce(sum(`+footprint+`), 0)
			FROM (SELECT size FROM files WHERE unit = ? AND unit > 0 GROUP BY start)`, b.ID)
		if dead > 0 {
			fence = slices.Clone(b.Rules)
		}
		for _, d := range demands {
			fence = append(fence, d.Rule)
		}
		slices.Sort(fence)
		if fence = slices.Compact(fence); len(fence) == 1 {
			fence = nil
		}
	}
	tx.exec(`UPDATE blobs SET dead = ?, staged = iif(?, 0, staged) WHERE id = ?`, dead, len(demands) > 0, b.ID)
	return demands, fence
}

// footprint is blob.Footprint in SQL.
const footprint = `512 + (size + 511) / 512 * 512`

// usedWhole reports whether a blob is a segment of some file. Even a pack can
// be, when someone archives a store.
func (r *Reader) usedWhole(id BlobID) bool {
	return scalar[bool](r, `SELECT EXISTS (SELECT 1 FROM files WHERE unit = ?1 AND unit > 0 AND start = 0)
		OR EXISTS (SELECT 1 FROM segments WHERE blob = ?1)`, id)
}

func (r *Reader) demands(query string, id BlobID) []policies.Demand {
	var demands []policies.Demand
	var d policies.Demand
	r.each(query, []any{id}, func() { demands = append(demands, d) }, &d.Rule, (*counts)(&d))
	return demands
}
