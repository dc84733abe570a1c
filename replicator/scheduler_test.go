package replicator

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// desk is a scheduler and a catalog of four stores, whose copies the test makes by hand.
type desk struct {
	*testing.T
	*Scheduler
	db    *metadb.DB
	view  fleet.View
	names map[metadb.BlobID]string
	sent  map[metadb.BlobID]int64
}

func newDesk(t *testing.T, bandwidth int64, transfers int) *desk {
	d := &desk{T: t, Scheduler: NewScheduler(client.RepairRequest{}, true), names: map[metadb.BlobID]string{}, sent: map[metadb.BlobID]int64{}}
	d.view = fleet.View{Now: time.Unix(1e9, 0), Config: &config.Config{Repair: config.Repair{Bandwidth: bandwidth, Ranking: policies.Ranking{Order: policies.ByRisk}}}}
	d.view.Known, d.view.Reachable, d.view.Rules = policies.Below(4), policies.Below(4), policies.Rules{{Name: "raw", Copies: 3}, {Name: "derived", Copies: 3, Derivable: true}}
	var err error
	if d.db, err = metadb.OpenInMemory(t.Context(), func() time.Time { return d.view.Now }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.db.Close() })
	for id := range d.view.Known.All() {
		d.update(func(tx *metadb.Tx) { tx.AddStore(metadb.Store{Name: fmt.Sprint(id)}) })
		d.view.Stores[id] = policies.Store{Site: fmt.Sprint(id), Limit: policies.Unlimited, Hazard: policies.PriorHazard}
		d.view.Members = append(d.view.Members, fleet.Member{Store: metadb.Store{ID: id}, Config: config.Store{Transfers: transfers}})
	}
	return d
}

func (d *desk) update(write func(*metadb.Tx)) {
	if err := d.db.Update(d.Context(), write); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) add(name, rule string, size int64, holders policies.Set) (id metadb.BlobID) {
	hash, number := blob.Sum([]byte(name)), int64(len(d.names)+1)
	entry := journal.Name{Version: journal.Version{Epoch: 1, Seq: number}, Hash: blob.Sum(hash[:])}
	d.update(func(tx *metadb.Tx) {
		tx.Apply(entry, 1, &journal.Entry{Header: journal.Header{Rule: rule}, Files: []journal.File{{
			ID: client.FileID(number), FileInfo: client.FileInfo{Path: client.Path(name), Kind: client.KindFile, Size: size}, Extents: []journal.Extent{{Blob: hash, Length: size}},
		}}})
		id = tx.Stage(hash, size).ID
		for store := range d.view.Known.All() {
			if tx.SetCopy(tx.Stage(entry.Hash, 1).ID, store, metadb.Good); holders.Has(store) {
				tx.SetCopy(id, store, metadb.Good)
			}
		}
	})
	d.names[id] = name
	return id
}

func (d *desk) decide(now Situation) (decision Decision) {
	now.ReadAhead = true
	now.Sent = func(id metadb.BlobID) int64 { return d.sent[id] }
	if err := d.db.View(d.Context(), func(r *metadb.Reader) { decision = d.Next(r, new(d.view), now) }); err != nil {
		d.Fatal(err)
	}
	return decision
}

// starts checks which blobs the next decision starts.
func (d *desk) starts(now Situation, want ...string) Decision {
	d.Helper()
	decision := d.decide(now)
	var got []string
	for _, j := range decision.Start {
		got = append(got, d.names[j.Blob.ID])
	}
	if !slices.Equal(got, want) {
		d.Fatalf("started %q, want %q", got, want)
	}
	return decision
}

func (d *desk) finish(jobs ...Job) {
	for _, j := range jobs {
		d.update(func(tx *metadb.Tx) { tx.SetCopy(j.Blob.ID, j.Target, metadb.Good) })
		d.ended(j, succeeded, d.view.Now)
	}
}

// drains checks the order of the copies, with one at a time.
func (d *desk) drains(want ...string) {
	d.Helper()
	for _, name := range want {
		d.finish(d.starts(Situation{UsersBusy: true}, name).Start...)
	}
	d.starts(Situation{Rerank: true})
}

func TestTheQueueDrainsInOrderOfRisk(t *testing.T) {
	d := newDesk(t, 0, 4)
	d.add("small output", "derived", 10, policies.SetOf(0, 1))
	d.add("large", "raw", 1e9, policies.SetOf(0, 1))
	d.add("safe", "raw", 10, policies.SetOf(0, 1, 2))
	d.add("small", "raw", 1e3, policies.SetOf(0, 1))
	d.drains("small", "large", "small output")
}

func TestDerivableDataYieldsToABlobThatHasJustGainedACopy(t *testing.T) {
	d := newDesk(t, 0, 4)
	d.add("large", "raw", 1e9, policies.Only(0))
	first := d.starts(Situation{}, "large")
	d.add("output", "derived", 10, policies.SetOf(0, 1))
	d.sent[first.Start[0].Blob.ID] = 1e9 - 1
	d.starts(Situation{Rerank: true, UsersBusy: true})
	d.finish(first.Start...)
	d.drains("large", "output")
}

func TestAStaleProblemIsDropped(t *testing.T) {
	d := newDesk(t, 0, 4)
	d.add("first", "raw", 1e3, policies.SetOf(0, 1))
	d.add("last", "raw", 1e9, policies.SetOf(0, 1))
	cured := d.add("cured", "raw", 1e6, policies.SetOf(0, 1))
	d.finish(d.starts(Situation{UsersBusy: true}, "first").Start...)
	d.update(func(tx *metadb.Tx) { tx.SetCopy(cured, 3, metadb.Good) })
	d.drains("last")
}

func TestAGroupThatTakesAnEmptiedOnesIDDoesNotTakeItsPlace(t *testing.T) {
	d := newDesk(t, 0, 4)
	d.add("first", "raw", 1e3, policies.SetOf(0, 1))
	d.add("second", "raw", 1e6, policies.SetOf(0, 1))
	d.add("safe", "raw", 1e4, policies.SetOf(0, 1, 2))
	last := d.add("last", "raw", 1e9, policies.SetOf(0, 1, 2))
	cured := d.add("cured", "raw", 1e4, policies.SetOf(0, 1))
	first := d.starts(Situation{UsersBusy: true}, "first")
	d.update(func(tx *metadb.Tx) { tx.SetCopy(cured, 2, metadb.Good) })
	d.update(func(tx *metadb.Tx) { tx.SetCopy(last, 2, metadb.Missing) })
	d.finish(first.Start...)
	d.starts(Situation{UsersBusy: true}, "second")
}

func TestTheQueueFollowsTheStores(t *testing.T) {
	d := newDesk(t, 0, 4)
	d.add("file", "raw", 1e3, policies.SetOf(0, 1, 2))
	d.starts(Situation{})
	d.view.Reachable, d.view.InGrace = policies.SetOf(1, 2, 3), policies.Only(0)
	d.starts(Situation{})
	d.view.InGrace = policies.Set{}
	d.drains("file")
}

// chore adds a blob that only has to leave its store.
func (d *desk) chore(name string) metadb.BlobID {
	id := d.add(name, "raw", 1e6, policies.SetOf(0, 1, 2))
	d.update(func(tx *metadb.Tx) { tx.MarkLeaving(id, 0) })
	return id
}

func TestAnUrgentProblemHoldsAChoreThatHasBytesLeft(t *testing.T) {
	for sent, held := range map[int64]bool{500e3: true, 990e3: false} {
		d := newDesk(t, 1e6, 4)
		chore := d.chore("chore")
		d.starts(Situation{}, "chore")
		d.sent[chore] = sent
		d.add("urgent", "raw", 1e6, policies.SetOf(0, 1))
		decision := d.starts(Situation{Rerank: true}, "urgent")
		if slices.Contains(decision.Hold, chore) != held || len(decision.Cancel) > 0 {
			t.Errorf("with %d bytes sent: %+v", sent, decision)
		}
		if d.finish(decision.Start...); len(d.starts(Situation{}).Hold) > 0 {
			t.Error("the chore is still held")
		}
	}
}

func TestAChoreInTheOnlySlotIsCancelledAndComesBack(t *testing.T) {
	d := newDesk(t, 1e6, 1)
	d.view.Refusing = policies.SetOf(0, 1, 2)
	chore := d.chore("chore")
	running := d.starts(Situation{}, "chore").Start[0]
	d.add("urgent", "raw", 1e6, policies.SetOf(0, 1))
	if decision := d.starts(Situation{Rerank: true}); !slices.Equal(decision.Cancel, []metadb.BlobID{chore}) {
		t.Fatalf("%+v", decision)
	}
	d.ended(running, cancelled, d.view.Now)
	d.finish(d.starts(Situation{}, "urgent").Start...)
	d.starts(Situation{}, "chore")
}

func TestChoresWaitForUsersButNotForEver(t *testing.T) {
	d := newDesk(t, 0, 4)
	d.chore("chore")
	d.starts(Situation{UsersBusy: true})
	d.view.Now = d.view.Now.Add(2 * yieldToUsersFor)
	d.starts(Situation{UsersBusy: true}, "chore")
}

func TestAStoreGetsItsTransfersAndOneReadAheadAndAPauseCancelsThem(t *testing.T) {
	d := newDesk(t, 0, 2)
	d.view.Refusing = policies.SetOf(0, 1, 2)
	for _, name := range []string{"a", "b", "c", "d"} {
		d.add(name, "raw", 1e6, policies.SetOf(0, 1))
	}
	d.starts(Situation{}, "a", "b", "c")
	d.update(func(tx *metadb.Tx) { tx.ChangeFacts(func(f *metadb.Facts) { f.RepairPaused = true }) })
	if decision := d.starts(Situation{}); len(decision.Cancel) != 3 {
		t.Errorf("%+v", decision)
	}
}

func TestAnUrgentCopyNeverQueuesBehindHeldOnes(t *testing.T) {
	d := newDesk(t, 0, 2)
	d.view.Refusing = policies.SetOf(0, 1, 2)
	for _, name := range []string{"a", "b", "c", "d"} {
		d.add(name, "derived", 1e9, policies.SetOf(0, 1))
	}
	jobs := d.starts(Situation{}, "a", "b", "c").Start
	d.add("urgent", "raw", 1e3, policies.Only(0))
	for _, j := range jobs[:2] {
		if decision := d.starts(Situation{Rerank: true}); !slices.Equal(decision.Cancel, []metadb.BlobID{j.Blob.ID}) {
			t.Fatalf("%+v", decision)
		}
		d.ended(j, cancelled, d.view.Now)
	}
	d.starts(Situation{}, "urgent")
}

func TestCopiesThatNodesCarryTakeNoHandlers(t *testing.T) {
	d := newDesk(t, 0, 20)
	d.view.Refusing = policies.SetOf(0, 1)
	for i := range 30 {
		d.add(fmt.Sprint("carried", i), "raw", 1e6, policies.SetOf(0, 2))
		d.add(fmt.Sprint("streamed", i), "raw", 1e6, policies.SetOf(0, 3))
	}
	started := map[policies.StoreID]int{}
	for _, j := range d.decide(Situation{Carried: policies.Only(3)}).Start {
		started[j.Target]++
	}
	if started[3] != 20 || started[2] != 6 {
		t.Errorf("started, by target: %v", started)
	}
}

func TestAGroupGoesToAnIdleStoreButStaysTogether(t *testing.T) {
	d := newDesk(t, 0, 1)
	d.view.Stores[3].Used = 1e9
	d.add("small", "raw", 1e3, policies.SetOf(0, 1))
	d.add("large", "raw", 1e6, policies.SetOf(0, 1))
	d.add("large too", "raw", 1e6, policies.SetOf(0, 1))
	jobs := d.starts(Situation{}, "small", "large").Start
	d.finish(jobs...)
	next := d.starts(Situation{}, "large too").Start[0]
	if got := [...]policies.StoreID{jobs[0].Target, jobs[1].Target, next.Target}; got != [...]policies.StoreID{2, 3, 3} {
		t.Errorf("they went to %v", got)
	}
}
