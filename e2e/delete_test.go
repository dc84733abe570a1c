package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

func TestTrashKeepsWhatRmRemovesUntilItExpires(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/f", "src/sub/g", "other")
	l.must(os.Mkdir(l.path("src/empty"), 0o755))
	l.run(0, "put src p")
	l.run(2, "rm -r /")
	l.run(1, "rm absent")
	l.run(0, "rm -r p --dry-run")
	l.lists("ls --trash")
	l.run(0, "rm -r p").says("undelete")
	l.lists("ls")
	l.lists("ls --trash", "p/f", "p/sub/g")
	l.expect(l.status().Files == 0, "status to leave the trash out")
	l.run(1, "get p out")

	l.rot(l.files("a/blobs")[0], 600)
	l.run(0, "audit --verify")
	l.run(0, "repair")
	l.run(0, "gc --yes")
	l.run(0, "undelete p")
	l.sound()
	l.returns("p", "src")

	l.run(0, "rm p/f")
	l.run(0, "put other p/f")
	l.run(1, "undelete p/f").says("other content")
	l.configure(noTrash, "a", "b")
	l.run(0, "gc")
	l.lists("ls --trash")
	l.returns("p/f", "other")
}

func TestEarlierVersionsSurviveATruncatingScript(t *testing.T) {
	l := newLab(t, noTrash, "a", "b")
	l.fill(10*kB, "monday/f", "monday/g")
	l.run(0, "put monday p")
	before := time.Now().Format(time.RFC3339Nano)
	l.write("tuesday/f", nil)
	l.write("tuesday/g", nil)
	l.run(0, "put tuesday p --replace")
	l.run(0, "gc --yes")
	l.lists("ls --versions p/f", "p/f", "p/f")
	l.returns("p", "tuesday")
	l.returns("p", "monday", "--at", before)
	l.run(1, "get p out --at 1d")

	l.remove("gems.state")
	l.run(0, "recover")
	l.run(0, "mv p q")
	l.returns("q/f", "monday/f", "--at", before)
	l.configure("gc: {versions: 1ms}", "a", "b")
	l.run(0, "gc")
	l.lists("ls --versions q/f", "q/f")
	l.expect(l.bytesIn("a/blobs") == 0, "expired versions to be freed")
}

func TestMvRenamesWithoutMovingBytes(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/f", "src/sub/g")
	l.run(0, "put src old")
	l.stock(kB, "taken")
	l.copyFolder("a/blobs", "before")
	l.run(anyExit, "mv old taken").says("taken")
	l.run(2, "mv old old/inside")
	l.run(1, "mv absent new")
	l.run(0, "mv old new/place")
	l.lists("ls -r", "new/place/f", "new/place/sub/g", "taken")
	l.expect(l.bytesIn("a/blobs") == l.bytesIn("before"), "the same blobs")
	l.returns("new/place", "src")
}

func TestRestrictedFilesLeaveStoresThatAreNoLongerAllowed(t *testing.T) {
	const rules = `rules: [{name: patients, match: ["clinic/**"], copies: 2, stores: [a, b]}, {name: rest, copies: 3}]`
	for name, restrict := range map[string]func(*lab){
		"by a move": func(l *lab) { l.run(0, "mv open/patient-name clinic/patient-name") },
		"by a rule": func(l *lab) {
			l.configure(`rules: [{name: patients, match: ["**/patient*"], copies: 2, stores: [a, b]}, {name: rest, copies: 3}]`, "a", "b", "c")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, rules, "a", "b", "c")
			l.write("src/patient-name", []byte("a diagnosis"))
			l.fill(kB, "src/public")
			l.run(0, "put src open")
			restrict(l)
			l.run(0, "repair")
			l.run(0, "gc --yes")
			l.noTrace("a diagnosis", "c")
			l.noTrace("patient-name", "c")
			l.heldBy("open/public", "a", "b", "c")
			l.sound()
		})
	}
}

func TestCheckSaysSafeOnlyWhenEveryByteIsArchivedAndMeetsItsRule(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/f", "src/g")
	l.run(1, "check src p").says("Do NOT")
	l.run(0, "put src p --first-copy")
	l.run(3, "check src p").says("Do NOT")
	l.run(0, "repair")
	l.run(0, "check src p").says("can be deleted")
	l.run(1, "check absent p")

	l.rot("src/f", 0)
	l.fill(kB, "src/new")
	l.run(1, "check src p").says("/f", "/new").omits("/g")
	l.rot("src/f", 0)
	l.remove("src/new")
	l.rotIn("p/f", "a")
	l.run(3, "check src p")
	l.rotIn("p/f", "b")
	l.run(4, "check src p").says("damaged").omits("add a store")
}

func TestRemovedMeansRemovedEvenOnAStoreThatWasAway(t *testing.T) {
	l := newLab(t, noTrash, "a", "b", "c")
	l.write("src/secret-folder/secret-name", []byte("earlier secret bytes"))
	l.write("src/secret-folder/twin", []byte("shared bytes"))
	l.write("src/twin", []byte("shared bytes"))
	l.fill(500*kB, "src/neighbour")
	l.run(0, "put src p")
	l.write("src/secret-folder/secret-name", []byte("secret bytes"))
	l.run(0, "put src p --replace")
	hash := ask[[]client.File](l, 0, "ls p/secret-folder/secret-name")[0].SHA256.String()
	l.unplug("c")
	l.run(0, "rm -r p/secret-folder")
	l.remove("src/secret-folder")
	clean := func(stores ...string) {
		t.Helper()
		for _, trace := range []string{"secret bytes", "secret-name", "secret-folder", hash} {
			l.noTrace(trace, stores...)
		}
	}
	l.run(0, "gc").says("c is unreachable")
	clean("a", "b")
	l.replug("c")
	l.run(0, "repair")
	l.run(0, "gc")
	clean("a", "b", "c")
	l.sound()
	l.returns("p", "src")
}

func TestGCDryRunChangesNothingAndForetellsWhatIsFreed(t *testing.T) {
	l := newLab(t, noTrash, "a", "b")
	l.fill(300*kB, "src/dead", "src/alive")
	l.run(0, "put src p")
	l.run(0, "rm p/dead")
	l.fill(kB, "a/tmp/crash.gems-part")
	used, files := l.bytesIn("a/blobs", "b/blobs"), len(l.files("a", "b"))
	planned := ask[client.GCReport](l, 0, "gc --dry-run")
	l.expect(len(l.files("a", "b")) == files, "no change")
	done := ask[client.GCReport](l, 0, "gc")
	l.expect(done.FreedBytes == used-l.bytesIn("a/blobs", "b/blobs") && done.RewrittenPacks == 1, "true figures", done)
	l.expect(max(planned.FreedBytes-done.FreedBytes, done.FreedBytes-planned.FreedBytes) < 10*kB, "a true plan", planned, done)
	l.expect(!l.exists("a/tmp/crash.gems-part"), "the abandoned upload to be cleared")
	l.returns("p/alive", "src/alive")
}

func TestMistypedRuleStopsGCAtItsCapAndIsPointedOut(t *testing.T) {
	rules := func(pattern string) string {
		return noTrash + `rules: [{name: raw, match: ["` + pattern + `"], copies: 3}, {name: rest, copies: 1}]`
	}
	l := newLab(t, rules("raw/**"), "a", "b", "c")
	l.stock(kB, "raw/f", "raw/trash")
	l.run(0, "rm raw/trash")
	l.configure(rules("rwa/**"), "a", "b", "c")
	l.run(0, "status").says("matches no file", "rwa/**")
	l.run(1, "gc").says("--yes")
	l.heldBy("raw/f", "a", "b", "c")
	l.lists("ls --trash")
	l.run(0, "status").says("cap")

	// --yes lifts the cap, and not the rereading of the copy that stays.
	l.rotIn("raw/f", "a", "b", "c")
	l.run(0, "gc --yes")
	l.expect(len(l.files("a/blobs", "b/blobs", "c/blobs")) == 3, "nothing to be trimmed")
}

func TestTrimNeverReliesOnACopyThatHasRottedUnseen(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	for _, good := range []string{"a", "b", "c"} {
		l.stock(kB, "src/"+good)
		l.rotIn("src/"+good, "a", "b", "c", good)
	}
	l.configure(oneCopy, "a", "b", "c")
	for range 3 {
		l.run(0, "gc --yes")
	}
	l.returns("src", "src")
}

func TestDfAddsUpToWhatIsOnTheStores(t *testing.T) {
	l := newLab(t, "", "a, capacity: 50MB", "b", "c")
	l.stock(100*kB, "x/live", "y/live", "y/trash")
	l.run(0, "rm y/trash")
	l.configure(twoCopies, "a, capacity: 50MB", "b", "c")
	usage := ask[client.Usage](l, 0, "df")
	var live, trash, surplus int64
	for _, s := range usage.Stores {
		l.expect(s.UsedBytes == l.bytesIn(s.Name+"/blobs", s.Name+"/journal"), "the bytes on the disk", s)
		l.expect(s.UsedBytes == s.LiveBytes+s.TrashBytes+s.SurplusBytes+s.ReclaimableBytes+s.JournalBytes && s.ReclaimableBytes == 0, "parts that add up", s)
		live, trash, surplus = live+s.LiveBytes, trash+s.TrashBytes, surplus+s.SurplusBytes
	}
	l.expect(live/(100*kB) == 4 && trash/(100*kB) == 2 && surplus/(100*kB) == 3, "4 live copies, 2 in the trash and 3 surplus", usage.Stores)
	l.expect(usage.Stores[0].DaysLeft != nil, "days left on a growing store", usage.Stores[0])
	l.expect(len(usage.Rules) == 1 && usage.Rules[0].LiveBytes == 200*kB && usage.Rules[0].TrashBytes == 100*kB, "figures by rule", usage.Rules)
	l.expect(len(usage.Folders) == 2 && usage.Folders[1].Name == "y" && usage.Folders[1].TrashBytes == 100*kB, "figures by folder", usage.Folders)

	l.configure(twoCopies+noTrash, "a, capacity: 50MB", "b", "c")
	var freeable int64
	for _, s := range ask[client.Usage](l, 0, "df").Stores {
		freeable += s.SurplusBytes + s.ReclaimableBytes
	}
	freed := ask[client.GCReport](l, 0, "gc --yes").FreedBytes
	l.expect(freed == freeable, "gc to free what df promised", freed, freeable)
}
