package metadb

import (
	"database/sql"
	"errors"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/gems-archive/gems/policies"
)

// narrowCatalog writes a catalog of the last schema that took 64 stores, with a copy on the last of them.
func narrowCatalog(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "catalog.db")
	pool, err := sql.Open("sqlite3", "file:"+path+"?"+writerOptions)
	if err != nil {
		t.Fatal(err)
	}
	scripts, _ := fs.Sub(migrations, "migrations")
	provider, err := goose.NewProvider(goose.DialectSQLite3, pool, scripts)
	if err == nil {
		_, err = provider.UpTo(t.Context(), 14)
	}
	if err == nil {
		_, err = pool.Exec(`
			INSERT INTO facts VALUES (1, '{"archive":"a","throughput":9007199254740993,"setup":{"config":{"price":1.50},"stores":[{"name":"s"}]},"setup_entry":7}');
			INSERT INTO stores (id, state) VALUES (63, '{}');
			INSERT INTO false_hashers VALUES (63);
			INSERT INTO groups (id, holding, blobs, since) VALUES (9, '{"good":9223372036854775808}', 1, 1);
			INSERT INTO blobs (id, hash, size, grp) VALUES (1, zeroblob(32), 10, 9);
			INSERT INTO copies (blob, store, state, size) VALUES (1, 63, 'good', 10);`)
	}
	if err = errors.Join(err, pool.Close()); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNarrowCatalogOpensWholeAndTakesEveryStore(t *testing.T) {
	db := openAt(t, narrowCatalog(t), Options{})
	err := db.Update(t.Context(), func(tx *Tx) {
		if f := tx.Facts(); f.Archive != "a" || f.Throughput != 9007199254740993 || f.SetupEntry != 7 {
			t.Errorf("the facts are %+v", f)
		}
		if s := tx.Setup(); s == nil || string(s.Config) != `{"price":1.50}` || len(s.Stores) != 1 {
			t.Errorf("the setup is %+v", s)
		}
		if s, _ := tx.Store(63); s.Used != 10 || !tx.HashesFalsely(63) || tx.regroup(1, false) {
			t.Errorf("the store is %+v, and the groups are %+v", s, tx.Groups())
		}
		for n := 2; n <= policies.MaxStores+1; n++ {
			if _, added := tx.AddStore(Store{}); added != (n <= policies.MaxStores) {
				t.Errorf("store number %d was added: %t", n, added)
			}
		}
		tx.SetCopy(1, 255, Good)
		tx.SetCopy(1, 64, Corrupt)
		tx.settle()
		if b, _ := tx.Blob(1); b.Good != policies.SetOf(63, 255) || b.Corrupt != policies.Only(64) {
			t.Errorf("the blob is held as %+v", b.Holding)
		}
		if verdict := scalar[string](tx.Reader, `PRAGMA integrity_check`); verdict != "ok" {
			t.Error(verdict)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
