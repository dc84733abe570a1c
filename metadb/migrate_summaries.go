package metadb

import (
	"context"
	"database/sql"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/gems-archive/gems/client"
)

// summariesVersion is the one migration that is not in migrations/: SQL can
// neither hash a name nor be trusted to split a path that is not UTF-8.
const summariesVersion = 16

func summariesMigration() *goose.Migration {
	return goose.NewGoMigration(summariesVersion, &goose.GoFunc{RunTx: addSummaries}, nil)
}

func addSummaries(_ context.Context, conn *sql.Tx) error {
	tx := newTx(&Reader{conn: conn}, time.Time{})
	tx.exec(`CREATE TABLE folders (prefix TEXT PRIMARY KEY, files INTEGER NOT NULL, bytes INTEGER NOT NULL) WITHOUT ROWID`)
	tx.exec(`CREATE TABLE span_names (block INTEGER PRIMARY KEY, hashes BLOB NOT NULL)`)
	// A recovery or an approval may have been interrupted.
	tx.exec(`UPDATE facts SET value = json_set(value, '$.unreconciled', json('true')) WHERE value ->> 'behind' IS NOT NULL OR value ->> 'ruled_by' IS NULL`)
	const page = 1 << 16
	var id client.FileID
	for rows := page; rows == page; {
		var path client.Path
		var size sql.Null[int64]
		var bare int64
		names := blockNames{}
		rows = 0
		tx.each(`SELECT id, path, iif(shelf = 0, size, NULL), meta = 0 FROM files WHERE id > ? AND kind != 2 ORDER BY id LIMIT ?`, []any{id, page}, func() {
			if rows++; size.Valid {
				tx.countInFolder(path, Sum{1, size.V})
			}
			if bare == 1 {
				names.add(id, path)
			}
		}, (*int64)(&id), (*string)(&path), &size, &bare)
		tx.noteNames(names)
		tx.settleFolders()
	}
	return tx.err
}
