package metadb

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
)

// eachHistory applies random entries, whose files have awkward paths and share contents, and looks after each.
func eachHistory(t *testing.T, look func(*Tx, []Record)) {
	paths := []client.Path{"a", "a.b", "a/b", "a/b/c", "a/b0", "a/b!/c", "a/\xff\xc3/\x80", "a0", "a0/b", "\x01", "\x01/x", "z/y/x"}
	for seed := range uint64(10) {
		db, random := inMemory(t), rand.New(rand.NewPCG(seed, 0))
		for seq := range int64(20) {
			e := randomEntry(random, seq+1)
			for i := range e.Files {
				f := &e.Files[i]
				f.Path, f.SHA256 = paths[random.IntN(len(paths))], hashOf(f.Extents)
			}
			update(t, db, func(tx *Tx) { apply(tx, e) })
			update(t, db, func(tx *Tx) { look(tx, allRecords(tx.Reader)) })
		}
	}
}

func TestLiveByChildAgreesWithTheRecords(t *testing.T) {
	eachHistory(t, func(tx *Tx, records []Record) {
		for _, folder := range []client.Path{"", "a", "a/b", "z", "none"} {
			want, all := map[client.Path]Sum{}, Sum{}
			for _, f := range records {
				if rel, below := f.Path.Below(folder); below && f.Shelf == client.Live && f.Kind != client.KindFolder {
					child := Itself
					if name, _, deep := strings.Cut(string(rel), "/"); deep {
						child = client.Path(name)
					}
					want[child] = Sum{want[child].Files + 1, want[child].Bytes + f.Size}
					all = Sum{all.Files + 1, all.Bytes + f.Size}
				}
			}
			if got := tx.LiveByChild(folder); !maps.Equal(got, want) {
				t.Fatalf("%q holds %v, not %v", folder, got, want)
			}
			if got, _ := tx.LiveUnder(folder); got != all || tx.Size(Selection{Path: folder, Shelves: []client.Shelf{client.Live}}) != all.Bytes {
				t.Fatalf("%q holds %v in all, not %v", folder, got, all)
			}
		}
	})
}

func TestLiveEndingInAgreesWithTheRecords(t *testing.T) {
	eachHistory(t, func(tx *Tx, records []Record) {
		for _, suffix := range []client.Path{"/b", "/c", "/b/c", "\xc3/\x80"} {
			var want []client.Path
			for _, f := range records {
				if strings.HasSuffix(string(f.Path), string(suffix)) && f.Shelf == client.Live && f.Kind != client.KindFolder {
					want = append(want, f.Path)
				}
			}
			got := tx.LiveEndingIn(suffix)
			slices.Sort(want)
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("%q end in %q, not %q", got, suffix, want)
			}
		}
	})
}

func TestOccupanciesAgreeWithTheRecords(t *testing.T) {
	eachHistory(t, func(tx *Tx, records []Record) {
		live, kept := map[journal.Extent]bool{}, map[journal.Extent]bool{}
		for _, f := range records {
			for _, x := range f.Extents {
				if kept[x] = true; f.Shelf == client.Live {
					live[x] = true
				}
			}
		}
		bytesOf := func(extents map[journal.Extent]bool) (total int64) {
			packs := map[blob.Hash]bool{}
			for x := range extents {
				if x.Packed() {
					total, packs[x.Blob] = total+blob.Footprint(x.Length), true
				} else {
					total += x.Length
				}
			}
			return total + int64(len(packs))*blob.PackTrailer
		}
		var got Occupancy
		for _, o := range tx.Occupancies(Expiry{Trash: time.Unix(-1, 0), Versions: time.Unix(-1, 0)}) {
			got.Blobs, got.InUse, got.Retained = got.Blobs+o.Blobs, got.InUse+o.InUse, got.Retained+o.Retained
		}
		want := Occupancy{Blobs: int64(len(tx.Locate(records))), InUse: bytesOf(live), Retained: bytesOf(kept) - bytesOf(live)}
		if got != want {
			t.Fatalf("the occupancies add up to %+v, not %+v", got, want)
		}
	})
}

func TestPackedFindsContentsAtEitherLevel(t *testing.T) {
	swept := false
	eachHistory(t, func(tx *Tx, records []Record) {
		var hashes []blob.Hash
		members, want, got := 0, map[string]bool{}, map[string]bool{}
		for _, f := range records {
			if hashes = append(hashes, f.SHA256); f.start > 0 {
				members, want[fmt.Sprint(f.SHA256, f.Unit)] = members+1, true
			}
		}
		for _, f := range tx.Packed(hashes) {
			got[fmt.Sprint(f.SHA256, f.Unit)] = true
		}
		old, fresh := scalar[int](tx.Reader, `SELECT count(*) FROM contents`), scalar[int](tx.Reader, `SELECT count(*) FROM fresh_contents`)
		if !maps.Equal(got, want) || old+fresh != members {
			t.Fatalf("found %v of %v, with %d and %d rows for %d members", got, want, old, fresh, members)
		}
		swept = swept || old > 0
		// The next entry's sweep is made to pass over one of the members.
		if prefix := scalar[[]byte](tx.Reader, `SELECT prefix FROM fresh_contents`); prefix != nil {
			tx.exec(`UPDATE content_sweep SET position = ?`, (int64(prefix[0])<<16|int64(prefix[1])<<8|int64(prefix[2]))*sweepLap>>24)
		}
	})
	if !swept {
		t.Error("the sweep moved nothing")
	}
}

func TestTrashIsPagedInOrder(t *testing.T) {
	eachHistory(t, func(tx *Tx, records []Record) {
		want := slices.DeleteFunc(records, func(f Record) bool {
			_, below := f.Path.Below("a")
			return !below || f.Shelf != client.Trash
		})
		slices.SortStableFunc(want, func(a, b Record) int { return strings.Compare(string(a.Path), string(b.Path)) })
		var after Position
		for i := 0; i <= len(want); i++ {
			page := tx.Page(Selection{Path: "a", Shelves: []client.Shelf{client.Trash}}, after, 1)
			if len(page) != min(len(want)-i, 1) || len(page) > 0 && page[0].ID != want[i].ID {
				t.Fatalf("page %d is %v, of %v", i, page, want)
			}
			for _, f := range page {
				after = Position{f.Path, f.ID}
			}
		}
	})
}
