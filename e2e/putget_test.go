package e2e

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"os"
	"strings"
	"sync"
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

func TestFilesThatChangeDuringAPutAreLeftOutUnlessTheyOnlyGrew(t *testing.T) {
	// It is more than put reads ahead of its first write, and all holes.
	const size = 13 << 24
	l := emptyLab(t)
	b := l.bucket().proxied()
	l.configure(oneCopy, b.as("s"))
	l.run(0, "init")
	putWhile := func(folder string, exit int, change func(*os.File) error) *process {
		l.write(folder+"/big", []byte(folder))
		l.fill(kB, folder+"/steady")
		l.must(os.Truncate(l.path(folder+"/big"), size))
		file, err := os.OpenFile(l.path(folder+"/big"), os.O_WRONLY, 0)
		l.must(err)
		changed := sync.OnceValue(func() error { return change(file) })
		b.meddle(func(_ http.ResponseWriter, r *http.Request) bool {
			return forBlob(r, http.MethodPut) && changed() != nil
		})
		put := l.run(exit, "put", folder, folder)
		l.must(changed())
		l.must(file.Close())
		return put
	}
	writeAt := func(offset int64) func(*os.File) error {
		return func(f *os.File) error {
			_, err := f.WriteAt([]byte("more"), offset)
			return err
		}
	}
	putWhile("changed", 1, writeAt(0)).says("changed/big")
	putWhile("shrunk", 1, func(f *os.File) error { return f.Truncate(kB) }).says("shrunk/big")
	putWhile("grown", 0, writeAt(size)).says("grew", "grown/big")
	l.lists("ls -r", "changed/steady", "grown/big", "grown/steady", "shrunk/steady")
	l.expect(ask[[]client.File](l, 0, "ls grown/big")[0].Size == size, "the opening length")
}

func TestInterruptedPutAndGetContinueWhereTheyStopped(t *testing.T) {
	l := emptyLab(t)
	b := l.bucket().proxied()
	l.configure(oneCopy, b.as("s"))
	l.run(0, "init")
	l.fill(segmented, "src/large")
	l.fill(unpacked, "src/first")
	last := client.Hash(sha256.Sum256(l.read("src/large")[16<<20:])).String()
	stallLast := func(_ http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, last) && stall(r)
	}

	b.meddle(stallLast)
	put := l.start("gemsctl", "put src p")
	l.eventually("the other blobs have landed", func() bool { return len(b.objects("blobs/")) == 2 })
	put.signal(syscall.SIGINT).exits(1).says("again")
	writes := b.count(http.MethodPut)
	l.run(0, "put src p")
	l.expect(writes.Load() == 1, "only the last segment to be sent", writes.Load())

	b.meddle(stallLast)
	get := l.start("gemsctl", "get p out")
	end := l.read("src/large")[16<<20-kB : 16<<20]
	l.eventually("the first segment is written", func() bool {
		for _, name := range l.files("out") {
			if data, _ := os.ReadFile(l.path(name)); bytes.Contains(data, end) {
				return true
			}
		}
		return false
	})
	get.signal(syscall.SIGKILL).exits(-1)
	l.expect(!l.exists("out/large"), "no partial file under its final name")
	reads := b.count(http.MethodGet)
	l.run(0, "get p out")
	l.same("src", "out")
	l.expect(reads.Load() <= 2, "the first segment not to be read again", reads.Load())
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
