package proof

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

func member(port int) string { return fmt.Sprint("pool/127.0.0.1:", port) }

func withPool(s *site, cfg *config.Config) {
	template := cfg.Stores[0]
	template.Site = ""
	cfg.Pools = []config.Pool{{Name: "pool", Catalog: s.catalog.Listener.Addr().String(), Owner: "friend", MaxServers: 16, Path: "/gems", Member: template}}
}

func (s *site) volunteer(port int) *disk {
	d := &disk{Store: mem.New(), name: fmt.Sprint("host", port), site: "friend"}
	s.servers.Store(port, d)
	return d
}

// newPool has two stores of its own, two volunteers, and rules for shared/ and cheap/.
func newPool(t *testing.T) (s *site, one, two *disk) {
	cheap := rule("cheap", 2, "pool")
	cheap.PoolOnly = true
	s = newSite(t, 2, withPool, rule("shared", 3, "s0", "pool"), cheap)
	one, two = s.volunteer(1), s.volunteer(2)
	must(s.Init(ctx))(s.lab)
	return s, one, two
}

func (s *site) members() (names []string) {
	for _, row := range s.status().Stores[2:] {
		names = append(names, row.Name)
	}
	slices.Sort(names)
	return names
}

func (s *site) expectMembers(ports ...int) {
	s.t.Helper()
	var want []string
	for _, port := range ports {
		want = append(want, member(port))
	}
	s.expect(slices.Equal(s.members(), want), fmt.Sprint("members ", want), s.members())
}

func (s *site) loseCatalog() client.RecoverReport {
	s.restore(nil)
	s.reopen()
	return must(s.Recover(ctx, quiet))(s.lab)
}

func (s *site) editCatalog(edit func(*metadb.Tx)) {
	db := must(metadb.Open(ctx, filepath.Join(s.config().StateDir, "catalog.db"), metadb.Options{Now: s.now}))(s.lab)
	s.check(errors.Join(db.Update(ctx, edit), db.Close()))
}

func (d *disk) plant(name string, data []byte) {
	_ = d.Put(ctx, name, store.Body{Data: data, Tick: store.NoTick}) // memory takes everything
}

func TestAPoolHoldsOnlyWhatNamesItAndNeverAlone(t *testing.T) {
	s, one, two := newPool(t)
	s.volunteer(3).site = "stranger"
	s.store(s.file("private", 100))
	s.tend()
	s.expectMembers(1, 2)
	s.expectHealthy()
	for _, name := range one.holdings() {
		s.expect(!says([]string{string(one.Bytes(name))}, "private") && one.blobs() == 0, "nothing of the default rule in the pool", name)
	}
	s.check(s.do(s.put(client.PutOptions{FirstCopy: true}, s.file("shared/first", 100))))
	s.expect(one.blobs()+two.blobs() == 0, "a first copy to be made outside the pool")
	s.tend()
	s.expectHealthy()

	s.shaken.Store(true)
	s.inject(func(d *disk, op storetest.Op, name string) storetest.Fault {
		if d == s.disks[0] && op == storetest.OpPut && says([]string{name}, "blobs/") {
			return storetest.Fault{Before: store.ErrRefused}
		}
		return storetest.Fault{}
	})
	s.expect(s.do(s.put(client.PutOptions{}, s.file("shared/refused", 100))) != nil, "a put that only the pool took to fail")
	s.reopen()
	s.volunteer(4)
	drain := must(s.Drain(ctx, client.DrainRequest{Name: "s0"}, quiet))(s.lab)
	s.expect(!drain.Drained && says(drain.Blockers, "outside its pools"), "the last trusted copy to stay", drain)
}

func TestMembersMoveReturnBlankAndCountOnce(t *testing.T) {
	s, one, two := newPool(t)
	s.store(s.file("shared/f", 100))
	alias := s.volunteer(4)
	s.servers.Store(5, alias)
	s.servers.Store(6, one)
	s.tend()
	s.expect(len(s.members()) == 3, "each server to count once", s.members())
	for _, port := range []int{4, 5, 6} {
		s.servers.Delete(port)
	}
	s.tend()
	s.wait(15 * day)

	s.servers.Store(1, two)
	s.servers.Store(2, one)
	s.tend()
	s.expectMembers(1, 2)
	s.expectHealthy()

	s.servers.Delete(1)
	s.servers.Store(7, two)
	one.Wipe()
	s.tend()
	s.expectMembers(2, 7)
	s.expectHealthy()
	s.expect(one.blobs() == 1 && two.blobs() == 1, "both to hold the file")
}

func TestGoneMembersGiveTheirIDsBackUnlessTheyHoldLastCopies(t *testing.T) {
	s, one, two := newPool(t)
	s.store(s.file("cheap/f", 100))
	// Members of a former pool hold most ids, so that a few rounds use up the rest.
	taken := policies.Below(policies.MaxStores - 28).Without(policies.Below(4))
	s.editCatalog(func(tx *metadb.Tx) {
		for id := range taken.All() {
			tx.AddStore(metadb.Store{Name: fmt.Sprint("former/", id), Marker: fmt.Sprint(id)})
		}
	})
	for round := 1; round <= 2; round++ {
		s.servers.Clear()
		s.check(s.do(s.repair(true)))
		s.wait(2)
		for i := range 16 {
			s.volunteer(100*round + i)
		}
		s.check(s.do(s.repair(true)))
		s.expect(s.stateOf(member(100*round+15)).State == client.StoreOK && len(s.members()) < policies.MaxStores-4, "room for new servers", round, s.members())
	}
	s.editCatalog(func(tx *metadb.Tx) {
		for id := range taken.All() {
			tx.ForgetStore(id)
		}
	})
	s.servers.Clear()
	s.tend()
	s.wait(15 * day)
	s.tend()
	s.expectMembers(1, 2)
	s.servers.Store(1, one)
	s.servers.Store(2, two)
	s.tend()
	s.expectHealthy()
}

func TestAForgottenMemberStaysOutEvenWipedOrAfterRecovery(t *testing.T) {
	s, one, _ := newPool(t)
	s.store(s.file("shared/f", 100))
	s.volunteer(3)
	s.expect(must(s.Drain(ctx, client.DrainRequest{Name: member(1)}, quiet))(s.lab).Drained, "the member to drain")
	must(s.ChangeStore(ctx, client.StoreRequest{Name: member(1), Action: client.ForgetStore}))(s.lab)
	s.servers.Store(9, one)
	s.tend()
	s.servers.Delete(9)
	one.Wipe()
	s.loseCatalog()
	s.tend()
	s.expectMembers(2, 3)
	must(s.ChangeStore(ctx, client.StoreRequest{Name: member(1), Action: client.AdoptStore}))(s.lab)
	s.tend()
	s.expectMembers(1, 2, 3)
	s.expectHealthy()
}

func TestAMemberCannotStopTheArchive(t *testing.T) {
	s, one, two := newPool(t)
	s.store(s.file("doomed", 100))
	s.store(s.file("kept", 100))
	s.power(two, false)
	s.loseCatalog()

	var unseen journal.Entry
	for _, e := range s.entries(s.disks) {
		if len(e.Files) > 0 {
			unseen.Header, unseen.Packs, unseen.Files = e.Header, append(unseen.Packs, e.Packs...), append(unseen.Files, e.Files...)
		}
	}
	unseen.Version = journal.Version{Epoch: 9, Seq: 1}
	data := must(unseen.Encode())(s.lab)
	one.plant(journal.Name{Version: unseen.Version, Hash: blob.Sum(data)}.String(), data)
	one.plant("claims/other.here", nil)

	s.check(s.do(s.remove("doomed")))
	s.wait(day)
	s.records = s.records.expire(s.now())
	s.tend()
	pending := must(s.PendingEntries(ctx))(s.lab)
	s.expect(s.disks[0].blobs() == 1 && len(pending) == 1 && pending[0].Entry == "9-1" && pending[0].Files == 2, "gc to go on while the entry waits", pending, s.disks[0].Names())
	s.expect(says(s.status().Notes, "approve"), "status to say so", s.status())
}

func TestEntriesOnlyInAPoolWaitForApproval(t *testing.T) {
	s, one, _ := newPool(t)
	s.store(s.file("cheap/kept", 100))
	s.store(s.file("shared/f", 100))
	all := s.records
	report := s.loseCatalog()
	s.expect(report.Files == 1 && says(report.Notes, "held back"), "recover to hold the entry back", report)

	s.records = slices.Clone(all[1:])
	s.store(s.file("new", 100))
	s.tend()
	_, err := s.ApproveEntries(ctx, []string{"7-7"})
	s.expect(err != nil && one.blobs() == 2, "nothing to be approved or deleted", err)
	s.expect(must(s.ApproveEntries(ctx, nil))(s.lab) == 1 && len(must(s.PendingEntries(ctx))(s.lab)) == 0, "one entry to be approved")
	s.records = append(s.records, all[0])
	s.compare(s.records, s.listing())
	s.expectHealthy()
}

func TestAnOldEntryFromAPoolRevivesNothing(t *testing.T) {
	s, one, two := newPool(t)
	s.store(s.file("cheap/removed", 100))
	s.store(s.file("cheap/kept", 100))
	stale := one.Clone()
	s.check(s.do(s.remove("cheap/removed")))
	s.wait(day)
	s.records = s.records.expire(s.now())
	for range 3 {
		s.tend()
	}
	one.Store = stale
	s.power(two, false)
	s.loseCatalog()
	must(s.GC(ctx, client.GCRequest{Yes: true}, quiet))(s.lab)
	must(s.ApproveEntries(ctx, nil))(s.lab)
	s.compare(s.records, s.listing())
	s.checkReadable()
}

func TestAPoolAloneIsEnoughToRecoverFrom(t *testing.T) {
	s, _, _ := newPool(t)
	s.store(s.file("shared/f", 100))
	for _, d := range s.disks {
		d.Wipe()
	}
	s.expect(s.loseCatalog().Files == 0, "nothing to be believed yet")
	must(s.ApproveEntries(ctx, nil))(s.lab)
	s.compare(s.records, s.listing())
	s.expect(s.status().DegradedFiles == 1, "copies in a pool alone not to be healthy", s.status())
	must(s.Init(ctx))(s.lab)
	s.tend()
	s.expectHealthy()
}

func TestACatalogIsAskedSeldomAndMayBeDown(t *testing.T) {
	s, _, _ := newPool(t)
	asked := s.queries.Load()
	s.store(s.file("shared/a", 100))
	s.reopen()
	s.store(s.file("shared/b", 100))
	s.expect(s.queries.Load() == asked, "no new query so soon")
	s.volunteer(3)
	s.wait(1)
	s.store(s.file("shared/c", 100))
	s.expectMembers(1, 2, 3)
	s.catalog.Close()
	s.wait(1)
	s.store(s.file("shared/d", 100))
	s.expectHealthy()
	s.expect(says(s.status().Notes, "finds no new ones"), "status to name the catalog", s.status())
}
