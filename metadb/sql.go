package metadb

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/policies"
)

// connection is a *sql.Conn or, in a migration, a *sql.Tx.
type connection interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Reader reads one snapshot of the catalog.
type Reader struct {
	conn connection
	err  error
	// holdings saves parsing a group again for each of its blobs.
	holdings map[string]policies.Holding
	states   *storeStates
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// exec returns how many rows changed. Statements get no cancellable context,
// which would cost a goroutine each.
func (r *Reader) exec(query string, args ...any) int64 {
	if r.err != nil {
		return 0
	}
	result, err := r.conn.ExecContext(context.Background(), opaque(query), args...)
	if err != nil {
		r.fail(err)
		return 0
	}
	changed, _ := result.RowsAffected()
	return changed
}

// each scans every row into dest and then calls visit.
func (r *Reader) each(query string, args []any, visit func(), dest ...any) {
	if r.err != nil {
		return
	}
	rows, err := r.conn.QueryContext(context.Background(), opaque(query), args...)
	if err != nil {
		r.fail(err)
		return
	}
	for r.err == nil && rows.Next() {
		if r.fail(rows.Scan(dest...)); r.err == nil {
			visit()
		}
	}
	r.fail(rows.Err())
	r.fail(rows.Close())
}

// opaque hides the parameters' values from SQLite's planner, which would
// otherwise compile a cached statement anew each time that one is bound.
func opaque(query string) string { return strings.ReplaceAll(query, "?", "+?") }

// column returns a query's only column.
func column[T any](r *Reader, query string, args ...any) []T {
	var value T
	var values []T
	r.each(query, args, func() { values = append(values, value) }, &value)
	return values
}

// scalar returns a query's only value, or zero if it has no row.
func scalar[T any](r *Reader, query string, args ...any) T {
	value, _ := firstOf(column[T](r, query, args...))
	return value
}

func firstOf[T any](values []T) (value T, ok bool) {
	if len(values) == 0 {
		return value, false
	}
	return values[0], true
}

// chunkRows keeps statements far below SQLite's limit on parameters.
const chunkRows = 256

// inChunks calls run with "(?),(?),…" and the keys, a chunk at a time.
func inChunks[T any](keys []T, arg func(T) any, run func(marks string, args []any)) {
	for chunk := range slices.Chunk(keys, chunkRows) {
		args := make([]any, len(chunk))
		for i, key := range chunk {
			args[i] = arg(key)
		}
		run(placeholders("(?)", len(chunk)), args)
	}
}

func placeholders(row string, n int) string { return strings.Repeat(row+",", n-1) + row }

func (r *Reader) encode(value any) string {
	// Reasons may quote names that are not UTF-8.
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	r.fail(err)
	return string(text)
}

func decode[T any](r *Reader, text string) (value T) {
	if text != "" {
		r.fail(json.Unmarshal([]byte(text), &value))
	}
	return value
}

// Times are stored as nanoseconds since 1970, with zero for "never".
func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func moment(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}
