package client

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func wantNames(t *testing.T, folder string, want string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	succeed(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	wantEqual(t, "names", strings.Join(names, " "), want)
}

func wantContent(t *testing.T, name, want string) {
	t.Helper()
	data, err := os.ReadFile(name)
	succeed(t, err)
	wantEqual(t, "content of "+name, string(data) == want, true)
}

func TestOddTreeComesBackExactly(t *testing.T) {
	src := writeTree(t, map[string]string{
		"empty": "", "hollow/": "", "dangling": "->no\xffwhere", "a b\n%*": "1", "caf\xe9": "2", "caf\u00e9": "3", "cafe\u0301": "4",
		strings.Repeat("n", 255): "5", "locked/in/f": "6", "large": seededBytes(1, largeSize), "setid": "7",
		"twin": "8", new(downloader).tempName("twin"): "9",
	})
	if runningAsRoot() {
		succeed(t, errors.Join(os.Chown(src+"/setid", 12, 34), os.Lchown(src+"/dangling", 56, 78), os.Chown(src+"/hollow", 9, 9)))
	}
	succeed(t, errors.Join(unix.Chmod(src+"/setid", 0o6755), os.Chmod(src+"/locked/in", 0o555), os.Chmod(src+"/locked", 0o500)))
	succeed(t, os.Chtimes(src+"/empty", time.Time{}, time.Unix(-1000, 7)))
	dest := t.TempDir() + "/new/dest"
	t.Cleanup(func() {
		for _, folder := range []string{src + "/locked", src + "/locked/in", dest + "/locked", dest + "/locked/in"} {
			succeed(t, os.Chmod(folder, 0o755))
		}
	})
	a := newMemoryArchive()
	up := a.upload(t, src, UploadOptions{})
	var last Progress
	down := a.download(t, dest, DownloadOptions{Progress: func(p Progress) { last = p }})
	wantSameTree(t, dest, src)
	wantEqual(t, "files", fmt.Sprint(up.Files, down.Files, down.Bytes, last.Done), fmt.Sprint(12, 12, up.Bytes, last.Total))

	succeed(t, errors.Join(os.Chmod(dest+"/locked/in", 0o755), os.Remove(dest+"/locked/in/f"), os.Chmod(dest+"/locked/in", 0o555)))
	wantNamed(t, "failed on a rerun", a.download(t, dest, DownloadOptions{}).Failed)
	wantSameTree(t, dest, src)
}

func TestRandomTreesComeBackAtAnyPageSize(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, tree := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
			for i := range random.IntN(200) {
				name := ""
				for range random.IntN(4) {
					name += []string{"a/", "a.b/", "a0/", "a /"}[random.IntN(4)]
				}
				size := []int{0, 1, 5000, readAheadBelow - 1, readAheadBelow}[random.IntN(1+random.IntN(5))]
				tree[fmt.Sprint(name, "f", i)] = seededBytes(byte(i), size)
			}
			src, dest, a := writeTree(t, tree), t.TempDir(), newMemoryArchive()
			a.pageSize = 1 + random.IntN(60)
			a.upload(t, src, UploadOptions{})
			wantEqual(t, "files", a.download(t, dest, DownloadOptions{}).Files, int64(len(tree)))
			wantSameTree(t, dest, src)
			a.fetchedBytes = 0
			wantEqual(t, "unchanged", a.download(t, dest, DownloadOptions{}).UnchangedFiles, int64(len(tree)))
			wantEqual(t, "fetched again", a.fetchedBytes, 0)
		})
	}
}

func TestDownloadOfOneFile(t *testing.T) {
	a, dest := newMemoryArchive(), t.TempDir()
	a.upload(t, writeTree(t, map[string]string{"f": "1"})+"/f", UploadOptions{})
	for typed, name := range map[string]string{"": "/p", "/named": "/named", "/new/": "/new/p", "/x/y/z": "/x/y/z"} {
		a.download(t, dest+typed, DownloadOptions{})
		wantContent(t, dest+name, "1")
	}
	_, err := Download(t.Context(), a, "nothing", dest+"/no", DownloadOptions{})
	wantEqual(t, "code", CodeOf(err), CodeNotFound)
	wantNames(t, dest, "named new p x")
}

func TestDownloadReplacesOnlyWhenAsked(t *testing.T) {
	a := newMemoryArchive()
	a.upload(t, writeTree(t, map[string]string{"f": "new", "link": "->new", "same": "1", "sub/": "", "tree": "2"}), UploadOptions{})
	dest := writeTree(t, map[string]string{"f": "old", "link": "->old", "same": "1", "sub": "file", "tree/": "", "mine": ""})
	succeed(t, os.Chmod(dest, 0o751))
	wantNamed(t, "refused", a.download(t, dest, DownloadOptions{}).Failed, "p/f", "p/link", "p/sub", "p/tree")
	wantContent(t, dest+"/f", "old")
	wantNamed(t, "refused", a.download(t, dest, DownloadOptions{Replace: true}).Failed, "p/tree")
	wantContent(t, dest+"/f", "new")
	wantNames(t, dest, "f link mine same sub tree")
	info, err := os.Stat(dest)
	succeed(t, err)
	wantEqual(t, "mode of a folder that holds other things", info.Mode().Perm(), 0o751)
}

func TestDownloadKeepsAFileThatAppearsMeanwhile(t *testing.T) {
	a, dest := newMemoryArchive(), t.TempDir()
	a.upload(t, writeTree(t, map[string]string{"f": "archived"}), UploadOptions{})
	a.onPiece = func(Path, *Piece) error { return os.WriteFile(dest+"/f", []byte("mine"), 0o644) }
	wantNamed(t, "failed", a.download(t, dest, DownloadOptions{}).Failed, "p/f")
	wantContent(t, dest+"/f", "mine")
	wantNames(t, dest, "f")
}

func TestDownloadCannotEscape(t *testing.T) {
	for _, replace := range []bool{false, true} {
		outside := writeTree(t, map[string]string{"victim": "intact"})
		before := fmt.Sprint(describeTree(t, outside))
		var d downloader
		dest := writeTree(t, map[string]string{"old": "->" + outside, "over": "->" + outside + "/victim", d.tempName("small"): "->" + outside + "/victim"})
		a := newMemoryArchive()
		a.pageSize = 1
		a.keep(FileInfo{Path: "p/link", Kind: KindLink, Target: Path(outside)}, nil)
		a.keep(FileInfo{Path: "p/old", Kind: KindFolder, Mode: 0o711}, nil)
		for _, path := range []string{"link/x", "old/x", "over", "small", "../" + filepath.Base(outside) + "/x", outside + "/x"} {
			a.keep(FileInfo{Path: Path("p/" + path), Kind: KindFile, Mode: 0o644}, []byte("x"))
		}
		a.keep(FileInfo{Path: "p/large", Kind: KindFile, Mode: 0o644}, make([]byte, largeSize))
		succeed(t, os.Link(outside+"/victim", dest+"/"+d.tempName("large")))
		a.download(t, dest, DownloadOptions{Replace: replace})
		wantEqual(t, "outside", fmt.Sprint(describeTree(t, outside)), before)
		wantContent(t, dest+"/small", "x")
	}
}

func TestDownloadDropsSetIDWithoutTheOwner(t *testing.T) {
	a, dest := newMemoryArchive(), t.TempDir()
	a.keep(FileInfo{Path: "p", Kind: KindFile, Mode: 0o6755, UID: ^uint32(0)}, []byte("x"))
	a.download(t, dest, DownloadOptions{})
	info, err := os.Stat(dest + "/p")
	succeed(t, err)
	wantEqual(t, "mode", info.Mode(), 0o755)
}

func TestDownloadNamesLostFilesAndGoesOn(t *testing.T) {
	a, dest := newMemoryArchive(), t.TempDir()
	a.upload(t, writeTree(t, map[string]string{"large": seededBytes(1, largeSize), "small": "1", "short": "22", "whole": "3"}), UploadOptions{})
	a.onPiece = func(path Path, piece *Piece) error {
		if path == "p/small" || piece.Offset == memoryExtent {
			piece.Data, piece.Lost = nil, "no good copy"
		} else if path == "p/short" {
			piece.Data = piece.Data[:1]
		}
		return nil
	}
	r := a.download(t, dest, DownloadOptions{})
	wantNamed(t, "lost", r.Lost, "p/large", "p/small")
	wantNamed(t, "failed", r.Failed, "p/short")
	wantNames(t, dest, "whole")
}

func TestInterruptedDownloadContinues(t *testing.T) {
	src, dest, a := writeTree(t, map[string]string{"a": "1", "large": seededBytes(1, largeSize)}), t.TempDir(), newMemoryArchive()
	a.upload(t, src, UploadOptions{})
	cut := errors.New("cut")
	a.onPiece = func(path Path, piece *Piece) error {
		if path == "p/large" && piece.Offset == 0 {
			return cut
		}
		return nil
	}
	r, err := Download(t.Context(), a, "p", dest, DownloadOptions{})
	wantEqual(t, "cut", errors.Is(err, cut), true)
	wantEqual(t, "files", r.Files, 1)
	temp := new(downloader).tempName("large")
	wantNames(t, dest, temp+" a")

	left, err := os.OpenFile(dest+"/"+temp, os.O_WRONLY, 0)
	succeed(t, err)
	_, err = left.WriteAt([]byte("damage past the end"), largeSize-5)
	succeed(t, errors.Join(err, unix.Flock(int(left.Fd()), unix.LOCK_EX)))
	a.onPiece, a.fetchedBytes = nil, 0
	wantNamed(t, "failed while another get holds it", a.download(t, dest, DownloadOptions{}).Failed, "p/large")
	succeed(t, left.Close())

	a.download(t, dest, DownloadOptions{})
	wantEqual(t, "fetched", a.fetchedBytes, largeSize-memoryExtent)
	wantSameTree(t, dest, src)
}
