package metadb

import (
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
)

// Apply changes the catalog as a journal entry says. It is the only way that
// files change, for commands and for recover alike. Entries may come in any
// order, as long as none comes that another has replaced.
func (tx *Tx) Apply(name journal.Name, size int64, e *journal.Entry) {
	a := applier{Tx: tx, entry: tx.IntendEntry(name, size, e.Rule), rule: e.Rule, beaten: map[BlobID]bool{}}
	tx.exec(`UPDATE entries SET state = 'current', replaces = ? WHERE blob = ?`, tx.encode(e.Replaces), a.entry.ID)
	a.blobs = tx.stageBlobs(e)

	ids := slices.Clone(e.Removals)
	for _, f := range e.Files {
		ids = append(ids, f.ID)
	}
	outdated := a.makeWay(ids)
	for chunk := range slices.Chunk(e.Files, chunkRows) {
		a.insert(chunk, outdated)
	}
	tx.indexContents(a.entry.ID)
	removals := slices.DeleteFunc(slices.Clone(e.Removals), func(id client.FileID) bool { return outdated[id] })
	inChunks(removals, fileArg, func(marks string, args []any) {
		tx.exec(`REPLACE INTO removals SELECT column1, ? FROM (VALUES `+marks+`)`, append([]any{a.entry.ID}, args...)...)
	})
	if len(ids) > 0 || e.Setup != nil || e.Unknown != "" {
		tx.ChangeFacts(func(f *Facts) {
			f.LastFile = slices.Max(append(ids, f.LastFile))
			if e.Setup != nil && (f.SetupEntry == 0 || a.beats(f.SetupEntry)) {
				f.SetupEntry = a.entry.ID
				tx.exec(`REPLACE INTO setup VALUES (1, ?)`, tx.encode(e.Setup))
			}
			if e.Unknown != "" {
				f.UnknownRecord = e.Unknown
			}
		})
	}
	for _, span := range e.Replaces {
		for _, old := range column[BlobID](tx.Reader, `SELECT blob FROM entries WHERE epoch = ? AND seq BETWEEN ? AND ? AND state != 'replaced'`, span.Epoch, span.First, span.Last) {
			tx.replace(old)
		}
	}
}

// Discard registers an entry that another has replaced, and the blobs that it
// names, so that gc can clear what is left of both.
func (tx *Tx) Discard(name journal.Name, size int64, e *journal.Entry) {
	tx.stageBlobs(e)
	tx.replace(tx.IntendEntry(name, size, e.Rule).ID)
}

// replace makes an entry void. A record that its successor did not repeat is gone.
func (tx *Tx) replace(entry BlobID) {
	tx.remove(tx.placings(`entry = ?`, entry))
	tx.exec(`DELETE FROM removals WHERE entry = ?`, entry)
	tx.exec(`UPDATE entries SET state = 'replaced', replaces = '[]' WHERE blob = ?`, entry)
	tx.redemand(entry)
}

func (tx *Tx) stageBlobs(e *journal.Entry) map[blob.Hash]BlobID {
	ids := map[blob.Hash]BlobID{}
	for _, p := range e.Packs {
		ids[p.Blob] = tx.Stage(p.Blob, p.Size, append(p.Rules, e.Rule)...).ID
	}
	for _, f := range e.Files {
		for _, x := range f.Extents {
			if _, ok := ids[x.Blob]; !ok {
				ids[x.Blob] = tx.Stage(x.Blob, x.Length).ID
			}
		}
	}
	for _, id := range ids {
		tx.exec(`UPDATE blobs SET staged = 0 WHERE id = ?`, id)
	}
	return ids
}

type applier struct {
	*Tx
	entry  Blob
	rule   string
	blobs  map[blob.Hash]BlobID
	beaten map[BlobID]bool
}

// beats reports whether this entry is later than another that has a record of
// the same thing. The earlier of the two is stale from now on.
func (a *applier) beats(other BlobID) bool {
	wins, known := a.beaten[other]
	if !known {
		rival, exists := a.Blob(other)
		wins = !exists || a.entry.EntryName().Compare(rival.EntryName()) >= 0
		a.beaten[other] = wins
		if !wins {
			other = a.entry.ID
		}
		a.markStale(other)
	}
	return wins
}

// makeWay removes the records that this entry supersedes, and returns the ids
// for which the catalog has a later record.
func (a *applier) makeWay(ids []client.FileID) map[client.FileID]bool {
	outdated := map[client.FileID]bool{}
	if len(ids) == 0 || !scalar[bool](a.Reader, `SELECT EXISTS (SELECT 1 FROM files WHERE id BETWEEN ?1 AND ?2)
		OR EXISTS (SELECT 1 FROM removals WHERE id BETWEEN ?1 AND ?2)`, slices.Min(ids), slices.Max(ids)) {
		return outdated
	}
	inChunks(ids, fileArg, func(marks string, args []any) {
		a.remove(slices.DeleteFunc(a.placings(`id IN (`+marks+`)`, args...), func(p placing) bool {
			outdated[p.id] = !a.beats(p.entry)
			return outdated[p.id]
		}))
		var removals []placing
		var p placing
		a.each(`SELECT id, entry FROM removals WHERE id IN (`+marks+`)`, args, func() { removals = append(removals, p) }, &p.id, &p.entry)
		for _, p := range removals {
			if outdated[p.id] = !a.beats(p.entry); !outdated[p.id] {
				a.exec(`DELETE FROM removals WHERE id = ?`, p.id)
			}
		}
	})
	return outdated
}

// placing is the part of a record that the tallies count.
type placing struct {
	tallyKey
	id    client.FileID
	path  client.Path
	entry BlobID
	kind  int
	size  int64
	meta  int64
}

func (r *Reader) placings(where string, args ...any) []placing {
	var all []placing
	var p placing
	r.each(`SELECT id, path, entry, kind, size, unit, rule, copies, shelf, meta FROM files WHERE `+where, args, func() { all = append(all, p) },
		(*int64)(&p.id), (*string)(&p.path), (*int64)(&p.entry), &p.kind, &p.size, (*int64)(&p.unit), &p.demand.Rule, (*counts)(&p.demand), &p.shelf, &p.meta)
	return all
}

func (tx *Tx) remove(records []placing) {
	for _, p := range records {
		if kinds[p.kind] != client.KindFolder {
			tx.count(p.tallyKey, p.path, -1, -p.size)
		}
		if p.meta != 0 {
			tx.metas[p.meta] = true
		}
		if shelves[p.shelf] == client.Recipes {
			tx.unindexRecipe(p.id)
		}
		if p.unit < 0 {
			tx.redemand(column[BlobID](tx.Reader, `DELETE FROM segments WHERE file = ? RETURNING blob`, p.id)...)
		}
	}
	inChunks(records, func(p placing) any { return int64(p.id) }, func(marks string, args []any) {
		tx.exec(`DELETE FROM files WHERE id IN (`+marks+`)`, args...)
	})
}

func (a *applier) insert(files []journal.File, outdated map[client.FileID]bool) {
	if len(outdated) > 0 {
		files = slices.DeleteFunc(slices.Clone(files), func(f journal.File) bool { return outdated[f.ID] })
	}
	if len(files) == 0 {
		return
	}
	names, columns := `id, path, kind, shelf, size, sha256, mode, uid, gid, mtime, mtime_ns, target, copies, added, retired, unit, start`, 17
	// Most chunks do without the last three columns, and each column costs time.
	var metas []int64
	if slices.ContainsFunc(files, func(f journal.File) bool { return f.Meta != "" || extraOf(&f) != extra{} }) {
		texts := make([]client.Meta, len(files))
		for i := range files {
			texts[i] = files[i].Meta
		}
		names, columns, metas = names+`, meta, recipe, extra`, columns+3, a.internMetas(texts)
	}
	a.widenSpans(files, metas)
	args := append(make([]any, 0, 2+columns*len(files)), a.rule, int64(a.entry.ID))
	for i := range files {
		f := &files[i]
		key, start := a.place(f)
		var target any
		if f.Target != "" {
			target = string(f.Target)
		}
		args = append(args, int64(f.ID), string(f.Path), int64(slices.Index(kinds, f.Kind)), int64(key.shelf), f.Size, f.SHA256[:],
			int64(f.Mode), int64(f.UID), int64(f.GID), f.MTime.Unix(), int64(f.MTime.Nanosecond()), target,
			packCounts(key.demand), nanos(f.Added), nanos(f.Retired), int64(key.unit), start)
		if metas != nil {
			var rare any
			if x := extraOf(f); x != (extra{}) {
				rare = a.encode(x)
			}
			args = append(args, metas[i], int64(f.Made.Recipe), rare)
		}
	}
	// OR FAIL spares SQLite a statement journal; any failure rolls back the transaction.
	a.exec(`INSERT OR FAIL INTO files (rule, entry, `+names+`) VALUES `+placeholders("(?1,?2,"+placeholders("?", columns)+")", len(files)), args...)
}

// place counts a record, and enters its segments or what its recipe needs. It
// returns where the record's bytes are.
func (a *applier) place(f *journal.File) (key tallyKey, start int64) {
	key = tallyKey{demand: demandOf(a.rule, f), shelf: slices.Index(shelves, f.Shelf)}
	switch {
	case f.Evicted:
		key.unit = Evicted
	case len(f.Extents) == 1:
		key.unit, start = Unit(a.blobs[f.Extents[0].Blob]), f.Extents[0].Offset
	case len(f.Extents) > 1:
		key.unit = Unit(-f.ID)
		for position, x := range f.Extents {
			a.exec(`INSERT INTO segments VALUES (?, ?, ?)`, f.ID, position, a.blobs[x.Blob])
			a.redemand(a.blobs[x.Blob])
		}
	}
	if f.Kind != client.KindFolder {
		a.count(key, f.Path, 1, f.Size)
	}
	if f.Recipe != nil {
		a.indexRecipe(f.ID, f.Recipe)
	}
	return key, start
}
