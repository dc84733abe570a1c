package metadb

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

const (
	testStores, testFiles = 3, 12
	packMembers           = 3
)

func inMemory(t *testing.T) *DB {
	db, err := OpenInMemory(t.Context(), time.Now)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func update(t *testing.T, db *DB, write func(*Tx)) {
	t.Helper()
	if err := db.Update(t.Context(), write); err != nil {
		t.Fatal(err)
	}
}

func hashOf(parts ...any) blob.Hash { return blob.Sum(fmt.Append(nil, parts...)) }

// randomEntry draws on a few ids, packs and segments, so that entries overlap.
func randomEntry(random *rand.Rand, seq int64) *journal.Entry {
	e := &journal.Entry{Header: journal.Header{Version: journal.Version{Epoch: 1, Seq: seq}, Rule: fmt.Sprint("rule", random.IntN(2))}}
	for _, id := range random.Perm(testFiles)[:random.IntN(5)] {
		f := journal.File{ID: client.FileID(id + 1), Copies: random.IntN(2), Shelf: shelves[random.IntN(len(shelves))]}
		f.Path, f.Kind = client.Path(fmt.Sprint("f", id)), client.KindFile
		switch random.IntN(6) {
		case 0:
			e.Removals = append(e.Removals, f.ID)
			continue
		case 1:
			f.Kind = kinds[random.IntN(len(kinds))]
		case 2, 3:
			pack := journal.Pack{Blob: hashOf("pack", random.IntN(3)), Size: packMembers*blob.Footprint(100) + blob.PackTrailer}
			e.Packs = append(e.Packs, pack)
			f.Extents = []journal.Extent{{Blob: pack.Blob, Offset: 512 + random.Int64N(packMembers)*blob.Footprint(100), Length: 100}}
		default:
			for range 1 + random.IntN(3) {
				n := random.Int64N(4)
				f.Extents = append(f.Extents, journal.Extent{Blob: hashOf("segment", n), Length: 5000 + n})
			}
		}
		for _, x := range f.Extents {
			f.Size += x.Length
		}
		e.Files = append(e.Files, f)
	}
	return e
}

func apply(tx *Tx, e *journal.Entry) {
	tx.Apply(journal.Name{Version: e.Version, Hash: hashOf("entry", e.Seq)}, 300, e)
}

func allRecords(r *Reader) []Record {
	records := r.records(nil, `true ORDER BY id`)
	r.Locate(records)
	return records
}

func TestTotalsEqualARecount(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			db, random, seq := inMemory(t), rand.New(rand.NewPCG(seed, 0)), int64(0)
			for range 40 {
				update(t, db, func(tx *Tx) {
					for len(tx.Stores()) < testStores {
						tx.AddStore(Store{})
					}
					for range 1 + random.IntN(4) {
						seq++
						changeAtRandom(tx, random, seq)
					}
				})
				update(t, db, func(tx *Tx) {
					recountFiles(t, tx.Reader)
					recountBlobs(t, tx.Reader)
				})
			}
		})
	}
}

func changeAtRandom(tx *Tx, random *rand.Rand, seq int64) {
	ids, store := column[BlobID](tx.Reader, `SELECT id FROM blobs`), policies.StoreID(random.IntN(testStores))
	choice := random.IntN(20)
	if choice < 6 || len(ids) == 0 {
		e := randomEntry(random, seq)
		if first := 1 + random.Int64N(seq); choice == 0 && first < seq {
			e.Replaces = journal.Spans{{Epoch: 1, First: first, Last: min(first+5, seq-1)}}
		}
		apply(tx, e)
		return
	}
	switch id := ids[random.IntN(len(ids))]; choice {
	case 6:
		tx.LoseStore(store)
	case 7:
		tx.ForgetStore(store)
	case 8:
		tx.MarkLeaving(id, store)
	case 9:
		tx.IntendCopy(id, store)
	case 10:
		tx.DropCopy(id, store)
	case 11:
		tx.DropBlob(id)
	default:
		tx.SetCopy(id, store, []CopyState{Good, Good, Good, Missing, Corrupt, Unreadable, Unsure}[random.IntN(7)])
	}
}

func recountFiles(t *testing.T, r *Reader) {
	want, got := map[string]tally{}, map[string]tally{}
	for _, f := range allRecords(r) {
		var shape Shape
		for _, x := range f.Extents {
			b, _ := r.BlobNamed(x.Blob)
			shape = append(shape, b.Group)
		}
		slices.Sort(shape)
		if key := fmt.Sprint(slices.Compact(shape), f.Demand(), f.Shelf); f.Kind != client.KindFolder {
			want[key] = tally{want[key].files + 1, want[key].bytes + f.Size}
		}
	}
	for _, total := range r.Totals() {
		got[fmt.Sprint(total.Shape, total.Demand, total.Shelf)] = tally{total.Files, total.Bytes}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the totals are %v, and a recount gives %v", got, want)
	}
}

func recountBlobs(t *testing.T, r *Reader) {
	demands := map[blob.Hash]map[policies.Demand]bool{}
	demand := func(hash blob.Hash, d policies.Demand) {
		if demands[hash] == nil {
			demands[hash] = map[policies.Demand]bool{}
		}
		demands[hash][d] = true
	}
	for _, f := range allRecords(r) {
		for _, x := range f.Extents {
			demand(x.Blob, f.Demand())
		}
	}
	for _, e := range r.Entries(Current, Stale) {
		demand(e.Hash, policies.Demand{Rule: e.Rule})
	}
	groups, used := map[GroupID]tally{}, map[policies.StoreID]int64{}
	for _, b := range r.blobs(`true`) {
		groups[b.Group] = tally{groups[b.Group].files + 1, groups[b.Group].bytes + b.Size}
		sets := map[CopyState]policies.Set{}
		for _, c := range r.Copies(b.ID) {
			if sets[c.State] = sets[c.State].With(c.Store); c.State != Missing {
				used[c.Store] += b.Size
			}
		}
		if [...]policies.Set{b.Good, b.Missing, b.Corrupt, b.Unreadable, b.Unsure} != [...]policies.Set{sets[Good], sets[Missing], sets[Corrupt], sets[Unreadable], sets[Unsure]} ||
			len(b.Demands) != len(demands[b.Hash]) || slices.ContainsFunc(b.Demands, func(d policies.Demand) bool { return !demands[b.Hash][d] }) {
			t.Fatalf("a blob with the copies %v and the demands %v is grouped under %+v", sets, demands[b.Hash], b.Holding)
		}
	}
	for _, g := range r.Groups() {
		if groups[g.ID] != (tally{g.Blobs, g.Bytes}) || g.Blobs == 0 {
			t.Fatalf("a recount of %+v gives %v", g, groups[g.ID])
		}
	}
	for _, s := range r.Stores() {
		if s.Used != used[s.ID] {
			t.Fatalf("store %d is said to hold %d bytes, and holds %d", s.ID, s.Used, used[s.ID])
		}
	}
}

func TestEntriesApplyInAnyOrder(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var entries []*journal.Entry
		for seq := range int64(12) {
			entries = append(entries, randomEntry(random, seq+1))
		}
		var outcomes [2][]journal.File
		for i := range outcomes {
			update(t, inMemory(t), func(tx *Tx) {
				for _, e := range entries {
					apply(tx, e)
				}
				for _, f := range allRecords(tx.Reader) {
					outcomes[i] = append(outcomes[i], f.File)
				}
			})
			random.Shuffle(len(entries), reflect.Swapper(entries))
		}
		if !reflect.DeepEqual(outcomes[0], outcomes[1]) {
			t.Fatalf("seed %d: in order they give %+v, and shuffled %+v", seed, outcomes[0], outcomes[1])
		}
	}
}
