package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
)

// mount gives a folder a small disk of its own, or skips the test.
func (l *lab) mount(folder, size string) {
	l.must(os.Mkdir(l.path(folder), 0o755))
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", l.path(folder)).CombinedOutput(); err != nil {
		l.Skipf("a tmpfs may not be mounted here: %s", output)
	}
	l.Cleanup(func() { l.must(exec.Command("umount", "-l", l.path(folder)).Run()) })
}

func TestUnmountedDiskIsUnreachableAndNothingIsWrittenOrLost(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.unplug("a")
	l.run(3, "status").says("unreachable", "mount")
	audit := ask[client.AuditReport](l, 3, "audit --verify")
	l.expect(audit.Missing == 0 && audit.Unreachable > 0, "nothing declared lost", audit)
	l.fill(kB, "g")
	l.run(3, "put g g").says("a is unreachable")
	l.run(3, "repair --now")
	l.run(0, "gc --yes")
	l.run(anyExit, "init")
	l.returns("f", "f")

	l.unplug("b")
	l.run(4, "status")
	l.run(4, "get f out").says("mount").omits("no such object")
	l.run(1, "put g h")
	l.run(1, "rm f")
	l.replug("a")
	l.replug("b")
	l.expect(ask[client.RepairReport](l, 0, "repair").CopiedBytes == l.bytesIn(l.copyOf("g", "a")), "only the new file to be copied")
	l.sound()
	l.lists("ls", "f", "g")
}

func TestTwoNamesForOneStoreAreRefused(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.must(os.Symlink("a", l.path("alias")))
	l.configure("", "a", "b", "alias")
	l.run(2, "init").says("alias", `"a"`)
}

func TestSwappedMountsAreRefusedByStoreID(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.stock(kB, "f")
	l.rename("a", "x")
	l.rename("b", "a")
	l.rename("x", "b")
	l.run(3, "audit").says("swapped")
	l.heldBy("f", "c")
	l.run(2, "store init a")
}

func TestBlankReplacementIsAdoptedOnlyWhenAskedAndThenRefilled(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.remove("a")
	l.run(3, "repair --now").says("gemsctl store init a")
	l.expect(!l.exists("a"), "the store not to be made again unasked")
	l.run(0, "store init a")
	l.run(0, "repair")
	l.sound()
}

func TestStoreOfAnotherArchiveIsRefused(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.config = "other.yaml"
	l.configure("", "a", "c")
	l.run(2, "init").says("recover")
	l.configure("", "c", "d")
	l.run(0, "init")
	l.configure("", "c", "d", "a")
	l.run(1, "init").says("another archive")
	l.run(1, "store init a").says("another archive")
}

func TestGraceDelaysRepairOfAnUnreachableStoreUnlessTwoCopiesAreGone(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.stock(kB, "waits", "urgent", "missing")
	l.configure("", "a", "b", "c", "d", "e")
	l.run(0, "init")
	l.remove(l.copyOf("urgent", "b"))
	l.unplug("a")
	l.run(3, "audit")
	l.run(3, "repair").says("grace")
	l.heldBy("waits", "b", "c")
	l.expect(len(l.holders("urgent")) >= 2, "no grace after two losses", l.holders("urgent"))
	l.run(0, "repair --now")

	l.replug("a")
	l.run(0, "audit")
	l.expect(ask[client.GCReport](l, 0, "gc").TrimmedCopies == 3, "the surplus to be trimmed once the store is back")
	l.sound()
}

func TestStoreAtItsCapacityIsStillASourceButNoTarget(t *testing.T) {
	l := newLab(t, noTrash, "a, capacity: 1MB", "b")
	l.stock(700*kB, "first")
	l.fill(700*kB, "second")
	l.run(3, "put second second").says("room")
	l.expect(l.bytesIn("a") <= 1000*kB, "the capacity to hold")
	l.remove(l.copyOf("first", "b"))
	l.run(3, "audit")
	l.run(3, "repair")
	l.heldBy("first", "a", "b")
	l.run(0, "rm first")
	l.run(0, "gc")
	l.run(0, "repair")
}

func TestFullDiskKeepsNoPartialBlobsAndIsFreedWithoutFreeSpace(t *testing.T) {
	l := emptyLab(t)
	l.mount("a", "2m")
	l.configure(noTrash, "a", "b")
	l.run(0, "init")
	l.stock(800*kB, "first")
	l.expect(os.WriteFile(l.path("a/hog"), make([]byte, 2<<20), 0o644) != nil, "the disk to fill up")
	l.fill(300*kB, "second")
	l.run(3, "put second second")
	l.storeIs("a", client.StoreFull)
	l.expect(len(l.files("a/blobs", "a/tmp")) == 1, "no partial blobs", l.files("a"))
	l.run(0, "rm first")
	l.run(0, "gc")
	l.expect(l.bytesIn("a/blobs") < 800*kB, "the space to be freed")
	l.run(0, "repair")
	l.finds(0, "audit --verify", client.Findings{Unknown: 1})
}

func TestReadOnlyStoreIsStillASourceButNoTarget(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	l.stock(kB, "f")
	l.configure(twoCopies, "a", "b", "c")
	l.run(0, "init")
	l.dropRoot()
	setMode := func(mode fs.FileMode) {
		l.walk("a", func(name string, info fs.FileInfo) {
			if info.IsDir() {
				l.must(os.Chmod(l.path(name), mode))
			}
		})
	}
	setMode(0o555)
	l.stock(kB, "g", "h")
	l.heldBy("h", "b", "c")
	l.storeIs("a", client.StoreFull)
	l.remove(l.copyOf("f", "b"))
	l.run(3, "audit")
	l.run(0, "repair")
	l.run(0, "gc")
	setMode(0o755)
	l.run(0, "repair")
	l.storeIs("a", client.StoreOK)
}

func TestPausedStoreGetsNoRepairsUntilItResumes(t *testing.T) {
	l := newLab(t, twoCopies+"repair: {grace: 1ms}", "a", "b", "c")
	l.stock(kB, "f")
	store := l.holders("f")[0]
	l.run(2, "store pause "+store+" --until 2020-01-01")
	l.run(0, "store pause "+store)
	l.storeIs(store, client.StorePaused)
	l.stock(kB, "g")
	l.expect(!slices.Contains(l.holders("g"), store), "no new data on a paused store")
	l.unplug(store)
	l.expect(ask[client.RepairReport](l, anyExit, "repair").CopiedBytes == 0, "no repairs")
	l.run(0, "problems").says("paused")
	l.run(0, "store resume "+store)
	l.expect(ask[client.RepairReport](l, 0, "repair").CopiedBytes > 0, "a repair")

	l.replug(store)
	l.run(0, "store pause "+store+" --until 2s")
	l.eventually("the pause ends by itself", func() bool { return l.store(store).State == client.StoreOK })
}

func TestDrainEmptiesAStoreOrNamesWhatBlocksIt(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	l.stock(100*kB, "f", "g")
	l.run(1, "store drain a").says("nowhere to go", "keep it connected").omits("can be unplugged")
	l.storeIs("a", client.StoreDraining)
	l.heldBy("f", "a", "b")

	l.configure(twoCopies, "a", "b", "c")
	l.run(0, "init")
	l.expect(ask[client.DrainReport](l, 0, "store drain a --dry-run").CopiedBytes > 200*kB && l.bytesIn("c/blobs") == 0, "only a preview")
	// The drain must not rely on a copy that has rotted unseen.
	l.rotIn("f", "b")
	l.run(0, "store drain a").says("can be unplugged")
	l.storeIs("a", client.StoreDrained)
	l.expect(len(l.files("a")) == 1, "only the marker", l.files("a"))
	l.remove("a")
	l.sound()
	l.run(0, "store forget a")
	l.configure(twoCopies, "b", "c")
	l.run(0, "status").omits("unreachable")
	l.returns("f", "f")
}

func TestStoreDroppedFromTheConfigurationIsUnreachableUntilForgotten(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.stock(kB, "f")
	l.configure("", "b", "c")
	l.run(3, "status").says("no longer in the configuration")
	l.storeIs("a", client.StoreUnreachable)
	l.run(0, "store forget a --dry-run")
	l.storeIs("a", client.StoreUnreachable)
	l.run(0, "store forget a")
	l.expect(len(ask[client.Status](l, 0, "status").Stores) == 2, "two stores")
}

func TestForgetAsksBeforeGivingUpALastCopy(t *testing.T) {
	l := newLab(t, oneCopy, "a", "b")
	l.stock(kB, "f")
	store := l.holders("f")[0]
	l.run(1, "store forget "+store).says("last", "--yes")
	l.run(0, "store forget --yes "+store)
	l.run(4, "status")
}

func TestNewStoreTakesDataAtOnceAndRebalanceEvensOut(t *testing.T) {
	l := newLab(t, twoCopies, "a, capacity: 5MB", "b, capacity: 5MB")
	l.stock(300*kB, numbered("src/f", 6)...)
	l.configure(twoCopies, "a, capacity: 5MB", "b, capacity: 5MB", "c, capacity: 5MB")
	l.run(0, "init")
	l.stock(kB, "src/new")
	l.expect(slices.Contains(l.holders("src/new"), "c"), "the new store to be used")
	planned := ask[client.RebalanceReport](l, 0, "rebalance --dry-run").MovedBytes
	l.expect(planned > 0 && l.bytesIn("c/blobs") < 300*kB, "only a preview", planned)
	l.run(0, "rebalance")
	for _, store := range []string{"a", "b", "c"} {
		l.expect(l.bytesIn(store+"/blobs")/(300*kB) == 4, "a third of the copies on "+store, l.status().Stores)
	}
	l.expect(ask[client.RebalanceReport](l, 0, "rebalance").MovedBytes == 0, "nothing more to move")
	l.sound()
	l.returns("src", "src")
}

// settle runs the passes that gemsd would, and returns how many bytes they moved.
func (l *lab) settle() (moved int64) {
	for range 2 {
		moved += ask[client.RepairReport](l, anyExit, "repair").CopiedBytes
		moved += ask[client.GCReport](l, 0, "gc").FreedBytes
	}
	return moved
}

func TestUnderPressureCopiesFallDerivableFirstAndRiseAgainWithoutOscillating(t *testing.T) {
	const rules = `rules:
  - {name: renders, match: ["img*"], copies: 3, min_copies: 2, derivable: true}
  - {name: results, match: ["out*"], copies: 3, min_copies: 2}
  - {name: raw, copies: 3}`
	l := newLab(t, rules, "a", "b", "c")
	l.stock(500*kB, "img", "out-large", "raw")
	l.stock(100*kB, "out-small")
	for _, step := range []struct {
		capacity string
		copies   []int
	}{{"1400kB", []int{2, 3, 3, 3}}, {"800kB", []int{2, 2, 3, 3}}, {"100kB", []int{2, 2, 2, 3}}, {"5MB", []int{3, 3, 3, 3}}} {
		l.configure(rules, "a, capacity: "+step.capacity, "b", "c")
		l.settle()
		var copies []int
		for _, f := range ask[[]client.File](l, 0, "ls") {
			copies = append(copies, f.Copies)
		}
		l.expect(slices.Equal(copies, step.copies), "other counts at "+step.capacity, copies)
		l.expect(l.settle() == 0, "no oscillation at "+step.capacity)
	}
	l.sound()
}

func TestGemsMovesOutWhenAnOwnerWantsRoomBack(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	l.stock(200*kB, numbered("f", 3)...)
	l.configure(twoCopies, "a, keep_free: 900PB", "b", "c")
	l.run(0, "init")
	l.settle()
	l.expect(l.bytesIn("a/blobs") == 0, "no data left on a", l.status())
	l.sound()
}
