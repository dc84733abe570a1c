package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

const oneCopy = "rules: [{name: all, copies: 1}]\n"

func TestOddFilesAndNamesReturnExactly(t *testing.T) {
	bothWays(t, "", []string{"a", "b"}, func(l *lab, _ bool) {
		for _, name := range []string{"two  spaces ", "new\nline", "100%25", "*", "caf\xe9", "caf\u00e9", "cafe\u0301", "-rf", `back\slash`, "\x1b[31m", strings.Repeat("n", 255), "d\xff/f"} {
			l.fill(100, "src/"+name)
		}
		l.write("src/zero", nil)
		l.must(os.MkdirAll(l.path("src/empty/emptier"), 0o700))
		l.must(os.Symlink("../nowhere\xe9", l.path("src/dangling")))
		l.must(os.Chmod(l.path("src/*"), 0o451))
		l.must(os.Chtimes(l.path("src/-rf"), time.Time{}, time.Unix(-1e8, 123456789)))
		l.run(0, "put src odd")
		l.returns("odd", "src")
		l.returns("odd/caf\xe9", "src/caf\xe9")
		l.returns("odd/dangling", "src/dangling")
		l.returns("odd/empty", "src/empty")
		l.lists("ls odd/*", "odd/*")
		l.run(0, "ls -r").omits("\x1b", "\xe9")
		l.run(0, "check src odd")

		l.config = "recovered.yaml"
		l.run(0, "recover a")
		l.returns("odd", "src")
	})
}

func TestPathsAreCleanedAndDotDotIsRefused(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/f")
	l.run(0, "put ./src/ /x//./y/")
	l.lists("ls -r ./x/", "x/y/f")
	for _, line := range []string{"put src x/../z", "get ../x out", "ls ..", "rm x/..", "mv x ../z", "where x/../x/y/f", "undelete ..", "check src ..", "log ..", "df .."} {
		l.run(2, line).says("..")
	}
}

func TestOtherContentAtAPathIsRefusedUnlessReplacing(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "old/f", "new/f", "new/g")
	l.must(os.Chtimes(l.path("old/f"), time.Time{}, time.Now().Add(-time.Hour)))
	l.run(0, "put old p")
	l.run(1, "put new p").says("p/f", "--replace")
	l.lists("ls -r", "p/f", "p/g")
	l.run(1, "put new/g p").says("folder")
	l.run(1, "put new p/f")

	l.run(0, "get p out")
	l.expect(ask[client.DownloadReport](l, 0, "get p out").UnchangedFiles == 2, "the same content to be a no-op")
	l.run(0, "put new p --replace")
	l.run(1, "get p out").says("p/f", "--replace")
	l.same("old/f", "out/f")
	l.run(0, "get p out --replace")
	l.same("new", "out")
}

func TestPutAgainReadsOnlyWhatChangedUnlessChecksumIsAsked(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/f", "src/g")
	l.run(0, "put src p")
	// Only a put that reads the file can see this.
	l.rot("src/f", 0)
	again := ask[client.UploadReport](l, 0, "put src p")
	l.expect(again.WrittenBytes == 0 && again.UnchangedFiles == 2, "nothing read or written", again)
	l.run(1, "put src p --checksum").says("p/f").omits("p/g")
	l.run(0, "put src p --checksum --replace")
	l.returns("p", "src")
}

func TestEqualContentIsStoredOnceAndItsCopiesAreConfirmed(t *testing.T) {
	l := newLab(t, "", "a", "b")
	for _, name := range []string{"1", "2"} {
		l.write("src/small"+name, noise("small", 500*kB))
		l.write("src/large"+name, noise("large", unpacked))
	}
	l.run(0, "put src p")
	l.expect(l.bytesIn("a/blobs") < unpacked+600*kB, "each content once", l.bytesIn("a/blobs"))
	l.expect(ask[client.UploadReport](l, 0, "put src q").WrittenBytes == 0, "no bytes for a second path")

	l.remove("a/blobs")
	l.run(0, "put src r")
	l.sound()
	l.remove("a/blobs", "b/blobs")
	l.run(0, "put src r")
	l.returns("r", "src")
}

func TestPutExcludesSkipsYoungFilesAndPreviews(t *testing.T) {
	l := newLab(t, "", "a, capacity: 1MB", "b")
	l.fill(100*kB, "src/keep", "src/young", "src/deep/x.tmp", "src/cache/c")
	l.fill(2000*kB, "huge")
	preview := ask[client.UploadReport](l, 0, "put src p --dry-run")
	l.expect(preview.Fit.Fits && preview.Fit.Stores[0].Bytes >= 400*kB, "bytes per store", preview.Fit)
	l.run(1, "put huge h --dry-run").says("does not fit")
	l.expect(ask[client.UploadReport](l, 0, "put src p --min-age 1h").SkippedFiles == 4, "young files to be skipped")
	l.lists("ls -r")
	l.run(0, "put src p --exclude *.tmp --exclude cache/**")
	l.lists("ls -r", "p/keep", "p/young")
}

func TestFirstCopyWritesOneAndQueuesTheRest(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.fill(unpacked, "f")
	l.expect(ask[client.UploadReport](l, 0, "put f f --first-copy").WrittenBytes == unpacked, "exactly one copy")
	l.expect(ask[client.Status](l, 3, "status").DegradedFiles == 1, "a degraded file")
	l.expect(ask[client.RepairReport](l, 0, "repair").CopiedBytes == 2*unpacked, "two more copies")
}

func TestUnreadableFilesAndFIFOsAreNamedAndTheRestIsStored(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/good", "src/private", "src/closed/f")
	l.must(syscall.Mkfifo(l.path("src/pipe"), 0o644))
	l.dropRoot()
	l.must(os.Chmod(l.path("src/private"), 0))
	l.must(os.Chmod(l.path("src/closed"), 0))
	l.run(1, "put src p").says("private", "closed", "pipe", "permission denied")
	l.lists("ls -r", "p/good")
	l.run(1, "check src p").says("Do NOT delete")
	l.must(os.Chmod(l.path("src/closed"), 0o755))
}

func TestPutsAtTheSameTimeAllLand(t *testing.T) {
	bothWays(t, "", []string{"a", "b"}, func(l *lab, _ bool) {
		var running []*process
		for _, name := range numbered("src/p", 4) {
			l.fill(50*kB, name+"/own")
			l.write(name+"/shared", noise("shared", 50*kB))
			running = append(running, l.start("gemsctl", "put", name, name), l.start("gemsctl", "gc"), l.start("gemsctl", "status"))
		}
		for _, p := range running {
			p.exits(0)
		}
		l.returns("src", "src")
		l.sound()
	})
}

func TestGetNeverWritesThroughALinkAtItsTarget(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "src/sub/f", "elsewhere/mine", "out/own")
	l.run(0, "put src p")
	l.must(os.Symlink("../elsewhere", l.path("out/sub")))
	l.run(1, "get p out").says("sub")
	l.expect(len(l.files("elsewhere")) == 1, "nothing outside the target", l.files("elsewhere"))
}

func TestGetToAFullDiskFailsByNameAndLeavesNoPartialFile(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.mount("small", "1m")
	l.stock(2000*kB, "f")
	l.run(1, "get f small/f").says("no space")
	l.expect(len(l.files("small")) == 0, "no partial file", l.files("small"))
}

func TestPutLeavesOutTheArchivesOwnFoldersAndCheckProtectsThem(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "f")
	for range 2 {
		l.run(0, "put . home").says("home/a", "home/gems.state")
	}
	l.lists("ls -r", "home/f", "home/gems.yaml")
	l.run(1, "check . home").says("must not be deleted")
	l.run(2, "put a store")
}

func TestGetNeverReplacesASpecialFile(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.must(syscall.Mkfifo(l.path("pipe"), 0o644))
	l.run(1, "get f pipe --replace").says("never replaced")
}
