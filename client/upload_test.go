package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func numberedFiles(count int) map[string]string {
	tree := map[string]string{}
	for i := range count {
		tree[fmt.Sprintf("d%d/%05d", i%3, i)] = fmt.Sprint(i)
	}
	return tree
}

func TestUploadSendsOnlyWhatChanged(t *testing.T) {
	src := writeTree(t, map[string]string{"same": "1", "touched": "22", "edited": "333", "link": "->same"})
	a := newMemoryArchive()
	a.upload(t, src, UploadOptions{})
	succeed(t, os.Chtimes(src+"/touched", time.Time{}, time.Unix(5, 0)))
	r := a.upload(t, src, UploadOptions{})
	wantEqual(t, "unchanged, bytes, puts", fmt.Sprint(r.UnchangedFiles, r.Bytes, a.puts), "4 6 1")

	succeed(t, os.WriteFile(src+"/edited", []byte("abc"), 0o644))
	wantNamed(t, "failed", a.upload(t, src, UploadOptions{PutOptions: PutOptions{Checksum: true}}).Failed, "p/edited")
	var last Progress
	r = a.upload(t, src, UploadOptions{PutOptions: PutOptions{Replace: true, Checksum: true}, Progress: func(p Progress) { last = p }})
	wantEqual(t, "new, files", fmt.Sprint(r.NewFiles, r.Files), "1 4")
	wantEqual(t, "progress", last, Progress{Phase: "storing", Done: 9, Total: 9})
}

func TestUploadOrdersByRuleAndPreviews(t *testing.T) {
	src := writeTree(t, map[string]string{"a.y": "1", "b.x": "22", "c.y": "333"})
	a := newMemoryArchive()
	r := a.upload(t, src, UploadOptions{DryRun: true})
	wantEqual(t, "preview", fmt.Sprint(r.NewFiles, r.Fit.Fits, a.puts, a.fit.BytesByRule), "3 true 0 map[:0 .x:2 .y:4]")
	a.upload(t, src, UploadOptions{})
	wantEqual(t, "order", fmt.Sprint(a.sent), "[p p/b.x p/a.y p/c.y]")
}

func TestUploadExcludesAndSkipsYoungFiles(t *testing.T) {
	src := writeTree(t, map[string]string{
		"a/x.tmp": "", "a/top": "", "top": "", "a/cache/f": "", "cache": "", "b/c/d.log": "", "young": "",
	})
	for _, name := range []string{"a/top", "cache"} {
		succeed(t, os.Chtimes(src+"/"+name, time.Time{}, time.Unix(5, 0)))
	}
	a := newMemoryArchive()
	r := a.upload(t, src, UploadOptions{Exclude: []string{"*.tmp", "/top", "cache/", "b/**/*.log"}, MinAge: time.Hour})
	wantEqual(t, "stored", fmt.Sprint(a.paths()), "[p p/a p/a/top p/b p/b/c p/cache]")
	wantEqual(t, "skipped", r.SkippedFiles, 1)
}

func TestUploadRefusesBadUsage(t *testing.T) {
	src := writeTree(t, map[string]string{"f": ""})
	for name, opts := range map[string]UploadOptions{
		"file as root": {},
		"bad pattern":  {PutOptions: PutOptions{Root: "p"}, Exclude: []string{"["}},
		"bad path":     {PutOptions: PutOptions{Root: "../p"}},
	} {
		_, err := Upload(t.Context(), newMemoryArchive(), src+"/f", opts)
		wantEqual(t, name, CodeOf(err), CodeUsage)
	}
}

func TestUploadFollowsOnlyTheSourceLink(t *testing.T) {
	src := writeTree(t, map[string]string{"real/f": "1", "real/up": "->..", "link": "->real"})
	a := newMemoryArchive()
	a.upload(t, src+"/link", UploadOptions{})
	wantEqual(t, "stored", fmt.Sprint(a.paths()), "[p p/f p/up]")
}

func TestUploadNamesFilesThatMoveUnderIt(t *testing.T) {
	content := seededBytes(1, readAheadBelow)
	tree := map[string]string{}
	for _, name := range []string{"chmod", "edited", "fine", "grown", "grown-edited", "removed", "shrunk", "z-fifo", "z-gone"} {
		tree[name] = content
	}
	src := writeTree(t, tree)
	succeed(t, os.Chtimes(src+"/edited", time.Time{}, time.Unix(5, 0)))
	succeed(t, unix.Mkfifo(src+"/fifo", 0o644))
	a := newMemoryArchive()
	a.afterRead = func(info FileInfo) string {
		name := src + "/" + info.Path.Base()
		switch info.Path.Base() {
		case "chmod":
			succeed(t, os.Chmod(name, 0o600))
		case "edited":
			succeed(t, os.WriteFile(name, []byte("x"+content[1:]), 0))
		case "grown":
			succeed(t, os.Truncate(name, readAheadBelow+1))
		case "grown-edited":
			succeed(t, os.WriteFile(name, []byte("x"+content), 0))
		case "removed":
			succeed(t, errors.Join(os.Remove(name), os.Remove(src+"/z-gone"), os.Remove(src+"/z-fifo"), unix.Mkfifo(src+"/z-fifo", 0o644)))
		case "shrunk":
			succeed(t, os.Truncate(name, 1))
		}
		return ""
	}
	r := a.upload(t, src, UploadOptions{})
	wantNamed(t, "failed", r.Failed, "p/edited", "p/fifo", "p/grown-edited", "p/removed", "p/shrunk", "p/z-fifo", "p/z-gone")
	wantNamed(t, "grew", r.Grew, "p/grown")
	wantEqual(t, "stored", fmt.Sprint(a.paths()), "[p p/chmod p/fine p/grown]")
	wantEqual(t, "opening length", a.files["p/grown"].Size, readAheadBelow)

	a.afterRead = nil
	wantEqual(t, "longer file is new", a.upload(t, src, UploadOptions{PutOptions: PutOptions{Replace: true}}).UnchangedFiles, 2)
}

func TestUploadNamesWhatItMayNotRead(t *testing.T) {
	if runningAsRoot() {
		t.Skip("root may read everything")
	}
	src := writeTree(t, map[string]string{"file": "1", "folder/": "", "open": "2"})
	succeed(t, errors.Join(os.Chmod(src+"/file", 0), os.Chmod(src+"/folder", 0)))
	t.Cleanup(func() { succeed(t, os.Chmod(src+"/folder", 0o755)) })
	r := newMemoryArchive().upload(t, src, UploadOptions{})
	wantNamed(t, "failed", r.Failed, "p/file", "p/folder")
	wantEqual(t, "files", r.Files, 1)
}

func TestUploadEndsEarly(t *testing.T) {
	src := writeTree(t, numberedFiles(2000))
	opts := UploadOptions{PutOptions: PutOptions{Root: "p"}}
	t.Run("stopped", func(t *testing.T) {
		a := newMemoryArchive()
		a.afterRead = func(FileInfo) string { return "stores are full" }
		r := a.upload(t, src, opts)
		wantEqual(t, "stopped", r.Stopped, "stores are full")
		wantNamed(t, "failed", r.Failed)
	})
	t.Run("cancelled", func(t *testing.T) {
		a := newMemoryArchive()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		a.afterRead = func(FileInfo) string {
			if len(a.sent) == 13 {
				cancel()
			}
			return ""
		}
		r, err := Upload(ctx, a, src, opts)
		wantEqual(t, "error", err, context.Canceled)
		wantEqual(t, "files", r.Files, 10)
		wantNamed(t, "failed", r.Failed)
	})
	t.Run("offer fails", func(t *testing.T) {
		a, offers, broken := newMemoryArchive(), 0, errors.New("broken")
		a.onOffer = func() error {
			if offers++; offers > 1 {
				return broken
			}
			return nil
		}
		r, err := Upload(t.Context(), a, src, opts)
		wantEqual(t, "error", err, broken)
		wantEqual(t, "files of the first batch", r.Files, firstWalkBatch-2)
	})
}

func TestNamedFilesAreCapped(t *testing.T) {
	var list fileErrors
	for range MaxBatch + 3 {
		list.add("p", "why")
	}
	named, more := list.sorted()
	wantEqual(t, "named, more", fmt.Sprint(len(named), more), fmt.Sprint(MaxBatch, 3))
}

func TestCheckIsSafeOnlyIfAllIsHeldAndHealthy(t *testing.T) {
	src := writeTree(t, map[string]string{"edited": "1", "thin": "2", "gone": "3", "link": "->x"})
	a := newMemoryArchive()
	a.upload(t, src, UploadOptions{})
	r, err := Check(t.Context(), a, src, "p", CheckOptions{})
	succeed(t, err)
	wantEqual(t, "safe, files, bytes", fmt.Sprint(r.Safe, r.Files, r.Bytes), "true 4 3")

	succeed(t, unix.Mkfifo(src+"/fifo", 0o644))
	r, err = Check(t.Context(), a, src, "p", CheckOptions{})
	succeed(t, err)
	wantEqual(t, "safe with a FIFO", r.Safe, false)

	succeed(t, os.WriteFile(src+"/edited", []byte("x"), 0))
	succeed(t, errors.Join(os.Chtimes(src+"/edited", time.Time{}, a.files["p/edited"].MTime), os.Mkdir(src+"/new", 0o755)))
	for path, state := range map[Path]State{"p/thin": Degraded, "p/gone": Unavailable} {
		f := a.files[path]
		f.State = state
		a.files[path] = f
	}
	r, err = Check(t.Context(), a, src, "p", CheckOptions{Exclude: []string{"fifo"}})
	succeed(t, err)
	wantEqual(t, "safe", r.Safe, false)
	wantNamed(t, "not archived", r.NotArchived, "p/edited", "p/new")
	wantNamed(t, "below rule", r.BelowRule, "p/thin")
	wantNamed(t, "unavailable", r.Unavailable, "p/gone")
}
