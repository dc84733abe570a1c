package metadb

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func openAt(t *testing.T, path string, opts Options) *DB {
	t.Helper()
	opts.Now = time.Now
	db, err := Open(t.Context(), path, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestPragmasReadBack(t *testing.T) {
	// The name would cut the options off if it were not escaped.
	path := filepath.Join(t.TempDir(), "a ?#%20.db")
	db := openAt(t, path, Options{})
	expect := func(r *Reader, pragmas map[string]string) {
		r.Facts() // a connection learns the journal mode with its first read
		for pragma, want := range pragmas {
			if got := scalar[string](r, "PRAGMA "+pragma); got != want {
				t.Errorf("%s is %q, not %q", pragma, got, want)
			}
		}
	}
	if err := errors.Join(
		db.Update(t.Context(), func(tx *Tx) {
			expect(tx.Reader, map[string]string{"journal_mode": "wal", "synchronous": "2", "foreign_keys": "1", "busy_timeout": "60000", "journal_size_limit": "33554432"})
		}),
		db.View(t.Context(), func(r *Reader) { expect(r, map[string]string{"journal_mode": "wal", "query_only": "1"}) }),
	); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || info.Size() == 0 {
		t.Errorf("the catalog is %v, %v", info, err)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "catalog.db")
	db := openAt(t, path, Options{})
	err := db.Update(t.Context(), func(tx *Tx) { tx.exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`) })
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), path, Options{Now: time.Now}); err == nil || !strings.HasSuffix(err.Error(), "upgrade gems") {
		t.Errorf("opening it gave %v", err)
	}
}

func TestFailedUpdateChangesNothing(t *testing.T) {
	refuse := false
	db := openAt(t, filepath.Join(t.TempDir(), "catalog.db"), Options{Commit: func(commit func() error) error {
		if refuse {
			return errors.New("the disk is full")
		}
		return commit()
	}})
	for _, statement := range []string{`SELECT nonsense`, `SELECT 1`} {
		err := db.Update(t.Context(), func(tx *Tx) {
			tx.ChangeFacts(func(f *Facts) { f.Archive = "changed" })
			tx.exec(statement)
		})
		facts, readErr := Get(t.Context(), db, (*Reader).Facts)
		if _, named := errors.AsType[*Error](err); !named || readErr != nil || facts.Archive != "" {
			t.Errorf("after %v the archive is %q (%v)", err, facts.Archive, readErr)
		}
		refuse = true
	}
}
