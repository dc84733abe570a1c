package metadb

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestMigrationMakesTheSummariesThatCommitsKeep(t *testing.T) {
	for _, interrupted := range []bool{false, true} {
		path, random := filepath.Join(t.TempDir(), "catalog.db"), rand.New(rand.NewPCG(1, 0))
		db := openAt(t, path, Options{})
		folders := func(r *Reader) []string {
			return column[string](r, `SELECT prefix || ' ' || files || ' ' || bytes FROM folders ORDER BY prefix`)
		}
		for seq := range int64(3) {
			update(t, db, func(tx *Tx) { apply(tx, taggedEntry(t, random, seq+1, 300)) })
		}
		var kept []string
		update(t, db, func(tx *Tx) {
			tx.ChangeFacts(func(f *Facts) {
				if f.RuledBy = "digest"; interrupted {
					f.Behind = "a recovery was begun"
				}
			})
			kept = folders(tx.Reader)
			tx.exec(`DROP TABLE folders; DROP TABLE span_names; DELETE FROM goose_db_version WHERE version_id = ?`, summariesVersion)
		})
		update(t, openAt(t, path, Options{}), func(tx *Tx) {
			if made := folders(tx.Reader); len(made) == 0 || !slices.Equal(made, kept) {
				t.Errorf("the folders are %q, not %q", made, kept)
			}
			for _, f := range allRecords(tx.Reader) {
				hash := nameHash(f.Path.Base())
				if f.Meta == "" && !scalar[bool](tx.Reader, `SELECT instr(hashes, ?) > 0 FROM span_names WHERE block = ?`, hash[:], f.ID>>blockBits) {
					t.Errorf("no search would find %q", f.Path)
				}
			}
			if facts := tx.Facts(); facts.Unreconciled != interrupted || facts.RuledBy != "digest" {
				t.Errorf("the facts are %+v", facts)
			}
		})
	}
}

func TestRewritingLeavesTheSummariesNoLarger(t *testing.T) {
	db, e := inMemory(t), taggedEntry(t, rand.New(rand.NewPCG(1, 0)), 1, 300)
	rewrite := func() (nameBytes, folders int) {
		e.Seq++
		update(t, db, func(tx *Tx) { apply(tx, e) })
		update(t, db, func(tx *Tx) {
			nameBytes, folders = scalar[int](tx.Reader, `SELECT sum(length(hashes)) FROM span_names`), scalar[int](tx.Reader, `SELECT count(*) FROM folders`)
		})
		return nameBytes, folders
	}
	before, _ := rewrite()
	for i := range e.Files {
		e.Files[i].Shelf = client.Trash
	}
	if after, folders := rewrite(); after != before || folders != 0 {
		t.Errorf("the names take %d bytes after %d, and %d empty folders are left", after, before, folders)
	}
}
