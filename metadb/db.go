// Package metadb is the catalog: the SQLite schema, its migrations and every SQL
// statement. It knows what the stores should hold, and never talks to them.
package metadb

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"time"

	_ "github.com/mattn/go-sqlite3" // registers the driver
	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	writerOptions = "_journal_mode=WAL&_synchronous=FULL&_foreign_keys=on&_stmt_cache_size=128&_cache_size=-49152&_busy_timeout=60000&_mutex=no"
	// A reader meets most pages once, and filling fresh memory costs more than reading one again.
	readerOptions = "_query_only=on&_stmt_cache_size=64&_cache_size=-1024&_busy_timeout=60000&_mutex=no"
	maxReaders    = 4
	// limitLog gives back the room that the write-ahead log took for a huge change,
	// or behind a slow reader. The driver has no option for it.
	limitLog = "PRAGMA journal_size_limit = 33554432"
)

// DB is an open catalog.
type DB struct {
	path           string
	writer, reader *sql.DB
	opts           Options
	states         storeStates
}

// Options are what a catalog needs from its surroundings.
type Options struct {
	Now func() time.Time
	// Commit wraps each commit, so that a test can fail or crash at it.
	Commit func(commit func() error) error
}

// Open opens the catalog at path, creating or migrating it as needed.
func Open(ctx context.Context, path string, opts Options) (*DB, error) {
	if opts.Commit == nil {
		opts.Commit = commitPlainly
	}
	db := &DB{path: path, opts: opts}
	// SQLite would create the file readable by all. Closing a descriptor of an
	// existing one would drop this process's locks on it, hence O_EXCL.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	uri := "file:" + (&url.URL{Path: path}).EscapedPath() + "?"
	var err error
	if db.writer, err = sql.Open("sqlite3", uri+writerOptions); err != nil {
		return nil, db.explain(err)
	}
	if db.reader, err = sql.Open("sqlite3", uri+readerOptions); err != nil {
		return nil, db.explain(err)
	}
	db.writer.SetMaxOpenConns(1)
	db.reader.SetMaxOpenConns(maxReaders)
	db.reader.SetMaxIdleConns(maxReaders)
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(db.explain(err), db.Close())
	}
	return db, nil
}

// OpenInMemory makes a catalog that lasts until it is closed, for simulations.
// Its transactions take turns.
func OpenInMemory(ctx context.Context, now func() time.Time) (*DB, error) {
	pool, err := sql.Open("sqlite3", "file::memory:?_foreign_keys=on&_stmt_cache_size=128&_mutex=no")
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(1)
	db := &DB{path: "in memory", writer: pool, reader: pool, opts: Options{Now: now, Commit: commitPlainly}}
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(db.explain(err), db.Close())
	}
	return db, nil
}

func commitPlainly(commit func() error) error { return commit() }

func (db *DB) migrate(ctx context.Context) error {
	scripts, _ := fs.Sub(migrations, "migrations")
	provider, err := goose.NewProvider(goose.DialectSQLite3, db.writer, scripts, goose.WithGoMigrations(summariesMigration()))
	if err != nil {
		return err
	}
	var current int
	// A new catalog has no such table yet; goose reports any other trouble below.
	_ = db.reader.QueryRowContext(ctx, `SELECT max(version_id) FROM goose_db_version`).Scan(&current)
	sources := provider.ListSources()
	switch latest := int(sources[len(sources)-1].Version); {
	case current > latest:
		return fmt.Errorf("its schema is version %d and this release knows %d; %w", current, latest, errTooNew)
	case current < latest:
		_, err = provider.Up(ctx)
	}
	return err
}

// Close closes the catalog.
func (db *DB) Close() error { return errors.Join(db.reader.Close(), db.writer.Close()) }

// Error is a failure of the catalog itself.
type Error struct {
	Path string
	Err  error
}

// errTooNew is the whole advice for a catalog that a later release wrote: nothing is wrong with it.
var errTooNew = errors.New("upgrade gems")

func (e *Error) Error() string {
	if errors.Is(e.Err, errTooNew) {
		return fmt.Sprintf("catalog %s: %v", e.Path, e.Err)
	}
	return fmt.Sprintf("catalog %s: %v (if its disk is full, make room; if it is damaged, move it away and run `gemsctl recover`)", e.Path, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func (db *DB) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return &Error{Path: db.path, Err: err}
}

// View runs read on one snapshot. The Reader's methods return no errors: after
// one fails the rest find nothing, and View returns the failure. So read must
// only gather, and its caller act.
func (db *DB) View(ctx context.Context, read func(*Reader)) error {
	return db.transact(ctx, db.reader, "BEGIN", func(r *Reader) { read(r) })
}

// Get is View for one result.
func Get[T any](ctx context.Context, db *DB, read func(*Reader) T) (T, error) {
	var result T
	err := db.View(ctx, func(r *Reader) { result = read(r) })
	return result, err
}

// Update runs write in one durable transaction, with errors handled as in View.
// It is not cancelled: what has been done to the stores has to be recorded.
func (db *DB) Update(ctx context.Context, write func(*Tx)) error {
	return db.transact(context.WithoutCancel(ctx), db.writer, "BEGIN IMMEDIATE", func(r *Reader) {
		r.exec(limitLog)
		tx := newTx(r, db.opts.Now())
		write(tx)
		tx.settle()
		if r.err == nil {
			r.err = db.opts.Commit(func() error {
				r.exec("COMMIT")
				return r.err
			})
		}
	})
}

func (db *DB) transact(ctx context.Context, pool *sql.DB, begin string, run func(*Reader)) error {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return db.explain(err)
	}
	defer func() {
		// After a commit there is nothing to roll back, and that error is harmless.
		_, _ = conn.ExecContext(context.Background(), "ROLLBACK")
		_ = conn.Close()
	}()
	r := &Reader{conn: conn, states: &db.states}
	r.exec(begin)
	run(r)
	return db.explain(r.err)
}
