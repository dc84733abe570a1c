package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestMissingCorruptUnknownAndUnreachableAreFourFindings(t *testing.T) {
	l := newLab(t, "rules: [{name: all, copies: 4}]", "a", "b", "c", "d")
	l.stock(kB, "f")
	l.remove(l.copyOf("f", "a"))
	l.must(os.Chmod(l.path(l.copyOf("f", "b")), 0o644))
	l.write(l.copyOf("f", "b"), []byte("cut short"))
	l.fill(kB, "c/stranger")
	l.unplug("d")
	got := ask[client.AuditReport](l, 3, "audit")
	l.expect(got.Missing == 1 && got.Corrupt == 1 && got.Unknown == 1 && got.Unreachable > 0, "one of each", got)
	l.finds(3, "audit --store a", client.Findings{Missing: 1})
	l.run(2, "audit --store z").says("a, b, c, d")
}

func TestFlippedBitIsFoundByVerifyAndByGet(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "small")
	l.stock(unpacked, "large")
	for _, path := range []string{"small", "large"} {
		for _, store := range []string{"a", "b"} {
			l.rotIn(path, store)
			l.finds(0, "audit", client.Findings{})
			l.returns(path, path)
			l.finds(3, "audit --verify", client.Findings{Corrupt: 1})
			l.run(0, "repair")
		}
		l.rotIn(path, "a", "b")
		l.run(4, "get "+path+" out").says(path)
		l.expect(!l.exists("out"), "no wrong bytes")
		l.run(0, "put", path, path)
		l.returns(path, path)
		l.run(0, "repair")
		l.run(0, "gc")
		l.sound()
	}
}

func TestGetFailsOverInMidFile(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(segmented, "f")
	extents := l.extents("f")
	l.remove("a/" + extents[0].Blob.ObjectName())
	l.rot("b/"+extents[1].Blob.ObjectName(), 7)
	l.returns("f", "f")
}

func TestCorruptSourceIsBlamedAndNeverSpreads(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	for _, rotten := range []string{"a", "b"} {
		l.stock(kB, "f"+rotten)
		l.rotIn("f"+rotten, rotten)
		l.remove(l.copyOf("f"+rotten, "c"))
	}
	l.finds(3, "audit", client.Findings{Missing: 2})
	l.run(0, "repair")
	l.finds(0, "audit --verify --store c", client.Findings{})
	l.run(0, "log").omits("on c (the copy is corrupt")
}

func TestCopyThatCannotBeReadIsNotDeleted(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b", "c")
	l.dropRoot()
	l.stock(kB, "f")
	locked := l.copyOf("f", l.holders("f")[0])
	l.must(os.Chmod(l.path(locked), 0))
	l.finds(3, "audit --verify", client.Findings{Unreachable: 1})
	l.run(0, "repair --now")
	l.run(0, "gc --yes")
	l.expect(l.exists(locked), "the copy to stay")
	l.returns("f", "f")
}

func TestFilesDamagedInEveryCopyAreHealedFromTheGoodParts(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(10*kB, "src/one", "src/two")
	l.fill(segmented, "src/large")
	l.run(0, "put src p")
	l.rotIn("p/one", "a")
	l.rotIn("p/two", "b")
	l.rotIn("p/large", "a")
	l.rot("b/"+l.extents("p/large")[1].Blob.ObjectName(), 0)
	l.returns("p", "src")
	l.run(anyExit, "audit --verify")
	l.run(0, "repair")
	l.sound()
	l.returns("p", "src")
}

func TestDamagedPackGivesUpItsIntactFilesAndNamesTheLost(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(10*kB, "src/intact", "src/victim")
	l.run(0, "put src p")
	l.rotIn("p/victim", "a", "b")
	l.run(4, "get p out").says("p/victim").omits("p/intact")
	l.same("src/intact", "out/intact")
	l.expect(len(l.files("out")) == 1, "only the intact file", l.files("out"))

	l.finds(4, "audit --verify", client.Findings{Corrupt: 2})
	l.run(4, "repair")
	status := ask[client.Status](l, 4, "status")
	l.expect(status.UnavailableFiles == 1 && status.DegradedFiles == 0, "one file lost and one safe again", status)
	l.run(0, "problems").says("p/victim").omits("p/intact")
	l.run(0, "gc --yes")
	l.expect(l.exists(l.copyOf("p/victim", "a")), "a corrupt copy to stay until a good one replaces it")
}

func TestHopelessBlobIsParkedAndKeepsItsAgeWhileTheRestIsRepaired(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "hopeless", "mendable")
	l.rotIn("hopeless", "a", "b")
	l.rotIn("mendable", "a")
	l.run(4, "audit --verify")
	before := ask[[]client.Problem](l, 0, "problems")[0]
	for range 3 {
		l.run(4, "repair --now")
	}
	l.heldBy("mendable", "a", "b")
	after := ask[[]client.Problem](l, 0, "problems --all")
	l.expect(len(after) == 1 && fmt.Sprint(after[0].Paths) == "[hopeless]" && len(after[0].History) == 3 && after[0].Since.Equal(before.Since),
		"one problem, with its age and history", before, after)
	l.run(4, "status").says("NOT SAFE", "put these files again")
}

func TestLostJournalEntriesAreRepairedLikeData(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.remove("a/journal")
	l.rot(l.grep(`"path":"f"`, "b/journal")[0], 10)
	l.run(anyExit, "audit --verify")
	l.run(0, "repair")
	l.run(0, "gc")
	l.sound()
	l.remove("gems.state", "b")
	l.run(3, "recover")
	l.returns("f", "f")
}

func TestOtherPeoplesFilesAreReportedAndNeverTouched(t *testing.T) {
	l := newLab(t, noTrash, "a", "b")
	l.stock(kB, "f")
	foreign := []string{"a/thesis.tex", "a/tmp/scratch", "a/journal/diary", "a/claims/insurance", "a/" + client.Hash{1}.ObjectName()}
	l.fill(kB, foreign...)
	l.finds(0, "audit --verify", client.Findings{Unknown: 5})
	l.run(0, "problems --all").says("thesis.tex")
	l.run(0, "rm f")
	l.run(0, "gc --yes")
	l.run(0, "recover")
	l.run(0, "store drain a")
	for _, name := range foreign {
		l.expect(string(l.read(name)) == string(noise(name, kB)), name+" to be untouched")
	}
}
