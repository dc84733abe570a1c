package metadb

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/query"
)

// lookup is a statement that lists ids. What a user wrote is only ever in its args.
type lookup struct {
	sql  string
	args []any
	sets bool
	// worth is about how many ids an index gives in the time that this may take to find none.
	worth int
}

// The worth of a lookup that may read many blocks of files, and of one that reads a whole index or table.
const someBlocks, wholeScan = firstRound * 8, lastRound / 8

// indexedName is the expression of the index files_by_name.
const indexedName = `iif(path GLOB '*[^ -~]*', '', substr(path, length(rtrim(path, replace(path, '/', ''))) + 1))`

// lookups together list everything for which e can hold. They are all of files, or all of sets.
func (s search) lookups(e query.Expr) ([]lookup, bool) {
	if not, ok := e.(query.Not); ok {
		has, ok := not.Expr.(query.Has)
		return []lookup{{sql: `SELECT id FROM files WHERE meta NOT IN (SELECT meta FROM meta_values WHERE key = ?)`, args: []any{has.Name}, worth: lastRound}}, ok
	}
	test, ok := e.(query.Test)
	if !ok {
		return nil, false
	}
	switch f := test.On(); {
	case !f.BuiltIn:
		return keyLookups(test), true
	case f == query.State || f == query.Copies || f == query.Rule:
		return s.gradeLookups(test), true
	case f == query.Path:
		return pathLookups(test)
	case f == query.Name:
		return nameLookups(test)
	}
	r, ok := test.(query.Range)
	return measureLookups(r), ok
}

// pastPrefix sorts after all that begins with prefix.
func pastPrefix(prefix string) string { return prefix + string(pastAll) }

func keyLookups(test query.Test) (lookups []lookup) {
	add := func(where string, args ...any) {
		lookups = append(lookups, lookup{sql: `SELECT meta AS id FROM meta_values WHERE key = ? AND ` + where, args: append([]any{test.On().Name}, args...), sets: true})
	}
	switch t := test.(type) {
	case query.Range:
		add(`type = ? AND magnitude BETWEEN ? AND ?`, int(t.Type), t.Low, t.High)
	case query.Spelled:
		inChunks(t.Texts, func(text string) any { return spelling(text) }, func(marks string, args []any) { add(`spelling IN (`+marks+`)`, args...) })
	case query.Sorts:
		if t.After {
			add(`spelling >= ?`, spelling(t.Bound))
		} else {
			add(`spelling <= ?`, spelling(t.Bound))
		}
	case query.Pattern:
		if t.Prefix != "" || t.Part == "" {
			add(`spelling >= ? AND spelling < ?`, spelling(t.Prefix), pastPrefix(spelling(t.Prefix)))
		} else {
			add(`(instr(CAST(spelling AS BLOB), ?) OR length(CAST(spelling AS BLOB)) = ?)`, []byte(t.Part), spellingBytes)
			lookups[0].worth = wholeScan
		}
	case query.Differs:
		if r, ok := t.From.(query.Range); ok {
			add(`type < ?`, int(r.Type))
			add(`type > ?`, int(r.Type))
			add(`type = ? AND magnitude < ?`, int(r.Type), r.Low)
			add(`type = ? AND magnitude > ?`, int(r.Type), r.High)
		} else if s, ok := t.From.(query.Spelled); ok && len(slices.Max(s.Texts)) < spellingBytes {
			// Of a boolean's spellings the last is the usual one.
			add(`spelling < ?`, slices.Max(s.Texts))
			add(`spelling > ?`, slices.Max(s.Texts))
		}
	}
	if lookups == nil {
		add(`true`)
	}
	return lookups
}

func pathLookups(test query.Test) (lookups []lookup, ok bool) {
	switch t := test.(type) {
	case query.Spelled:
		inChunks(t.Texts, func(text string) any { return text }, func(marks string, args []any) {
			lookups = append(lookups, lookup{sql: `SELECT id FROM files WHERE path IN (` + marks + `)`, args: args})
		})
	case query.Pattern:
		if t.Prefix == "" {
			return pathContains(t.Part)
		}
		lookups = []lookup{{sql: `SELECT id FROM files WHERE path >= ? AND path < ?`, args: []any{t.Prefix, pastPrefix(t.Prefix)}}}
	}
	return lookups, lookups != nil
}

func pathContains(part string) ([]lookup, bool) {
	return []lookup{{sql: `SELECT id FROM files WHERE instr(CAST(path AS BLOB), ?)`, args: []any{[]byte(part)}, worth: wholeScan}}, part != ""
}

// bare lists files with no metadata, from the blocks that may hold some.
func bare(summaries, blocks, files string, args ...any) lookup {
	return lookup{worth: someBlocks, args: args, sql: fmt.Sprintf(`SELECT id FROM %[5]s CROSS JOIN files
		ON id BETWEEN block << %[1]d AND (block << %[1]d) + %[2]d WHERE %[3]s AND meta = 0 AND %[4]s`, blockBits, 1<<blockBits-1, blocks, files, summaries)}
}

func nameLookups(test query.Test) (lookups []lookup, ok bool) {
	const indexed, contains = `SELECT id FROM files WHERE meta > 0 AND ` + indexedName, `instr(CAST(path AS BLOB), ?)`
	named := func(from, to string, unindexed lookup) {
		lookups = append(lookups,
			lookup{sql: indexed + ` BETWEEN ? AND ?`, args: []any{from, to}},
			lookup{sql: indexed + ` = '' AND ` + contains, args: []any{[]byte(from)}, worth: someBlocks},
			unindexed)
	}
	const fewNames = 16
	switch t := test.(type) {
	case query.Spelled:
		if len(t.Texts) > fewNames || slices.Contains(t.Texts, "") {
			return nil, false
		}
		for _, text := range t.Texts {
			hash := nameHash(text)
			named(text, text, bare(`span_names`, `instr(hashes, ?)`, contains, hash[:], []byte(text)))
		}
	case query.Pattern:
		if t.Prefix == "" {
			return pathContains(t.Part)
		}
		named(t.Prefix, pastPrefix(t.Prefix), bare(`spans`, `true`, contains, []byte(t.Prefix)))
	default:
		return nil, false
	}
	return lookups, true
}

func measureLookups(r query.Range) []lookup {
	column, low, high := "size", r.Low, r.High
	switch r.Field {
	case query.MTime:
		column, low = "mtime", math.Floor(low)-1
	case query.Added:
		// A magnitude is less exact than the nanoseconds that the column has.
		column, low, high = "added", (low-1e-3)*1e9, (high+1e-3)*1e9
	}
	return []lookup{
		{sql: `SELECT id FROM files WHERE meta > 0 AND ` + column + ` BETWEEN ? AND ?`, args: []any{low, high}},
		bare(`spans`, `max_`+column+` >= ?1 AND min_`+column+` <= ?2`, column+` BETWEEN ?1 AND ?2`, low, high),
	}
}

// gradeLookups goes from the totals that the judge accepts to their units, and on to the files.
func (s search) gradeLookups(test query.Test) (lookups []lookup) {
	var shapes []string
	var files int64
	for _, t := range s.Totals() {
		if t.Shelf == client.Live && s.judge(test, t) {
			shapes, files = append(shapes, s.encode(t.Shape)), files+t.Files
			if len(t.Shape) == 0 {
				lookups = []lookup{{sql: `SELECT id FROM files WHERE unit = 0 AND kind != 2`, worth: wholeScan}}
			}
		}
	}
	if len(shapes) > 0 {
		const tallied = `FROM tallies t CROSS JOIN files ON %s WHERE t.shelf = 0 AND t.shape IN (SELECT value FROM json_each(?))`
		args, worth := []any{s.encode(shapes)}, int(max(files, 1))
		lookups = append(lookups,
			lookup{sql: `SELECT id ` + fmt.Sprintf(tallied, `files.unit = t.unit AND files.unit > 0`), args: args, worth: worth},
			lookup{sql: `SELECT id ` + fmt.Sprintf(tallied, `t.unit < 0 AND id = -t.unit`), args: args, worth: worth})
	}
	if test.On() == query.Rule || test.Holds(query.OfFile(&client.File{State: client.Evicted})) || test.Holds(query.OfFile(&client.File{State: client.Unavailable})) {
		lookups = append(lookups, lookup{sql: `SELECT id FROM files WHERE ` + evicted, worth: someBlocks})
	}
	return lookups
}

// Keys lists up to limit of the keys that records have, in order.
func (r *Reader) Keys(limit int) []string {
	return column[string](r, `WITH RECURSIVE keys (name) AS (SELECT min(key) FROM meta_values
		UNION ALL SELECT (SELECT min(key) FROM meta_values WHERE key > name) FROM keys WHERE name IS NOT NULL LIMIT ?)
		SELECT name FROM keys WHERE name IS NOT NULL`, limit)
}

// Samples returns the start of one value of each type that a key has.
func (r *Reader) Samples(key string) (samples []client.Value) {
	for t := client.TypeText; t <= client.TypeDate; t++ {
		for _, text := range column[string](r, `SELECT spelling FROM meta_values INDEXED BY meta_values_by_magnitude WHERE key = ? AND type = ? LIMIT 1`, key, int(t)) {
			samples = append(samples, client.Value{Type: t, Text: strings.ToValidUTF8(text, "")})
		}
	}
	return samples
}
