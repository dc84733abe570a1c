package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestRecoverRebuildsALostCatalogWhole(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b", "c")
	l.fill(kB, "src/f", "src/sub/g", "src/trashed", "wanted")
	l.run(0, "put src old")
	l.run(0, "put wanted wanted --copies 3")
	l.run(0, "mv old p")
	l.run(0, "rm p/trashed")
	listings := func() string { return l.run(0, "ls -r --json").text() + l.run(0, "ls --trash --json").text() }
	before := listings()

	l.remove("gems.state")
	l.run(2, "gc").says("recover")
	l.run(2, "init").says("recover")
	l.run(0, "recover")
	l.expect(listings() == before, before, listings())
	l.expect(ask[client.GCReport](l, 0, "gc --yes").FreedBytes == 0, "every demand to be back")
	l.run(0, "undelete p/trashed")
	l.returns("p", "src")
	l.stock(kB, "later")
	l.sound()
}

func TestDamagedCatalogIsNamedWithTheWayOut(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.fill(50*kB, "gems.state/catalog.db")
	l.run(1, "status").says("recover")
	l.run(1, "recover").says("catalog.db", "move it away")
	l.rename("gems.state/catalog.db", "damaged.db")
	l.run(0, "recover")
	l.returns("f", "f")
}

func TestOldBackupChangesNothingUntilRecoverCatchesItUp(t *testing.T) {
	l := newLab(t, noTrash, "a", "b")
	l.stock(kB, "undeleted", "removed")
	l.run(0, "rm undeleted")
	l.copyFolder("gems.state", "backup")
	l.run(0, "undelete undeleted")
	l.stock(kB, "newer")
	l.run(0, "rm removed")
	l.run(0, "gc")
	l.remove("gems.state")
	l.rename("backup", "gems.state")

	held := l.bytesIn("a", "b")
	for _, line := range []string{"gc --yes", "put newer x", "rm removed", "repair", "store drain a"} {
		l.run(1, line).says("gemsctl recover")
	}
	l.run(anyExit, "status").says("behind")
	daemon := l.serve().logs("behind")
	l.expect(l.bytesIn("a", "b") == held, "no change on the stores")
	l.run(0, "recover")
	daemon.signal(syscall.SIGTERM).exits(0)
	l.run(0, "gc")
	l.lists("ls", "newer", "undeleted")
	l.returns("undeleted", "undeleted")
	l.sound()
}

func TestRecoverNamesWhatItCannotFindAndDeletesNothingUntilEveryStoreIsRead(t *testing.T) {
	l := newLab(t, noTrash+`rules: [{name: one, match: [lonely], copies: 1}]`, "a", "b", "c")
	l.stock(kB, "lonely", "spread", "trash")
	l.run(0, "rm trash")
	store := l.holders("lonely")[0]
	l.unplug(store)
	l.remove("gems.state")
	report := ask[client.RecoverReport](l, 4, "recover")
	l.expect(len(report.Lost) == 1 && report.Lost[0] == "lonely" && len(report.Unread) == 1, "the lost path and the unread store", report)
	l.run(1, "gc --yes").says(store + " has not been read")
	l.replug(store)
	l.run(0, "audit")
	l.run(0, "gc")
	l.returns("lonely", "lonely")
}

func TestACatalogThatMayLackARulesFilesIsNotCalledSafe(t *testing.T) {
	l := newLab(t, `rules: [{name: one, match: [lonely], copies: 1, stores: [c]}, {name: rest, copies: 2, stores: [a, b]}]`, "a", "b", "c")
	l.stock(kB, "lonely", "spread")
	l.unplug("c")
	l.remove("gems.state")
	for _, line := range []string{"recover", "status", "repair --audit"} {
		l.run(4, line).says("(one) are missing from the catalog", "bring c back").omits("is safe", "check its patterns")
	}
	l.run(0, "store forget c --dry-run").says("knows nothing of")
	l.run(1, "store forget c").says("--yes")
	l.replug("c")
	l.run(0, "recover").says("is safe: 2 files")
	l.returns("lonely", "lonely")
}

func TestFilesOnStoresNotYetReadAreNotCalledLost(t *testing.T) {
	old := newLab(t, `rules: [{name: far, match: [far], copies: 2, stores: [b, c]}, {name: rest, copies: 2}]`, "a", "b", "c", "d")
	old.stock(kB, "far")
	// Only the stores that a rule allows have its entries, so the rule is widened once the copies are placed.
	old.configure(twoCopies, "a", "b", "c", "d")
	old.run(0, "repair")
	old.heldBy("far", "b", "c")
	l := *old
	l.config = "restored.yaml"
	l.configure(twoCopies+"\nnotify:\n  command: echo \"$GEMS_TEXT\" >> told\n", "a", "b", "c", "d")
	for _, store := range []string{"b", "c", "d"} {
		l.unplug(store)
	}
	const mayBe = "may be on b, c, d, which have not been read; "
	advises := func(advice string) {
		t.Helper()
		for _, line := range []string{"status", "problems --all", "where far", "get far out", "check far far"} {
			l.run(anyExit, line).says(mayBe+advice).omits("rm them", "another source", "missing or damaged", "no store holds", "takeover")
		}
	}
	l.run(4, "recover").says("not found yet", "b, c, d have not been read")
	advises("bring those back and run `gemsctl recover`")
	l.run(anyExit, "audit")
	l.expect(strings.Contains(string(l.read("told")), mayBe), "the notification to name the stores", string(l.read("told")))
	l.run(0, "store forget b --dry-run").says("may have the last good copy of 1 file")
	l.run(1, "store forget b").says("--yes")

	for _, store := range []string{"b", "c", "d"} {
		l.replug(store)
	}
	advises("run `gemsctl recover`")
	l.run(4, "status").says("former controller's claim").omits("another controller")
	l.run(0, "recover")
	l.run(0, "status").omits("controller", "not been read")
	l.returns("far", "far")
}

func TestStoreNotYetReadIsNeverCalledDrained(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b", "c")
	l.stock(kB, "f")
	l.unplug("c")
	l.remove("gems.state")
	l.run(anyExit, "recover")
	l.expect(!ask[client.DrainReport](l, anyExit, "store drain c").Drained, "the drain to wait for the store")
	l.run(anyExit, "status").omits("unplugged")
}

func TestRecoverRefusesADamagedEntryByNameAndUsesAnotherCopy(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f", "g")
	l.rot(l.grep(`"path":"f"`, "a/journal")[0], 10)
	l.rot(l.grep(`"path":"g"`, "b/journal")[0], 10)
	l.remove("gems.state")
	l.run(0, "recover")
	l.lists("ls", "f", "g")

	l.run(0, "audit --verify")
	l.run(0, "repair")
	entry := strings.TrimPrefix(l.grep(`"path":"g"`, "a/journal")[0], "a/")
	l.rot("a/"+entry, 10)
	l.rot("b/"+entry, 10)
	l.remove("gems.state")
	l.run(anyExit, "recover").says(entry)
	l.run(anyExit, "gc --yes")
	l.expect(len(l.files("a/blobs")) == 2, "the data of the lost entry to stay")
}

func TestRemovedFileStaysRemovedWhenAStoreReturnsFromThePast(t *testing.T) {
	for name, story := range map[string][]string{
		"catalog kept":                  {"return"},
		"catalog lost after the return": {"return", "recover"},
		"catalog lost before it":        {"recover", "return"},
		"catalog lost twice":            {"recover", "return", "recover"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, noTrash, "a", "b", "c")
			l.stock(kB, "secret-name", "kept")
			l.unplug("c")
			l.run(0, "rm secret-name")
			l.run(0, "gc")
			l.run(0, "gc")
			for _, step := range story {
				if step == "return" {
					l.replug("c")
				} else {
					l.remove("gems.state")
					l.run(anyExit, "recover")
				}
			}
			l.run(anyExit, "audit")
			l.run(0, "repair")
			l.lists("ls", "kept")
			l.lists("ls --trash")
			l.run(0, "gc")
			l.noTrace("secret-name", "a", "b", "c")
			l.noTrace(string(l.read("secret-name")), "a", "b", "c")
			l.sound()
		})
	}
}

// confirmStores vouches for the stores in a configuration that recover wrote.
func (l *lab) confirmStores() {
	l.write(l.config, []byte(strings.ReplaceAll(string(l.read(l.config)), "unconfirmed: true", "unconfirmed: false")))
}

const restrictingRules = `rules: [{name: patients, match: ["clinic/**"], copies: 1, stores: [a]}, {name: all, copies: 4}]`

func TestRulesComeBackFromOneStoresURL(t *testing.T) {
	l := emptyLab(t)
	b := l.bucket().proxied()
	l.configure(restrictingRules, "a", "b", "c", b.as("s"))
	l.run(0, "init")
	l.stock(kB, "clinic/patient-name", "public")
	l.remove("gems.yaml", "gems.state")
	l.run(2, "recover clinic").says("not a gems store")

	b.meddle(failOnContact(t))
	l.run(anyExit, "recover b").says("confirm")
	l.run(anyExit, "gc --yes")
	l.expect(len(l.grep("clinic/**", "gems.yaml")) == 1, "the rules to be written back", string(l.read("gems.yaml")))
	b.behave()

	l.confirmStores()
	l.env = append(l.env, "AWS_ACCESS_KEY_ID="+b.server.AccessKey)
	l.run(0, "recover")
	l.run(0, "repair")
	l.run(0, "gc --yes")
	l.heldBy("clinic/patient-name", "a")
	l.heldBy("public", "a", "b", "c", "s")
	l.noTrace("patient-name", "b", "c")
}

func TestDefaultsNeverOverrideTheRecoveredRules(t *testing.T) {
	l := newLab(t, restrictingRules, "a", "b", "c", "d")
	l.stock(kB, "clinic/patient-name", "public")
	for range 2 {
		l.remove("gems.state")
		l.configure("", "a", "b", "c", "d")
		l.run(0, "recover")
		l.run(0, "repair")
		l.run(0, "gc --yes")
		l.heldBy("public", "a", "b", "c", "d")
		l.noTrace("patient-name", "b", "c", "d")
	}
}

func TestTwoControllersDeleteNothingUntilOneTakesOver(t *testing.T) {
	old := newLab(t, noTrash, "a", "b")
	old.stock(kB, "f", "trash")
	old.run(0, "rm trash")
	restored := *old
	restored.config = "restored.yaml"
	restored.configure(noTrash, "a", "b")
	restored.run(0, "recover")

	old.run(1, "gc --yes")
	restored.run(1, "gc --yes").says("another controller", "takeover")
	restored.run(0, "status").says("another controller")
	old.expect(len(old.files("a/blobs")) == 2, "nothing to be deleted")
	restored.run(0, "takeover")
	restored.run(0, "gc")
	old.expect(len(old.files("a/blobs")) == 1, "the trash to be deleted")
	old.run(1, "rm f")
}

func TestCopiedCatalogIsAnotherController(t *testing.T) {
	l := newLab(t, noTrash, "a", "b")
	l.stock(kB, "trash")
	l.run(0, "rm trash")
	l.copyFolder("gems.state", "twin.state")
	l.config = "twin.yaml"
	l.configure(noTrash, "a", "b")
	l.run(1, "gc --yes").says("another controller")
	l.config = "gems.yaml"
	l.run(1, "gc --yes").says("another controller")
}
