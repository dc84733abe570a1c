package metadb

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/query"
)

// The indexes only narrow a search down. The caller evaluates the expression on
// each candidate, so they may find too much but never too little.
const (
	// A search reads the shortest lists of ids first: each round allows eight times more.
	firstRound, lastRound = 1 << 9, 1 << 21
	// recordCost is how many ids can be read from an index in the time that one record or set takes.
	recordCost = 30
	// Past maxCandidates, reading every file in order costs less than finding them anew for each page.
	maxCandidates = 1 << 17
	// Up to maxSorted candidates are sorted. More are picked out of the index of paths.
	maxSorted = 1 << 14
)

// Candidates is the files that a search has to look at.
type Candidates struct {
	// Narrowed is false if that is all of them.
	Narrowed bool
	ids      []int64
}

// Judge reports whether a test of state, copies or rule can hold for any of some stored files.
type Judge func(query.Test, Total) bool

// Narrow uses the indexes to rule out files for which e cannot hold.
func (r *Reader) Narrow(e query.Expr, judge Judge) Candidates {
	ids, ok := search{r, judge}.all(query.And{e}, lastRound)
	return Candidates{Narrowed: ok, ids: ids}
}

// NextCandidates returns some of the live candidates in a selection that follow
// a position, in order, and the position to go on from unless they were the last.
func (r *Reader) NextCandidates(c Candidates, within client.Path, after Position, limit int) (records []Record, next Position, more bool) {
	from, to := inside(within)
	switch {
	case !c.Narrowed:
		records = r.Page(Selection{Path: within, Shelves: []client.Shelf{client.Live}}, after, limit)
	case len(c.ids) <= maxSorted:
		records = r.records(nil, `id IN (SELECT f.id FROM json_each(?6) CROSS JOIN files f ON f.id = value WHERE shelf = 0
			AND (f.path = ?1 OR f.path >= ?2 AND f.path < ?3) AND (f.path, f.id) > (?4, ?5) ORDER BY f.path, f.id LIMIT ?7) ORDER BY path, id`,
			within, from, to, after.Path, after.ID, idList(c.ids), limit)
	default:
		return r.pickCandidates(c, within, after, limit)
	}
	if len(records) < limit {
		return records, next, false
	}
	return records, Position{records[limit-1].Path, records[limit-1].ID}, true
}

func (r *Reader) pickCandidates(c Candidates, within client.Path, after Position, limit int) (records []Record, next Position, more bool) {
	_, to := inside(within)
	ids := r.ids(`SELECT id FROM files WHERE path >= ?1 AND path < ?2 AND (path > ?3 OR id > ?4) ORDER BY path, id`,
		[]any{max(within, after.Path), to, after.Path, after.ID}, limit)
	if more = len(ids) == limit; more {
		next = Position{scalar[client.Path](r, `SELECT path FROM files WHERE id = ?`, ids[limit-1]), client.FileID(ids[limit-1])}
	}
	records = r.records(nil, `id IN (SELECT value FROM json_each(?)) AND shelf = 0 ORDER BY path, id`, idList(intersect(ids, c.ids)))
	return slices.DeleteFunc(records, func(f Record) bool {
		_, below := f.Path.Below(within)
		return !below
	}), next, more
}

// ids returns up to limit values of a column called id. They leave SQLite as one
// string, because a call for each row would cost several times what finding it does.
func (r *Reader) ids(selection string, args []any, limit int) (ids []int64) {
	text := scalar[string](r, `SELECT coalesce(group_concat(id), '') FROM (`+selection+` LIMIT ?)`, append(slices.Clip(args), limit)...)
	for digits := range strings.SplitSeq(text, ",") {
		if id, err := strconv.ParseInt(digits, 10, 64); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func idList(ids []int64) string {
	b := []byte{'['}
	for i, id := range ids {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, id, 10)
	}
	return string(append(b, ']'))
}

// intersect keeps those of ids that are in sorted.
func intersect(ids, sorted []int64) []int64 {
	return slices.DeleteFunc(ids, func(id int64) bool {
		_, found := slices.BinarySearch(sorted, id)
		return !found
	})
}

type search struct {
	*Reader
	judge Judge
}

// found is sorted ids, of files or of sets of metadata.
type found struct {
	ids  []int64
	sets bool
}

// find gives up if there is no index for e, or if it lists more than limit ids.
func (s search) find(e query.Expr, limit int) (f found, ok bool) {
	switch e := e.(type) {
	case query.And:
		f.ids, ok = s.all(e, limit)
		return f, ok
	case query.Or:
		return s.some(e, limit)
	}
	lookups, ok := s.lookups(e)
	if !ok || slices.ContainsFunc(lookups, func(l lookup) bool { return l.worth > limit }) {
		return f, false
	}
	for _, l := range lookups {
		// Skipping rows is much faster than listing them.
		if l.worth == 0 && len(column[int64](s.Reader, l.sql+` LIMIT 1 OFFSET ?`, append(slices.Clip(l.args), limit)...)) > 0 {
			return f, false
		}
		if f.ids, f.sets = append(f.ids, s.ids(l.sql, l.args, limit+1)...), l.sets; len(f.ids) > limit {
			return f, false
		}
	}
	slices.Sort(f.ids)
	return found{slices.Compact(f.ids), f.sets}, true
}

// files turns sets into the files that have them.
func (s search) files(f found, limit int) (ids []int64, ok bool) {
	if ids = f.ids; f.sets && len(ids) <= limit {
		ids = s.ids(`SELECT files.id AS id FROM json_each(?) CROSS JOIN files ON meta = value AND meta > 0`, []any{idList(f.ids)}, limit+1)
		slices.Sort(ids)
	}
	return ids, len(ids) <= limit
}

func (s search) some(parts query.Or, limit int) (found, bool) {
	var sets, files []int64
	for _, part := range parts {
		f, ok := s.find(part, limit)
		if f.sets {
			sets = append(sets, f.ids...)
		} else {
			files = append(files, f.ids...)
		}
		if !ok || len(sets)+len(files) > limit {
			return found{}, false
		}
	}
	if slices.Sort(sets); len(files) == 0 {
		return found{slices.Compact(sets), true}, true
	}
	more, ok := s.files(found{slices.Compact(sets), true}, limit)
	files = append(files, more...)
	slices.Sort(files)
	return found{ids: slices.Compact(files)}, ok
}

// all intersects the lists of its parts, until so few files are left that looking
// at them costs less than reading another list.
func (s search) all(parts query.And, limit int) ([]int64, bool) {
	c := conjunction{search: s, pending: conjuncts(parts)}
	for round := firstRound; round <= limit && len(c.pending) > 0; round *= 8 {
		// Each part is taken off the front, and put back at the end if its list is too long for this round.
		for range len(c.pending) {
			if ids, few := c.candidates(round / recordCost); few {
				return ids, true
			}
			if len(c.pending) > 0 {
				c.tryNext(round)
			}
		}
	}
	return c.candidates(min(limit, maxCandidates))
}

// conjunction is an And that is being narrowed down. Its lists are nil until a part has given one.
type conjunction struct {
	search
	pending           []query.Expr
	setList, fileList *found
}

func (c *conjunction) tryNext(limit int) {
	part := c.pending[0]
	f, ok := c.find(part, limit)
	if c.pending = c.pending[1:]; !ok {
		c.pending = append(c.pending, part)
		return
	}
	list := &c.fileList
	if f.sets {
		list = &c.setList
	}
	if *list != nil {
		f.ids = intersect(f.ids, (*list).ids)
	}
	*list = &f
}

// candidates returns the files that are left, if there are no more than most.
func (c *conjunction) candidates(most int) ([]int64, bool) {
	if c.setList != nil && len(c.setList.ids) <= most {
		c.sift()
		if ids, ok := c.files(*c.setList, most); ok && c.fileList == nil {
			return ids, true
		} else if ok {
			return intersect(ids, c.fileList.ids), true
		}
	}
	if c.fileList == nil {
		return nil, false
	}
	return c.fileList.ids, len(c.fileList.ids) <= most
}

// sift tries the pending parts that need only metadata on the sets themselves,
// which costs a fraction of reading their files.
func (c *conjunction) sift() {
	var onKeys query.And
	c.pending = slices.DeleteFunc(c.pending, func(e query.Expr) bool {
		if slices.ContainsFunc(query.Tests(e), func(t query.Test) bool { return t.On().BuiltIn }) {
			return false
		}
		onKeys = append(onKeys, e)
		return true
	})
	if len(onKeys) == 0 {
		return
	}
	var kept []int64
	var id int64
	var text string
	c.each(`SELECT metas.id, text FROM json_each(?) CROSS JOIN metas ON metas.id = value`, []any{idList(c.setList.ids)}, func() {
		if onKeys.Holds(query.OfMeta(client.Meta(text))) {
			kept = append(kept, id)
		}
	}, &id, &text)
	slices.Sort(kept)
	c.setList.ids = kept
}

// conjuncts flattens an And, and joins the ranges on one field: each alone may be far too wide.
func conjuncts(all query.And) (parts []query.Expr) {
	for _, e := range all {
		if nested, ok := e.(query.And); ok {
			parts = append(parts, conjuncts(nested)...)
		} else {
			parts = append(parts, e)
		}
	}
	type measure struct {
		query.Field
		client.ValueType
	}
	var joined []query.Expr
	at := map[measure]int{}
	for _, e := range parts {
		if r, ok := e.(query.Range); ok {
			if i, seen := at[measure{r.Field, r.Type}]; seen {
				earlier := joined[i].(query.Range)
				r.Low, r.High = max(r.Low, earlier.Low), min(r.High, earlier.High)
				joined[i] = r
				continue
			}
			at[measure{r.Field, r.Type}] = len(joined)
		}
		joined = append(joined, e)
	}
	return joined
}
