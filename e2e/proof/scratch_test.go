package proof

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store"
)

const purgeAfter = 60 * day * time.Hour

func onScratch(_ *site, cfg *config.Config) { cfg.Stores[0].PurgeAfter = purgeAfter }

// purge deletes a disk's old files, as its site would, and returns them.
func (s *site) purge(d *disk) (purged []string) {
	for _, name := range d.Names() {
		o := must(dated{s, func() *disk { return d }}.Stat(ctx, name))(s.lab)
		if s.now().Sub(o.Modified) > purgeAfter {
			d.Drop(name)
			purged = append(purged, name)
		}
	}
	return purged
}

func TestCopiesLeaveScratchBeforeThePurgeAndStayAway(t *testing.T) {
	s := newSite(t, 2, onScratch, rule("rest", 2))
	scratch := s.disks[0]
	s.store(s.file("old", 100))
	lasting := s.addDisk("lasting")
	for passed := 5; passed <= 130; passed += 5 {
		s.wait(5 * day)
		purged := s.purge(scratch)
		s.expect(!says(purged, "blobs/") && !slices.Contains(purged, store.MarkerName), "neither data nor the marker to be purged", passed, purged)
		s.tend()
		must(s.Rebalance(ctx, client.RebalanceRequest{}, quiet))(s.lab)
		s.expectHealthy()
		// It is reread every time, which does not make it younger.
		s.expect(scratch.blobs() == 1-lasting.blobs() && (lasting.blobs() == 1) == (passed >= 40), "one move, on day 40", passed, scratch.Names())
	}
}

func TestScratchWithNowhereToGoSaysSoAndIsAdoptedAgainAfterThePurge(t *testing.T) {
	s := newSite(t, 2, onScratch, rule("rest", 2))
	scratch := s.disks[0]
	s.store(s.file("old", 100))
	s.wait(45 * day)
	s.store(s.file("young", 100))
	s.expect(says(s.status().Notes, "soon purge"), "status to warn before any repair has run", s.status())
	s.tend()
	status := s.status()
	s.expect(status.DegradedFiles == 0 && status.Problems == 1 && status.Worst[0].Files == 2 && scratch.blobs() == 2 &&
		strings.Contains(status.Worst[0].Reason, "s0 purges files after 60 days") && strings.Contains(status.Worst[0].Reason, "add a store"), "a warning", status)

	s.wait(16 * day)
	s.expect(slices.Contains(s.purge(scratch), store.MarkerName), "the marker to go")
	s.expect(strings.Contains(s.stateOf("s0").Reason, "purged"), "the purge to be named", s.stateOf("s0"))
	s.checkReadable()
	must(s.ChangeStore(ctx, client.StoreRequest{Name: "s0", Action: client.AdoptStore}))(s.lab)
	s.expect(s.status().DegradedFiles == 1, "the young copy to count again", s.status())
	s.tend()
	s.expectHealthy()

	// The survivor is older than the new marker, and goes by its own age.
	lasting := s.addDisk("lasting")
	s.wait(25 * day)
	s.tend()
	s.expectHealthy()
	s.expect(lasting.blobs() == 1 && scratch.blobs() == 1, "only the survivor to move", lasting.Names())
}

func (d *disk) inodes() int {
	seen := map[string]bool{".": true, "tmp": true}
	for _, name := range d.Names() {
		for ; !seen[name]; name = path.Dir(name) {
			seen[name] = true
		}
	}
	return len(seen)
}

func TestMaxFilesHoldsAndLeavesRoomToRemove(t *testing.T) {
	const quota = 70
	s := newSite(t, 2, func(_ *site, cfg *config.Config) { cfg.Stores[0].MaxFiles = quota }, rule("rest", 2))
	tight := s.disks[0]
	for i := range 45 {
		s.store(s.file(client.Path(fmt.Sprint("f", i)), 100))
		s.expect(tight.inodes() <= quota, "the quota to hold", i, tight.Names())
	}
	state, held := s.stateOf("s0"), tight.blobs()
	s.expect(state.State == client.StoreFull && strings.Contains(state.Reason, "max_files") && state.RoomBytes == 0 && held >= 10, "a full store", state, held)
	for i := range 40 {
		s.check(s.do(s.remove(client.Path(fmt.Sprint("f", i)))))
	}
	s.wait(day)
	s.records = s.records.expire(s.now())
	for range 2 {
		s.tend()
		s.expect(tight.inodes() <= quota, "the quota to hold", tight.Names())
	}
	s.expectHealthy()
}

func TestCopiesPastPurgeAfterNoLongerCount(t *testing.T) {
	s := newSite(t, 2, onScratch, rule("rest", 2))
	s.store(s.file("old", 100))
	s.wait(45 * day)
	s.store(s.file("young", 100))
	s.wait(16 * day)
	status := s.status()
	s.expect(status.DegradedFiles == 2 && says(status.Notes, "no longer count"), "that to show before any repair has run", status)
	s.tend()
	reason := s.status().Worst[0].Reason
	s.expect(strings.Contains(reason, "not counting s0") && !strings.Contains(reason, "two thirds"), "the problem to say so", reason)
	s.checkReadable()

	// Under a new marker, a copy goes by its own age.
	s.purge(s.disks[0])
	must(s.ChangeStore(ctx, client.StoreRequest{Name: "s0", Action: client.AdoptStore}))(s.lab)
	s.wait(30 * day)
	s.tend()
	s.expect(s.status().DegradedFiles == 0, "the survivor to count on its 46th day", s.status())
	s.wait(15 * day)
	s.expect(s.status().DegradedFiles == 1, "the survivor not to count", s.status())
	s.addDisk("lasting")
	s.tend()
	s.expectHealthy()
}
