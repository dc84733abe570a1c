package client

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/tooltest"
)

func archiveOf(t *testing.T, tree map[string]string) (*memoryArchive, string) {
	t.Helper()
	a, src := newMemoryArchive(), writeTree(t, tree)
	a.pageSize = 3
	a.upload(t, src, UploadOptions{})
	return a, src
}

func (a *memoryArchive) bag(t *testing.T, path Path, folder string) BagReport {
	t.Helper()
	report, err := ExportBag(t.Context(), a, path, folder, ExportOptions{})
	succeed(t, err)
	return report
}

func TestSha256sumAcceptsAnExport(t *testing.T) {
	tree := oddNames()
	tree["latin\xe9"], tree["link"] = "13", "->plain"
	a, src := archiveOf(t, tree)
	for path, want := range map[Path]int{"p": len(tree) - 1, "p/plain": 1} {
		var text strings.Builder
		report, err := ExportSums(t.Context(), a, path, &text, ExportOptions{})
		succeed(t, err)
		checked := tooltest.Run(t, src, "env", "LC_ALL=C", "sha256sum", "--check", "--strict", listed(t, text.String()).Manifests[0])
		wantEqual(t, checked, [2]int{strings.Count(checked, ": OK\n"), int(report.Files)}, [2]int{want, want})
	}
}

func TestBagItAcceptsABag(t *testing.T) {
	tree := map[string]string{"sub/two words": "2", "new\nline": "4", "caf\u00e9": "5", "empty": "", "hollow/": "", "link": "->empty", "latin\xe9/x": "6"}
	a, _ := archiveOf(t, tree)
	whole, single := filepath.Join(t.TempDir(), "new/bag"), t.TempDir()
	wantNamed(t, "left out", a.bag(t, "p", whole).LeftOut, "p/latin\xe9/x", "p/link")
	wantEqual(t, "files", a.bag(t, "p/sub/two words", single).Files, 1)
	tooltest.Run(t, ".", "bagit.py", "--validate", whole, single)
}

func TestPutReadsWhatBagItWrites(t *testing.T) {
	bag := writeTree(t, map[string]string{"100%25": "1", "new\nline": "2", "sub/x": "3"})
	tooltest.Run(t, ".", "bagit.py", "--md5", "--sha512", bag)
	report := newMemoryArchive().upload(t, bag, UploadOptions{Manifests: []string{bag}})
	wantNamed(t, "whole", report.Failed)
	wantEqual(t, "files", report.Files, 3+6)

	for name, text := range map[string]string{"data/sub/x": "4", "data/added": "", "bag-info.txt": "edited", "notes.txt": "a tag file"} {
		succeed(t, os.WriteFile(filepath.Join(bag, name), []byte(text), 0o644))
	}
	opts := UploadOptions{Manifests: []string{bag + "/manifest-md5.txt"}}
	wantNamed(t, "bag", newMemoryArchive().upload(t, bag, opts).Failed, "p/bag-info.txt", "p/data/added", "p/data/sub/x")
	wantNamed(t, "payload", newMemoryArchive().upload(t, bag+"/data", opts).Failed, "p/added", "p/sub/x")
}

func TestABagIsFinishedOnlyWhenWhole(t *testing.T) {
	a, src := archiveOf(t, oddNames())
	bag := t.TempDir()
	a.onPiece = func(path Path, p *Piece) error {
		if path == "p/plain" {
			p.Data, p.Lost = nil, "no good copy"
		}
		return nil
	}
	report := a.bag(t, "p", bag)
	if _, err := os.Stat(filepath.Join(bag, bagManifest)); report.Finished || len(report.Lost) != 1 || !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %+v, and of the manifest %v", report, err)
	}

	a.onPiece = nil
	succeed(t, os.WriteFile(bag+"/data/stale", nil, 0o644))
	if _, err := ExportBag(t.Context(), a, "p", bag, ExportOptions{}); err == nil || !strings.Contains(err.Error(), "not be valid") {
		t.Fatalf("with a stale file: %v", err)
	}
	succeed(t, os.Remove(bag+"/data/stale"))
	wantEqual(t, "finished", a.bag(t, "p", bag).Finished, true)
	wantSameTree(t, bag+"/data", src)
	back := newMemoryArchive().upload(t, bag, UploadOptions{Manifests: []string{bag}})
	wantNamed(t, "put back", back.Failed)
	wantEqual(t, "listed", back.Manifest.Listed, int64(len(oddNames())+3))

	for _, taken := range []string{bag, src} {
		if _, err := ExportBag(t.Context(), a, "p", taken, ExportOptions{}); CodeOf(err) != CodeUsage {
			t.Errorf("into a folder in use: %v", err)
		}
	}
}
