package metadb

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/query"
)

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

var (
	longText   = strings.Repeat("é", spellingBytes/2-1) + "xé"
	someValues = []string{"1", "1.0", "-2.5", "1e10", "007", `"1"`, "true", "True", "false", "abc", "ab", "", "a/b", "2024-03-01", "2024-03-01T10:00:00.5Z", longText + "1", longText + "2"}
	someNames  = []string{"a", "a.dat", "ab.dat", "é.dat", "b\xc3", "\xa9x", "a b"}
	someDay    = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
)

func taggedEntry(t *testing.T, random *rand.Rand, seq int64, files int) *journal.Entry {
	e := &journal.Entry{Header: journal.Header{Version: journal.Version{Epoch: 1, Seq: seq}, Rule: fmt.Sprint("rule", random.IntN(2))}}
	for _, id := range random.Perm(2 * files)[:files] {
		var pairs []string
		for _, key := range []string{"k", "l", "m"}[:random.IntN(4)] {
			pairs = append(pairs, key+"="+pick(random, someValues...))
		}
		meta, err := client.ParseMeta(pairs)
		if err != nil {
			t.Fatal(err)
		}
		when := func() time.Time { return someDay.Add(pick(random, -1, 0, 1, time.Second, 24*time.Hour, -1e18*2)) }
		f := journal.File{ID: client.FileID(1 + id*37), Meta: meta, Added: when(), Shelf: pick(random, client.Live, client.Live, client.Trash)}
		f.Path, f.Kind, f.MTime = client.Path(pick(random, "", "a/", "a/b/", "a.b/", "b\xc3/")+pick(random, someNames...)), client.KindFile, when()
		for range random.IntN(3) {
			f.Extents, f.Size = append(f.Extents, journal.Extent{Blob: hashOf("segment", f.Size), Length: 500}), f.Size+500
		}
		e.Files = append(e.Files, f)
	}
	return e
}

func randomExpression(random *rand.Rand, depth int) string {
	of := func(options ...string) string { return pick(random, options...) }
	if depth > 0 && random.IntN(3) > 0 {
		return of("", "", "", "!") + "(" + randomExpression(random, depth-1) + of(" && ", " && ", " || ") + randomExpression(random, depth-1) + ")"
	}
	key, compare, fits := of("k", "l", "m"), of(" == ", " != ", " < ", " <= ", " > ", " >= "), of(" == ", " glob ", " startsWith ", " endsWith ", " contains ")
	value := func() string {
		return of(of("1", "-2.5", "1e10", "true", "2024-03-01"), fmt.Sprintf("%q", of(someValues...)))
	}
	return of(key+compare+value(), key+compare+value(), key+of(" in [", " not in [")+value()+","+value()+"]", of("", "!")+"has("+key+")",
		key+fits+of(`"a*"`, `"*b"`, `"1"`, `"é2"`, `"`+longText+`1"`), "size"+compare+of("0", "500", "1kB"), "rule"+of(" == ", " != ")+"rule0",
		of("mtime", "added")+compare+of("2024-03-01", "2024-03-01T00:00:00Z", "2024-02-29", "2024-03-01T00:00:00.0Z", "1960-10-14", "9999-01-01"),
		of("path", "name")+fits+of(fmt.Sprintf("%q", of(someNames...)), `"a/**"`, `"**/a"`, `"a*"`, `"*.dat"`, `"a/{a,b}*"`, `"a/"`, `"?.d[a]t"`))
}

// searched pages through the candidates as a search does.
func searched(r *Reader, c Candidates, e query.Expr, within client.Path, limit int) (ids []client.FileID) {
	for after, more := (Position{}), true; more; {
		var page []Record
		page, after, more = r.NextCandidates(c, within, after, limit)
		for _, f := range page {
			if e.Holds(query.OfFile(&client.File{FileInfo: f.FileInfo, Meta: f.Meta, Added: f.Added, Rule: f.Rule})) {
				ids = append(ids, f.ID)
			}
		}
	}
	return ids
}

func TestIndexesAgreeWithTheEvaluator(t *testing.T) {
	judge := func(test query.Test, t Total) bool {
		return test.Holds(query.OfFile(&client.File{Rule: t.Demand.Rule}))
	}
	narrowed := 0
	for seed, files := range []int{20, 60, 60, 700} {
		db, random := inMemory(t), rand.New(rand.NewPCG(uint64(seed), 0))
		update(t, db, func(tx *Tx) {
			apply(tx, taggedEntry(t, random, 1, files))
			apply(tx, taggedEntry(t, random, 2, files))
		})
		update(t, db, func(tx *Tx) {
			for range 20_000 / (files + 50) {
				source, within := randomExpression(random, 3), pick[client.Path](random, "", "", "a")
				e, err := query.Parse(source, query.Options{Zone: time.UTC})
				if err != nil {
					continue
				}
				c, want := tx.Narrow(e, judge), searched(tx.Reader, Candidates{}, e, within, 1000)
				if got := searched(tx.Reader, c, e, within, 5+files/4); !slices.Equal(got, want) {
					t.Errorf("seed %d: %s in %q finds %v, want %v", seed, source, within, got, want)
				}
				if !c.Narrowed {
					continue
				}
				// Ids of no file push the search onto the path that large results take.
				if narrowed++; narrowed%10 == 0 {
					for id := range int64(maxSorted + 1) {
						c.ids = append(c.ids, 1<<40+id)
					}
					if got := searched(tx.Reader, c, e, within, 7); !slices.Equal(got, want) {
						t.Errorf("seed %d: picking %s in %q finds %v, want %v", seed, source, within, got, want)
					}
				}
			}
		})
	}
	if narrowed < 200 {
		t.Errorf("only %d searches used an index", narrowed)
	}
}

func TestSelectiveLookupsScanNoLargeTable(t *testing.T) {
	e, err := query.Parse(`k == 1 || k == "a" || k > 2024-01-01 || k != 1 || k glob "a*" || size > 5 || mtime > 2024-01-01 || added < 2024-01-01 || name == "a" || path glob "a/*"`, query.Options{})
	if err != nil {
		t.Fatal(err)
	}
	update(t, inMemory(t), func(tx *Tx) {
		for _, test := range query.Tests(e) {
			lookups, _ := search{Reader: tx.Reader}.lookups(test)
			for _, l := range lookups {
				var step string
				var unused int
				tx.each(`EXPLAIN QUERY PLAN `+l.sql, l.args, func() {
					if strings.HasPrefix(step, "SCAN") && !strings.Contains(step, "span") && !strings.Contains(step, "CONSTANT") || strings.Contains(step, "files_by_meta") {
						t.Errorf("%s: %s", l.sql, step)
					}
				}, &unused, &unused, &unused, &step)
			}
		}
	})
}

func TestUnusedMetadataLeavesNoTrace(t *testing.T) {
	db, e := inMemory(t), taggedEntry(t, rand.New(rand.NewPCG(1, 0)), 1, 300)
	removal := &journal.Entry{Header: journal.Header{Version: journal.Version{Epoch: 1, Seq: 2}}}
	for _, f := range e.Files {
		removal.Removals = append(removal.Removals, f.ID)
	}
	for _, step := range []*journal.Entry{e, removal} {
		update(t, db, func(tx *Tx) { apply(tx, step) })
		update(t, db, func(tx *Tx) {
			if rows := scalar[int](tx.Reader, `SELECT (SELECT count(*) FROM metas) + (SELECT count(*) FROM meta_values)`); (rows == 0) != (step == removal) {
				t.Errorf("%d rows after entry %d", rows, step.Seq)
			}
		})
	}
}
