package source

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/client"
)

func folderOnce(t *testing.T) (folder Folder, in func(string) string) {
	excluded, _ := client.Excluder([]string{"*.bak"})
	folder = Folder{Path: t.TempDir(), Once: true, Excluded: excluded}
	return folder, func(name string) string { return filepath.Join(folder.root(), name) }
}

func TestEachFinishedFileIsOneEvent(t *testing.T) {
	r := newRig(t, asBytes)
	folder, in := folderOnce(t)
	large := strings.Repeat("x", client.MaxInline+1)
	r.write(in("m"), "m")
	r.write(in("n\xe9"), large)
	r.write(in("o"), "")
	for _, name := range []string{".hidden", "b.PART", "c.bak", "key"} {
		r.write(in(name), name)
	}
	folder.Private = []string{in("key")}
	r.must(os.Symlink("key", in("link")))
	r.must(syscall.Mkfifo(in("fifo"), 0o644))
	r.run(folder).has("m|", large+"|", "|")
	if name := r.sink.Records()[1].Name; name != "n\xe9" {
		t.Errorf("named %q", name)
	}

	// None of these is a new file.
	r.must(os.Chmod(in("m"), 0o600))
	r.must(os.Chtimes(in("n\xe9"), time.Now(), time.Now()))
	r.run(folder).has("m|", large+"|", "|")

	// All of these are, though their names and times come first.
	elsewhere, long := t.TempDir(), time.Unix(1e9, 0)
	r.write(filepath.Join(elsewhere, "a"), "moved in")
	r.must(os.Chtimes(filepath.Join(elsewhere, "a"), long, long))
	r.must(os.Rename(elsewhere, in("a")))
	r.must(os.Rename(in("b.PART"), in("b")))
	r.must(os.WriteFile(in("m"), []byte("rewritten"), 0o600))
	r.run(folder).has("m|", large+"|", "|", "moved in|", "b.PART|", "rewritten|")
}

func TestAFileMustRestAndHaveNoWriter(t *testing.T) {
	folder, in := folderOnce(t)
	folder.Once, folder.Poll, folder.Settle = false, time.Second, time.Minute
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, asBytes)
		defer r.follow(folder)()
		for range 5 {
			r.write(in("slow"), "x")
			time.Sleep(folder.Settle / 2)
		}
		time.Sleep(folder.Settle)
		r.has("xxxxx|")
	})

	folder, in = folderOnce(t)
	r := newRig(t, asBytes)
	writer, err := os.Create(in("open"))
	r.must(err)
	needLeases(t, in("open"))
	r.run(folder).has().says("still being written")
	r.must(writer.Close())
	r.eventually(func() bool { return len(r.run(folder).texts()) > 0 })
	r.has("|")
}

func TestManyFilesOutgrowTheCheckpointAndStayPublishedOnce(t *testing.T) {
	r := newRig(t, asBytes)
	folder, in := folderOnce(t)
	var want []string
	for i := range marksInCheckpoint + 100 {
		r.write(in(fmt.Sprintf("%05d", i)), fmt.Sprint(i))
		want = append(want, fmt.Sprint(i, "|"))
	}
	r.killAfter(3, folder)
	r.run(folder).has(want...).run(folder).has(want...)
}

func TestAKilledFolderSourceGoesOnInsideAFile(t *testing.T) {
	r := newRig(t, asLines)
	folder, in := folderOnce(t)
	want := numbered(60_000)
	r.write(in("b"), strings.Join(want, "\r\n")+"\r\n")
	if !r.killAfter(1, folder) {
		t.Fatal("not killed")
	}
	r.write(in("a"), utf16("older"))
	r.must(os.Chtimes(in("a"), time.Time{}, time.Unix(1e9, 0)))
	for r.killAfter(1, folder) {
	}
	want[len(want)-1] += "|"
	r.has(append(want, "older|")...)
}

func TestAnUnreadableFileIsNamedAndTriedAgain(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root reads everything")
	}
	r := newRig(t, asBytes)
	folder, in := folderOnce(t)
	r.must(os.WriteFile(in("locked"), []byte("a"), 0))
	r.write(in("open"), "b")
	r.run(folder).has("b|").says("locked")
	r.must(os.Chmod(in("locked"), 0o600))
	r.run(folder).has("b|", "a|")
}

func TestAFileThatReturnsToEarlierContentIsANewEvent(t *testing.T) {
	r := newRig(t, asBytes)
	folder, in := folderOnce(t)
	var want []string
	for i := range 20 {
		state := []string{"open", "open", "closed"}[i%3]
		r.must(os.WriteFile(in("valve"), []byte(state), 0o600))
		r.must(os.Chtimes(in("valve"), time.Time{}, time.Unix(1e9+int64(i), 0)))
		if i%3 != 1 {
			want = append(want, state+"|")
		}
		r.run(folder).has(want...)
	}
}
